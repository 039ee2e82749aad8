//! Everyone who may make a request.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Limits, Obstacle, Source};
use crate::rbac::Subject;
use crate::{Denial, Grant, Identity, Permit, Request, State};

/// A subject that has a grant, and what the decision makes of that.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub subject: Subject,
    pub grant: Source,
    #[serde(flatten)]
    pub limits: Limits,
    /// The bound that makes the grant void.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back_by: Option<Obstacle>,
}

impl Holder {
    pub fn of(state: &State, subject: Subject, permit: &Permit) -> Self {
        let (grant, limits) = (Source::of_permit(state, permit), Limits::of(permit));
        Self { subject, grant, limits, held_back_by: None }
    }
}

/// A user or a group to which one binding gives a request, unless a bound stands in the way.
pub struct Grantee {
    /// The subject and nothing more.
    pub identity: Arc<Identity>,
    subject: Subject,
    grant: Source,
}

impl Grantee {
    pub fn all(state: &State, request: &Request) -> Vec<Self> {
        let mut bindings: Vec<_> = state.rbac.bindings_that_allow(request).collect();
        bindings.sort_by_key(|binding| (&binding.namespace, &binding.name));
        let grantees = bindings.into_iter().flat_map(|binding| {
            binding.subjects().map(|(subject, identity)| {
                let grant = Grant::Binding(Arc::clone(binding));
                let grant = Source::of(state, &identity, request, &grant);
                Self { identity: Arc::new(identity), subject, grant }
            })
        });
        grantees.collect()
    }

    /// `outcome` is the decision on its identity.
    pub fn decided(self, outcome: Result<Permit, Denial>) -> Holder {
        let (limits, held_back_by) = match outcome {
            Ok(permit) => (Limits::of(&permit), None),
            Err(denial) => (Limits::default(), Some(Obstacle::from(&denial.refusal))),
        };
        Holder { subject: self.subject, grant: self.grant, limits, held_back_by }
    }
}
