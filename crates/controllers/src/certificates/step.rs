//! What is done to a certificate request.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::{REQUESTS, REVIEWS, Request, Signer, Terms};
use crate::control::{Action, Api, Failure, Key, Patch};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Task {
    /// If the SubjectAccessReview with this spec allows it.
    Approve {
        review: Value,
    },
    Sign {
        pem: Vec<u8>,
        terms: Terms,
        enrolment: String,
        /// The specs of SubjectAccessReviews, which must all allow it.
        reviews: Vec<Value>,
    },
    Fail(String),
    Delete,
}

pub(super) struct Step {
    pub(super) key: Key,
    pub(super) request: Request,
    pub(super) task: Task,
    pub(super) signer: Arc<dyn Signer>,
}

impl Step {
    /// A status with one more condition.
    fn adding(&self, kind: &str, reason: &str, message: &str) -> Value {
        let new = json!({"type": kind, "status": "True", "reason": reason, "message": message});
        json!({"conditions": Vec::from_iter(self.request.conditions.iter().chain([&new]))})
    }

    fn failing(&self, why: &str) -> Value {
        self.adding("Failed", "SignerValidationFailure", why)
    }
}

impl Action for Step {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let (subresource, status) = match &self.task {
            Task::Approve { review } => {
                if !is_allowed(api, review).await? {
                    return Ok(());
                }
                let message = "The node may renew its own certificate";
                ("approval", self.adding("Approved", "AutoApproved", message))
            }
            Task::Sign { pem, terms, enrolment, reviews } => {
                let lack = missing_right(api, reviews).await?;
                match lack.map_or_else(|| self.signer.sign(pem, *terms, enrolment), Err) {
                    Ok(issued) => {
                        ("status", json!({"certificate": BASE64_STANDARD.encode(issued)}))
                    }
                    Err(why) => ("status", self.failing(&why)),
                }
            }
            Task::Fail(why) => ("status", self.failing(why)),
            Task::Delete => {
                // One that has been signed since it was seen may have to stay.
                let Request { uid, version, .. } = &self.request;
                let options = json!({"preconditions": {"uid": uid, "resourceVersion": version}});
                return api.delete_with(REQUESTS, &self.key, options).await.map(drop);
            }
        };
        let patch =
            json!({"metadata": {"resourceVersion": self.request.version}, "status": status});
        api.patch(REQUESTS, &self.key, Some(subresource), &Patch::Merge(patch)).await.map(drop)
    }
}

async fn is_allowed(api: &Api, review: &Value) -> Result<bool, Failure> {
    Ok(api.create(REVIEWS, json!({"spec": review})).await?.flag("/status/allowed"))
}

/// The first of these reviews that says no, in words.
async fn missing_right(api: &Api, reviews: &[Value]) -> Result<Option<String>, Failure> {
    for review in reviews {
        if !is_allowed(api, review).await? {
            let (user, right) = (review.text("/user"), &review["resourceAttributes"]);
            let [verb, resource, name] = ["/verb", "/resource", "/name"].map(|at| right.text(at));
            return Ok(Some(format!(
                "{user:?} may not {verb} {resource} {name:?}, and so cannot hand that out; ask an \
                 administrator for the right, or for the credential"
            )));
        }
    }
    Ok(None)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.task {
            Task::Approve { .. } => "approve",
            Task::Sign { .. } => "sign",
            Task::Fail(_) => "refuse",
            Task::Delete => "delete",
        };
        write!(f, "{verb} {} {}", REQUESTS.kind, self.key)
    }
}
