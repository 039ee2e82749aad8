//! One kind of request that must work, said so that it reads the same from every node.

use std::collections::{BTreeMap, BTreeSet};

use objects::selector::{LabelSelector, Term};
use serde_json::Value;

use crate::scope::rule;
use crate::{Request, Resource, Target};

/// Stands for the name of the caller's node. It is good as a label's value, but not as a node's name.
pub(super) const NODE: &str = "ITS_NODE";
/// Stands for the name of the caller's pod.
pub(super) const POD: &str = "ITS_POD";
/// Stands for a name that will be another the next time.
pub(super) const FLEETING: &str = "ANY_NAME";
/// No request that a rule could describe has more text.
pub(super) const LONGEST_NEED: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    /// A path has none.
    pub(super) group: Option<String>,
    /// As a rule lists it: a path, or a resource with its subresource.
    pub(super) what: String,
    pub(super) namespace: String,
    /// For a creation, the name in its body.
    pub(super) name: String,
    pub(super) verb: String,
    /// The fields that it selects by, with their values.
    pub(super) fields: Vec<(String, String)>,
    /// The labels that it demands to be the node's name.
    pub(super) labels: Vec<String>,
    /// Whether the object is known not to be the node's.
    pub(super) is_foreign: bool,
    /// The pointer to a field that it is known to change.
    pub(super) changes: Option<String>,
}

impl Need {
    /// Leaves out the selectors.
    pub(super) fn of(request: &Request) -> Self {
        let verb = request.verb.clone();
        match &request.target {
            Target::Path(path) => Self { what: path.clone(), verb, ..Self::default() },
            Target::Resource(target) => Self {
                group: Some(target.group.clone()),
                what: match &*target.subresource {
                    "" => target.resource.clone(),
                    subresource => format!("{}/{subresource}", target.resource),
                },
                namespace: target.namespace.clone(),
                name: match &*target.name {
                    // Taken for a stand-in, it would get a rule for all names. No rule lists `*`.
                    NODE | POD | FLEETING => "*".to_owned(),
                    name => name.to_owned(),
                },
                verb,
                ..Self::default()
            },
        }
    }

    /// The request as a server would see it. One resource stands in for a role's `*`.
    pub(super) fn request(&self) -> Request {
        let Some(group) = &self.group else { return Request::path(&self.verb, &self.what) };
        let mut target = Resource::new(group, &self.what).within(&self.namespace);
        if target.resource == "*" {
            "any-resource".clone_into(&mut target.resource);
        }
        if !self.is_creation() {
            target.name.clone_from(&self.name);
        }
        let term = |(field, value)| Term { field, equal: true, value };
        target.fields = self.fields.iter().cloned().map(term).collect();
        let labels = Value::from_iter(self.labels.iter().map(|key| (key.clone(), NODE)));
        target.labels = LabelSelector::from_labels(&labels).unwrap_or_default();
        Request::new(&self.verb, target)
    }

    pub(super) fn is_read(&self) -> bool {
        rule::is_read(&self.request())
    }

    pub(super) fn is_creation(&self) -> bool {
        self.verb == "create" && !self.what.contains('/')
    }

    pub(super) fn is_overlong(&self) -> bool {
        let Self { group, what, namespace, name, verb, fields, labels, changes, .. } = self;
        let fields = fields.iter().flat_map(|(field, value)| [field, value]);
        let texts = group.iter().chain([what, verb, namespace, name]);
        let all = texts.chain(fields).chain(labels).chain(changes);
        all.map(String::len).sum::<usize>() > LONGEST_NEED
    }

    /// Whether a rule could list its name, for every node and for good.
    pub(super) fn has_fixed_name(&self) -> bool {
        !["", NODE, POD, FLEETING].contains(&&*self.name)
    }
}

/// Reads as `get, list nodes; patch daemonsets.apps`.
pub(super) fn summary<'a>(needs: impl IntoIterator<Item = &'a Need>) -> String {
    let mut verbs: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for need in needs {
        let what = match (need.group.as_deref(), need.what.split_once('/')) {
            (None | Some(""), _) => need.what.clone(),
            (Some(group), None) => format!("{}.{group}", need.what),
            (Some(group), Some((resource, sub))) => format!("{resource}.{group}/{sub}"),
        };
        verbs.entry(what).or_default().insert(&need.verb);
    }
    let parts = verbs.iter().map(|(what, verbs)| format!("{} {what}", super::some_of(verbs, ", ")));
    super::some_of(parts, "; ")
}
