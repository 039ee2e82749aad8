//! The claims of a StatefulSet's pods.
//!
//! The controller deletes no claim. It makes the set or the pod the owner of one that should go
//! with it, and the garbage collector does the rest.

use objects::children::{self, stateful_set};
use objects::meta::Meta;
use serde_json::{Value, json};

use super::model::StatefulSet;
use crate::control::{Cache, Key, Patch, Resource, Write};
use crate::workloads::pod::Pod;

#[derive(PartialEq)]
pub(super) struct Claim {
    uid: String,
    is_terminating: bool,
    /// The kind, the name and the uid of its controller.
    controller: Option<[String; 3]>,
}

impl Claim {
    pub(super) fn read(claim: &Value) -> Self {
        let identity = |owner: &Value| ["/kind", "/name", "/uid"].map(|at| owner.text(at).into());
        Self {
            uid: claim.uid().into(),
            is_terminating: claim.is_terminating(),
            controller: claim.controller().map(identity),
        }
    }
}

/// One set's view of all claims.
pub(super) struct Claims<'a> {
    pub(super) set: &'a StatefulSet,
    pub(super) all: &'a Cache<Claim>,
}

impl Claims<'_> {
    fn of(&self, ordinal: i64) -> impl Iterator<Item = (Key, &Claim)> {
        let set = &self.set.subject.key;
        self.set.claim_templates.iter().filter_map(move |template| {
            let key = set.sibling(&stateful_set::claim_name(template, &set.name, ordinal));
            self.all.get(&key).map(|claim| (key, claim))
        })
    }

    /// Whether a new pod of this ordinal would have a claim taken from under it.
    pub(super) fn are_leaving(&self, ordinal: i64) -> bool {
        let pod = format!("{}-{ordinal}", self.set.subject.key.name);
        let is_the_pod = |[kind, name, _]: &[String; 3]| kind == "Pod" && *name == pod;
        self.of(ordinal).any(|(_, claim)| {
            claim.is_terminating || claim.controller.as_ref().is_some_and(is_the_pod)
        })
    }

    pub(super) fn missing(&self, set: &Value, ordinal: i64) -> impl Iterator<Item = Write> {
        stateful_set::claims(set, ordinal)
            .filter(|claim| self.all.get(&Key::of(claim)).is_none())
            .map(|claim| Write::create(Resource::CLAIMS, claim).on_behalf_of(&self.set.subject))
    }

    /// Gives the claims of a pod the owner that the retention policy asks for. One that something
    /// else controls is left alone.
    pub(super) fn retention(&self, ordinal: i64, pod: &Pod) -> Vec<Write> {
        let set = self.set;
        let wanted = if set.claims_go_when_scaled && !set.ordinals.contains(&ordinal) {
            Some(children::reference("v1", "Pod", &pod.key.name, &pod.uid))
        } else {
            set.claims_go_with_set.then(|| set.reference())
        };
        let write = |(key, claim): (Key, &Claim)| {
            let held = claim.controller.as_ref().map(|[.., uid]| &**uid);
            let is_ours = held.is_none_or(|uid| pod.uid == uid || uid == set.subject.uid);
            if !is_ours || held == wanted.as_ref().map(|owner| owner.text("/uid")) {
                return None;
            }
            let removal = held.map(|uid| json!({"$patch": "delete", "uid": uid}));
            let owners = Vec::from_iter(removal.into_iter().chain(wanted.clone()));
            let patch = json!({"metadata": {"uid": claim.uid, "ownerReferences": owners}});
            let write = Write::patch(Resource::CLAIMS, &key, Patch::Strategic(patch));
            // As with an adoption: the set may be going, and have just orphaned the claim.
            Some(Write { only_for: Some(set.subject.clone()), ..write })
        };
        self.of(ordinal).filter_map(write).collect()
    }
}
