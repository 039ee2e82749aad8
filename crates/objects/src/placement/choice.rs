//! Which nodes a pod asks for.

use serde_json::{Value, json};

use crate::meta::Meta;
use crate::selector::LabelSelector;

/// The key of the hard constraints in any kind of affinity.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "/preferredDuringSchedulingIgnoredDuringExecution";

/// A node, whole or as much of it as a cache keeps.
pub trait Candidate {
    fn node_name(&self) -> &str;
    fn node_label(&self, key: &str) -> Option<&str>;
}

impl Candidate for Value {
    fn node_name(&self) -> &str {
        self.name()
    }

    fn node_label(&self, key: &str) -> Option<&str> {
        self.label(key)
    }
}

/// A pod's node selector and node affinity. A part that does not parse selects no node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeChoice {
    selector: Option<LabelSelector>,
    /// If there is a requirement, the terms of which one must hold.
    required: Option<Vec<Term>>,
    preferred: Vec<(i64, Term)>,
}

impl NodeChoice {
    /// The choice in a pod or a pod template.
    pub fn read(pod: &Value) -> Self {
        let affinity = pod.at("/spec/affinity/nodeAffinity");
        let preferred = affinity.items(PREFERRED).iter().filter_map(|preference| {
            preference.integer("/weight").zip(Term::read(&preference["preference"]))
        });
        Self {
            selector: LabelSelector::from_labels(pod.at("/spec/nodeSelector")).ok(),
            preferred: preferred.collect(),
            ..Self::requiring(&affinity[REQUIRED])
        }
    }

    /// The nodes that a `NodeSelector` selects, which are all if it is null.
    pub(crate) fn requiring(required: &Value) -> Self {
        let terms = required.items("/nodeSelectorTerms").iter().filter_map(Term::read);
        Self {
            selector: Some(LabelSelector::default()),
            required: (!required.is_null()).then(|| terms.collect()),
            preferred: Vec::new(),
        }
    }

    /// The nodes in any of a StorageClass's `allowedTopologies`, which are all if it has none.
    pub(crate) fn of_topologies(topologies: &[Value]) -> Self {
        let within =
            |it: &Value| json!({"key": it["key"], "operator": "In", "values": it["values"]});
        let terms = topologies.iter().map(|topology| {
            let expressions = topology.items("/matchLabelExpressions").iter().map(within);
            json!({"matchExpressions": Value::from_iter(expressions)})
        });
        let required = json!({"nodeSelectorTerms": Value::from_iter(terms)});
        Self::requiring(if topologies.is_empty() { &Value::Null } else { &required })
    }

    /// Whether the pod may run on `node`, taints aside.
    pub fn allows(&self, node: &impl Candidate) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| node.node_label(key)))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|it| it.matches(node)))
    }

    /// The weight of the preferences that `node` meets.
    pub fn preference(&self, node: &impl Candidate) -> i64 {
        self.preferred.iter().filter(|(_, term)| term.matches(node)).map(|(weight, _)| weight).sum()
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    labels: LabelSelector,
    /// Names that the node must have (true), or must not. They can be too long for label values.
    names: Vec<(bool, String)>,
}

impl Term {
    /// `None` for a term that selects nothing, as an empty one does.
    fn read(term: &Value) -> Option<Self> {
        let labels = LabelSelector::from_node_expressions(&term["matchExpressions"]).ok()?;
        let names = term.items("/matchFields").iter().map(|field| {
            match (field.text("/key"), field.text("/operator"), field.items("/values")) {
                ("metadata.name", operator @ ("In" | "NotIn"), [name]) => {
                    Some((operator == "In", name.as_str()?.into()))
                }
                _ => None,
            }
        });
        let names: Vec<_> = names.collect::<Option<_>>()?;
        (!labels.is_empty() || !names.is_empty()).then_some(Self { labels, names })
    }

    fn matches(&self, node: &impl Candidate) -> bool {
        self.labels.matches(|key| node.node_label(key))
            && self.names.iter().all(|(wanted, name)| *wanted == (*name == node.node_name()))
    }
}
