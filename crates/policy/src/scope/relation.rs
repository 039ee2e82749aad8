//! What makes an object a node's own.

use std::fmt;
use std::sync::Arc;

use objects::meta::Meta;
use serde_json::Value;

use super::chain::Referent;
use super::rule::Rule;
use crate::node::LEASE_NAMESPACE;
use crate::{Resource, State};

const NAME: &str = "metadata.name";
const NAMESPACE: &str = "metadata.namespace";

/// An object, as far as conditions on reads look into it. A cache can answer without decoding.
pub trait Fields {
    /// The string at a path such as `spec.nodeName`, or `""`.
    fn field(&self, path: &str) -> &str;
    /// The value of a label, or `""`.
    fn label_value(&self, key: &str) -> &str;
}

impl Fields for Value {
    fn field(&self, path: &str) -> &str {
        path.split('.').fold(self, |value, step| &value[step]).text("")
    }

    fn label_value(&self, key: &str) -> &str {
        self.label(key).unwrap_or_default()
    }
}

/// A rule's `nodeIs`.
#[derive(Debug, PartialEq)]
pub(super) struct NodeIs {
    fields: Vec<String>,
    labels: Vec<String>,
    pod: bool,
}

impl NodeIs {
    /// One that asks for nothing relates nothing.
    pub(super) fn read(value: &Value) -> Option<Self> {
        let list = |pointer| value.texts(pointer).map(str::to_owned).collect::<Vec<_>>();
        let (fields, labels, pod) = (list("/fields"), list("/labels"), value.flag("/pod"));
        (pod || !fields.is_empty() || !labels.is_empty()).then_some(Self { fields, labels, pod })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Relation {
    /// This field holds the node's name.
    Field(&'static str),
    Custom(Arc<NodeIs>),
    /// The Event is about the node or one of its pods, and names no other host.
    Event(&'static EventFields),
    /// An unfinished pod on the node refers to it.
    Used(Referent),
}

/// Where a version of Event has its subject and its host.
#[derive(Debug, PartialEq)]
pub(super) struct EventFields {
    kind: &'static str,
    namespace: &'static str,
    name: &'static str,
    uid: &'static str,
    host: &'static str,
}

static CORE_EVENT: EventFields = EventFields {
    kind: "involvedObject.kind",
    namespace: "involvedObject.namespace",
    name: "involvedObject.name",
    uid: "involvedObject.uid",
    host: "source.host",
};
static MODERN_EVENT: EventFields = EventFields {
    kind: "regarding.kind",
    namespace: "regarding.namespace",
    name: "regarding.name",
    uid: "regarding.uid",
    host: "deprecatedSource.host",
};

impl Relation {
    /// The fixed table for built-in kinds, and then the rule's `nodeIs`.
    pub(super) fn of(target: &Resource, rule: &Rule, is_read: bool) -> Option<Self> {
        Some(match (target.group.as_str(), target.resource.as_str()) {
            ("" | "metrics.k8s.io", "nodes") | ("storage.k8s.io", "csinodes") => Self::Field(NAME),
            ("coordination.k8s.io", "leases") if target.namespace == LEASE_NAMESPACE => {
                Self::Field(NAME)
            }
            ("" | "metrics.k8s.io", "pods")
            | ("storage.k8s.io", "volumeattachments")
            | ("resource.k8s.io", "resourceslices") => Self::Field("spec.nodeName"),
            ("", "events") => Self::Event(&CORE_EVENT),
            ("events.k8s.io", "events") => Self::Event(&MODERN_EVENT),
            (group, resource) => match Referent::of(group, resource) {
                Some(referent) if is_read && target.subresource.is_empty() => Self::Used(referent),
                _ => Self::Custom(Arc::clone(rule.node_is.as_ref()?)),
            },
        })
    }

    /// The fields that must hold the node's name.
    fn fields(&self) -> impl Iterator<Item = &str> {
        let (fixed, custom) = match self {
            Self::Field(field) => (Some(*field), &[][..]),
            Self::Custom(node_is) => (None, &node_is.fields[..]),
            Self::Event(_) | Self::Used(_) => (None, &[][..]),
        };
        fixed.into_iter().chain(custom.iter().map(String::as_str))
    }

    fn labels(&self) -> &[String] {
        if let Self::Custom(node_is) = self { &node_is.labels } else { &[] }
    }

    pub(super) fn pins_the_name(&self) -> bool {
        self.fields().any(|field| field == NAME)
    }

    fn takes_a_pod(&self) -> bool {
        matches!(self, Self::Custom(node_is) if node_is.pod)
    }

    /// Whether the object alone decides. Otherwise it comes and goes with a pod, and a watch of
    /// many could not tell of that.
    pub(super) fn is_intrinsic(&self) -> bool {
        matches!(self, Self::Field(_) | Self::Custom(_)) && !self.takes_a_pod()
    }

    /// Whether the request's selectors leave only the node's objects.
    pub(super) fn is_selected(&self, state: &State, node: &str, target: &Resource) -> bool {
        let exact = |field| target.fields.exact(field);
        let Self::Event(event) = self else {
            return self.is_intrinsic()
                && (self.fields()).all(|field| {
                    exact(field) == Some(node) || field == NAME && target.name == node
                })
                && self.labels().iter().all(|key| target.labels.exact(key) == Some(node));
        };
        match exact(event.kind).zip(exact(event.name)) {
            Some(("Node", name)) => name == node,
            Some(("Pod", name)) => state.pods.on_node(node, &target.namespace, name).is_some(),
            _ => false,
        }
    }

    /// The query that would, if there is one.
    pub(super) fn selector(&self, node: &str) -> Option<String> {
        if let Self::Event(EventFields { kind, name, .. }) = self {
            return Some(format!("fieldSelector={kind}=Node,{name}={node}"));
        }
        let part = |parameter: &str, keys: Vec<&str>| {
            let terms: Vec<_> = keys.iter().map(|key| format!("{key}={node}")).collect();
            (!terms.is_empty()).then(|| format!("{parameter}={}", terms.join(",")))
        };
        let fields = part("fieldSelector", self.fields().collect());
        let labels = part("labelSelector", self.labels().iter().map(String::as_str).collect());
        let parts: Vec<_> = fields.into_iter().chain(labels).collect();
        self.is_intrinsic().then(|| parts.join("&"))
    }

    /// Whether the object that `target` names is the node's, if its name can tell.
    pub(super) fn by_name(&self, state: &State, node: &str, target: &Resource) -> Option<bool> {
        let Resource { namespace, name, .. } = target;
        let has_pod = || state.pods.on_node(node, namespace, name).is_some();
        match self {
            Self::Event(_) => None,
            Self::Used(referent) => Some(referent.user(state, node, namespace, name).is_some()),
            _ if matches!((&*target.group, &*target.resource), ("" | "metrics.k8s.io", "pods")) => {
                Some(has_pod())
            }
            _ if self.takes_a_pod() && !has_pod() => Some(false),
            _ if name != node && self.pins_the_name() => Some(false),
            _ => (self.labels().is_empty() && self.fields().all(|it| it == NAME)).then_some(true),
        }
    }
}

/// The condition that an object is a node's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Related {
    pub(super) node: String,
    pub(super) relation: Relation,
    /// Whether the request's name or selectors have shown it already.
    pub(crate) is_proven: bool,
}

impl Related {
    pub(crate) fn holds(&self, state: &State, object: &dyn Fields) -> bool {
        let (node, relation) = (self.node.as_str(), &self.relation);
        let pod = |name| state.pods.on_node(node, object.field(NAMESPACE), name);
        match relation {
            Relation::Used(referent) => {
                referent.user(state, node, object.field(NAMESPACE), object.field(NAME)).is_some()
            }
            Relation::Event(event) => {
                let (namespace, name) = (object.field(event.namespace), object.field(event.name));
                let is_about_own = match object.field(event.kind) {
                    "Node" => name == node && namespace.is_empty(),
                    "Pod" if namespace == object.field(NAMESPACE) => pod(name)
                        .is_some_and(|pod| ["", &pod.uid].contains(&object.field(event.uid))),
                    _ => false,
                };
                is_about_own && ["", node].contains(&object.field(event.host))
            }
            Relation::Field(_) | Relation::Custom(_) => {
                relation.labels().iter().all(|key| object.label_value(key) == node)
                    && relation.fields().all(|field| object.field(field) == node)
                    && (!relation.takes_a_pod() || pod(object.field(NAME)).is_some())
            }
        }
    }

    /// The value that `field` has in every such object.
    pub(crate) fn pins(&self, field: &str) -> Option<&str> {
        self.relation.fields().any(|own| own == field).then_some(&self.node)
    }
}

impl fmt::Display for Related {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, relation, .. } = self;
        match relation {
            Relation::Used(_) => write!(f, "an unfinished pod on node {node:?} refers to it"),
            Relation::Event(_) => {
                write!(f, "the event is about node {node:?} or its pods, and from no other host")
            }
            Relation::Field(_) | Relation::Custom(_) => {
                let fields = relation.fields().map(|field| format!("its {field} is {node:?}"));
                let labels =
                    relation.labels().iter().map(|key| format!("its label {key} is {node:?}"));
                let pod = (relation.takes_a_pod())
                    .then(|| format!("it has the name of a pod on node {node:?}"));
                f.write_str(&fields.chain(labels).chain(pod).collect::<Vec<_>>().join(" and "))
            }
        }
    }
}
