//! A rule in the making.

use std::collections::BTreeSet;
use std::mem;

use objects::node_scope;
use serde_json::{Value, json};

use super::need::Need;
use super::{Account, some_of};
use crate::Reach;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Draft {
    /// A rule for paths has none.
    pub(super) group: Option<String>,
    /// Resources, or paths.
    pub(super) what: BTreeSet<String>,
    pub(super) namespaces: BTreeSet<String>,
    pub(super) names: BTreeSet<String>,
    pub(super) read: Option<Reach>,
    pub(super) write: Option<Reach>,
    pub(super) mutable: BTreeSet<String>,
    pub(super) node_is: Option<Value>,
    /// The verbs that call for it.
    pub(super) verbs: BTreeSet<String>,
}

impl Draft {
    /// Gives `reach` to all requests of the need's resource and side.
    pub(super) fn new(need: &Need, reach: Reach) -> Self {
        let is_read = need.is_read();
        Self {
            group: need.group.clone(),
            what: [need.what.clone()].into(),
            read: is_read.then_some(reach),
            write: (!is_read).then_some(reach),
            ..Self::default()
        }
    }

    pub(super) fn has(&self, reach: Reach) -> bool {
        [self.read, self.write].contains(&Some(reach))
    }

    /// These are the rules that a NodeScope's status lists.
    pub(super) fn leaves_the_node(&self) -> bool {
        self.has(Reach::Cluster) || !self.mutable.is_empty()
    }

    /// What a rule that stays on the node may yet give away, and only its reader can judge.
    pub(super) fn caution(&self) -> Option<String> {
        if self.write != Some(Reach::Own) {
            None
        } else if self.is_for("serviceaccounts/token") {
            Some(format!(
                "It may mint tokens for these accounts, and so gains their roles within this \
                 scope: {}.",
                some_of(&self.names, ", ")
            ))
        } else if self.node_is.is_some() {
            Some(format!(
                "It may write these in {} if they bear the name of its node or of a pod there. \
                 Make sure that such an object acts on that node alone: {}.",
                self.group.as_deref().unwrap_or_default(),
                some_of(&self.what, ", ")
            ))
        } else {
            None
        }
    }

    pub(super) fn is_for(&self, resource: &str) -> bool {
        self.group.as_deref() == Some("") && self.what.contains(resource)
    }

    /// Its fields, in the order in which people write them.
    pub(super) fn fields(&self) -> Vec<(&'static str, Value)> {
        let list = |items: &BTreeSet<String>| (!items.is_empty()).then(|| json!(items));
        let reach = |side: Option<Reach>| side.map(|reach| json!(format!("{reach:?}")));
        let fields = [
            ("apiGroups", self.group.as_ref().map(|group| json!([group]))),
            (if self.group.is_some() { "resources" } else { "nonResourceURLs" }, list(&self.what)),
            ("namespaces", list(&self.namespaces)),
            ("names", list(&self.names)),
            ("read", reach(self.read)),
            ("write", reach(self.write)),
            ("mutable", list(&self.mutable)),
            ("nodeIs", self.node_is.clone()),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    pub(super) fn to_value(&self) -> Value {
        Value::from_iter(self.fields())
    }

    pub(super) fn is_valid(&self) -> bool {
        let anyone = Account { namespace: "any".into(), name: "any".into() };
        fault(&anyone, std::slice::from_ref(self)).is_none()
    }

    /// The one rule that says exactly what both do, if they differ only in their sides.
    pub(super) fn with_side_of(&self, other: &Self) -> Option<Self> {
        let bare = |rule: &Self| Self { read: None, write: None, ..rule.without_verbs() };
        let (read, write) = (self.read.xor(other.read)?, self.write.xor(other.write)?);
        let verbs = &self.verbs | &other.verbs;
        (read == write && bare(self) == bare(other)).then(|| Self {
            read: Some(read),
            write: Some(write),
            verbs,
            ..self.clone()
        })
    }

    /// The same, if they differ only in one list.
    pub(super) fn with_list_of(
        &self,
        other: &Self,
        list: fn(&mut Self) -> &mut BTreeSet<String>,
    ) -> Option<Self> {
        let [mut joint, mut rest] = [self, other].map(Self::without_verbs);
        let [ours, theirs] = [&mut joint, &mut rest].map(|rule| mem::take(list(rule)));
        // An empty list means all.
        if joint != rest || ours.is_empty() || theirs.is_empty() {
            return None;
        }
        *list(&mut joint) = &ours | &theirs;
        joint.verbs = &self.verbs | &other.verbs;
        joint.is_valid().then_some(joint)
    }

    fn without_verbs(&self) -> Self {
        Self { verbs: BTreeSet::new(), ..self.clone() }
    }
}

/// Why a server would refuse the account's NodeScope with these rules.
pub(super) fn fault(account: &Account, rules: &[Draft]) -> Option<String> {
    let mut scope = json!({
        "metadata": {"name": account.scope_name()},
        "spec": {
            "serviceAccounts": [{"namespace": account.namespace, "name": account.name}],
            "rules": Vec::from_iter(rules.iter().map(Draft::to_value)),
        },
    });
    node_scope::faults(&mut scope).first().map(ToString::to_string)
}
