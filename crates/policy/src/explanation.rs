//! Decisions, told for people and for scripts.
//!
//! Nothing here decides. An [`Explanation`] is made from a permit or a denial, and adds the
//! [`source`] of the grant and the nearest [`miss`]. The [`holders`] of a right are found by
//! putting every candidate to the same decision.
//!
//! An explanation draws only on the bindings that name its subject and on the subject's own node,
//! so it may be shown to that subject.

mod holders;
mod miss;
mod source;

use serde::{Deserialize, Serialize};

pub use self::holders::{Grantee, Holder};
pub use self::miss::Miss;
pub use self::source::{Reference, Source};
use crate::rbac::{self, Subject};
use crate::{Denial, Identity, Permit, Refusal, Request, State};

/// Why one caller may make one request, or may not.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub allowed: bool,
    pub subject: Subject,
    pub user: String,
    pub groups: Vec<String>,
    pub request: String,
    /// What grants the request. A no has one too, if a bound overrides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Source>,
    #[serde(flatten)]
    pub limits: Limits,
    /// All that stands in the way of a no.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<Obstacle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_miss: Option<Miss>,
    /// What else bears on the answer, as far as the server knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How far a yes goes.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    /// Whether some condition depends on the objects, so that the request may yet be refused.
    pub conditional: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    /// The rules of NodeScopes that applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bounds: Vec<String>,
    /// The pod that relates the object to a scoped caller's node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub related_by: Option<String>,
    /// What scopes in Audit mode would refuse it for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
}

/// A missing grant or a bound.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacle {
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// Whether a role is the way past it.
    pub needs_role: bool,
}

impl Explanation {
    /// Explains what [`decide`](crate::decide) made of a request by `subject`.
    pub fn of(state: &State, subject: Subject, outcome: &Result<Permit, Denial>) -> Self {
        match outcome {
            Ok(permit) => Self {
                allowed: true,
                grant: Some(Source::of_permit(state, permit)),
                limits: Limits::of(permit),
                ..Self::bare(subject, permit.identity(), permit.request())
            },
            Err(denial @ Denial { identity, request, refusal }) => {
                let grant = rbac::grant(state, identity, request);
                // A role would be of no use if a bound waits behind it.
                let behind = denial.despite_a_grant(state).filter(|behind| behind != refusal);
                Self {
                    nearest_miss: grant
                        .is_none()
                        .then(|| miss::nearest(state, identity, request))
                        .flatten(),
                    grant: grant.map(|grant| Source::of(state, identity, request, &grant)),
                    obstacles: [refusal].into_iter().chain(&behind).map(Obstacle::from).collect(),
                    ..Self::bare(subject, identity, request)
                }
            }
        }
    }

    fn bare(subject: Subject, identity: &Identity, request: &Request) -> Self {
        Self {
            allowed: false,
            subject,
            user: identity.name.clone(),
            groups: identity.groups.clone(),
            request: request.to_string(),
            grant: None,
            limits: Limits::default(),
            obstacles: Vec::new(),
            nearest_miss: None,
            notes: Vec::new(),
        }
    }
}

impl Limits {
    fn of(permit: &Permit) -> Self {
        let mut conditions = permit.conditions().iter();
        Self {
            conditional: conditions.any(|it| !it.is_settled_by_request() || !it.bounds_a_caller()),
            conditions: permit.conditions().iter().map(ToString::to_string).collect(),
            bounds: permit.bounds().iter().map(ToString::to_string).collect(),
            related_by: permit.bounds().iter().find_map(|bound| bound.through.clone()),
            findings: permit.findings().map(|finding| finding.refusal.to_string()).collect(),
        }
    }
}

impl From<&Refusal> for Obstacle {
    fn from(refusal: &Refusal) -> Self {
        // Every refusal reads `what is wrong; the remedy`, but for a condition, which is both.
        let text = refusal.to_string();
        let (reason, remedy) = text.rsplit_once("; ").unzip();
        Self {
            reason: reason.unwrap_or(&text).to_owned(),
            remedy: remedy.map(str::to_owned),
            needs_role: *refusal == Refusal::NoGrant,
        }
    }
}
