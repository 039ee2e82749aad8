//! Approves nodes' renewals, signs what is approved, and deletes old certificate requests.
//!
//! The [`rules`] of each signer name say what may be asked for. The keys are behind a [`Signer`].

mod rules;
mod signer;
mod step;
#[cfg(test)]
mod tests;
pub(crate) mod user;

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use serde_json::{Value, json};

use self::rules::{CLIENT, NODE_CLIENT, NODE_SERVING};
pub use self::signer::{Applicant, Purpose, Signer, Terms};
use self::step::{Step, Task};
use self::user::USER_SIGNER;
use crate::control::{self, Api, Cache, Key, Plan, Reconciler, Resource, Update};
use crate::{Controller, Rule, Settings};

const GROUP: &str = "certificates.k8s.io";
pub(crate) const REQUESTS: Resource =
    Resource::v1(GROUP, "CertificateSigningRequest", "certificatesigningrequests");
const SIGNERS: Resource = Resource::v1(GROUP, "Signer", "signers");
const REVIEWS: Resource =
    Resource::v1("authorization.k8s.io", "SubjectAccessReview", "subjectaccessreviews");

/// How long a request is kept once it is issued, denied or failed; and how long before that.
const KEPT_CLOSED: SignedDuration = SignedDuration::from_hours(1);
const KEPT_OPEN: SignedDuration = SignedDuration::from_hours(24);

pub(crate) const CONTROLLER: Controller = Controller {
    name: "certificate-controller",
    rules: &[
        Rule::new(&["list", "watch", "delete"], REQUESTS),
        Rule::new(&["patch"], REQUESTS).subresource("approval"),
        Rule::new(&["patch"], REQUESTS).subresource("status"),
        Rule::new(&["create"], REVIEWS),
        Rule::new(&["approve"], SIGNERS).named(NODE_CLIENT),
        Rule::new(&["approve"], SIGNERS).named(NODE_SERVING),
        Rule::new(&["sign"], SIGNERS).named(CLIENT),
        Rule::new(&["sign"], SIGNERS).named(NODE_CLIENT),
        Rule::new(&["sign"], SIGNERS).named(NODE_SERVING),
        Rule::new(&["sign"], SIGNERS).named(USER_SIGNER),
    ],
    events: None,
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, Settings { signer, .. }: Settings) {
    let reader = Arc::clone(&signer);
    let news = api.watch(REQUESTS, "", move |request| Some(Request::of(request, &*reader)));
    control::reconcile(&api, Registrar { signer, requests: Cache::default() }, news).await;
}

#[derive(Clone, Debug, PartialEq)]
struct Request {
    uid: String,
    version: String,
    conditions: Vec<Value>,
    /// When it is deleted.
    expires: Option<Timestamp>,
    task: Option<Task>,
}

impl Request {
    fn of(request: &Value, signer: &dyn Signer) -> Self {
        let is_issued = request.has("/status/certificate");
        let closing = ["Denied", "Failed"].into_iter().chain(is_issued.then_some("Approved"));
        let closing = closing.filter_map(|kind| request.condition(kind)).next();
        let created = request.time("/metadata/creationTimestamp");
        let (since, kept) = match closing.and_then(|it| it.time("/lastUpdateTime")) {
            // Its issuer wrote the conditions' times. It was signed while it was still kept open.
            _ if user::is_record(request) => {
                (created, KEPT_OPEN + user::lifetime(request) + KEPT_CLOSED)
            }
            Some(closed) => (Some(closed), KEPT_CLOSED),
            None => (created, KEPT_OPEN),
        };
        // One that only a finalizer holds could go at any time, and leave no record of a certificate.
        let is_open = !is_issued && closing.is_none() && !request.is_terminating();
        Self {
            uid: request.uid().into(),
            version: request.resource_version().into(),
            conditions: request.items("/status/conditions").to_vec(),
            expires: since.and_then(|since| since.checked_add(kept).ok()),
            task: if is_open { task(request, signer) } else { None },
        }
    }
}

/// What an open request needs of this controller.
fn task(request: &Value, signer: &dyn Signer) -> Option<Task> {
    let spec = &request["spec"];
    if ![CLIENT, NODE_CLIENT, NODE_SERVING, USER_SIGNER].contains(&spec.text("/signerName")) {
        return None;
    }
    let pem = BASE64_STANDARD.decode(spec.text("/request")).unwrap_or_default();
    let checked = signer.read(&pem).and_then(|who| Ok((rules::terms(spec, &who)?, who)));
    match (request.condition_holds("Approved"), checked) {
        (true, Ok((terms, who))) => {
            let enrolment = objects::enrolment::of_request(request, &who.name).to_owned();
            let rights = user::needed_rights(&who).filter(|_| spec["signerName"] == USER_SIGNER);
            let reviews = rights.map(|right| review(spec, right)).collect();
            Some(Task::Sign { pem, terms, enrolment, reviews })
        }
        (true, Err(why)) => Some(Task::Fail(why)),
        (false, Ok((_, who))) => {
            let right = json!({
                "verb": "create",
                "group": GROUP,
                "resource": REQUESTS.plural,
                "subresource": rules::renewal(spec, &who)?,
            });
            Some(Task::Approve { review: review(spec, right) })
        }
        (false, Err(_)) => None,
    }
}

/// The spec of a review that asks whether the author of a request has a right.
fn review(spec: &Value, right: Value) -> Value {
    json!({
        "user": spec["username"],
        "uid": spec["uid"],
        "groups": spec["groups"],
        "extra": spec["extra"],
        "resourceAttributes": right,
    })
}

struct Registrar {
    signer: Arc<dyn Signer>,
    requests: Cache<Request>,
}

impl Reconciler for Registrar {
    type Key = Key;
    type News = Update<Request>;
    type Action = Step;

    fn observe(&mut self, news: Update<Request>, touched: &mut BTreeSet<Key>) {
        control::observe_each(&mut self.requests, news, touched);
    }

    fn is_ready(&self) -> bool {
        self.requests.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Step> {
        let mut plan = Plan::default();
        let Some(request) = self.requests.get(key) else { return plan };
        let mut task = request.task.clone();
        match request.expires {
            Some(expires) if expires <= now => task = Some(Task::Delete),
            Some(expires) => plan.wake_at(expires),
            None => {}
        }
        let signer = Arc::clone(&self.signer);
        plan.then(task.map(|task| Step {
            key: key.clone(),
            request: request.clone(),
            task,
            signer,
        }));
        plan
    }
}
