//! What is known of a request, as an `Event`.

use std::net::IpAddr;
use std::sync::Arc;

use http::{StatusCode, Uri};
use jiff::Timestamp;
use policy::{Denial, Identity, Objection, Permit, Refusal, Request, Target};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Cause, redact};
use crate::authentication::{Caller, user_info};
use crate::commands::streams::is_stream;
use crate::error::ApiError;
use crate::reply::Warnings;

const DECISION: &str = "authorization.k8s.io/decision";
const REASON: &str = "authorization.k8s.io/reason";

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// A stream has begun.
    Started,
    Complete,
}

/// All that an event is made from. No body and no credential is among it.
pub(super) struct Facts {
    pub(super) id: Uuid,
    pub(super) received: Timestamp,
    pub(super) uri: Uri,
    pub(super) agent: String,
    pub(super) source: Option<IpAddr>,
    pub(super) standing: Standing,
    pub(super) version: String,
    /// The name in the body of a creation.
    pub(super) name: String,
    /// Whose certificate the connection showed, whether or not it still counts.
    pub(super) certified: Option<Arc<Identity>>,
    pub(super) user: Option<Arc<Identity>>,
    pub(super) impersonated: Option<Arc<Identity>>,
    /// Where scopes in Audit mode leave their findings.
    pub(super) warnings: Warnings,
    /// Why an object that exists was treated as absent.
    pub(super) concealment: Option<Box<Denial>>,
    pub(super) code: Option<StatusCode>,
    pub(super) failure: Option<Failure>,
}

/// An open watch keeps its facts, so they share the permit's copy of the request.
pub(super) enum Standing {
    Asked(Box<Request>),
    Allowed(Arc<Permit>),
}

pub(super) struct Failure {
    code: StatusCode,
    reason: &'static str,
    denial: Option<Box<Denial>>,
    /// Kept only for a 401 or a 403: the others quote what was sent.
    message: Option<String>,
}

impl From<&ApiError> for Failure {
    fn from(error: &ApiError) -> Self {
        let is_refusal = matches!(error.code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        Self {
            code: error.code,
            reason: error.reason,
            denial: error.denial.clone(),
            message: is_refusal.then(|| error.to_string()),
        }
    }
}

impl Facts {
    fn request(&self) -> &Request {
        match &self.standing {
            Standing::Asked(request) => request,
            Standing::Allowed(permit) => permit.request(),
        }
    }

    fn permit(&self) -> Option<&Permit> {
        if let Standing::Allowed(permit) = &self.standing { Some(permit) } else { None }
    }

    pub(super) fn cause(&self) -> Cause {
        let is_refused = self.failure.as_ref().is_some_and(|failure| failure.message.is_some());
        if is_refused || self.denial().is_some() {
            Cause::Denial
        // Whatever the verb: the reply to a write holds the Secret too.
        } else if self.is_about_secrets() && self.is_from_a_node() {
            Cause::SecretRead
        } else if self.is_operation() {
            Cause::Operation
        } else if matches!(&self.request().target, Target::Resource(target) if is_stream(target)) {
            Cause::Stream
        } else if !self.warnings.findings().is_empty() {
            Cause::Finding
        } else {
            Cause::Routine
        }
    }

    /// Whether the caller is a node, or a pod that is scoped to one.
    fn is_from_a_node(&self) -> bool {
        self.user.iter().chain(&self.impersonated).any(|caller| caller.as_node().is_some())
            || self.permit().is_some_and(|permit| !permit.bounds().is_empty())
    }

    /// Whose share of the log the request draws on. A DaemonSet's pods have one for each node.
    pub(super) fn payer(&self) -> String {
        let Some(caller) = self.user.as_ref().or(self.certified.as_ref()) else {
            return Identity::anonymous().name;
        };
        match caller.host() {
            Some(node) => format!("{} on {node}", caller.name),
            None => caller.name.clone(),
        }
    }

    pub(super) fn event(&self, stage: Stage) -> Value {
        let mut event = skeleton(self.id, stage, self.received);
        event["requestURI"] = redact::uri(&self.uri).into();
        event["verb"] = json!(self.request().verb);
        event["user"] = self.user.as_deref().map_or(json!({}), user_info);
        event["impersonatedUser"] = self.impersonated.as_deref().map(user_info).into();
        event["sourceIPs"] = json!(self.source.map(|source| [source]));
        event["userAgent"] = given(&self.agent).into();
        event["objectRef"] = self.object().into();
        event["responseStatus"] = self.status().into();
        event["annotations"] = self.annotations();
        event
    }

    fn object(&self) -> Option<Value> {
        let target = self.request().resource()?;
        Some(json!({
            "apiGroup": given(&target.group),
            "apiVersion": given(&self.version),
            "resource": target.resource,
            "subresource": given(&target.subresource),
            "namespace": given(&target.namespace),
            "name": given(&target.name).or(given(&self.name)),
        }))
    }

    fn status(&self) -> Option<Value> {
        let Some(Failure { code, reason, denial, message }) = &self.failure else {
            return Some(json!({"metadata": {}, "code": self.code?.as_u16()}));
        };
        // Admission's messages can quote the object. A denial's is in the annotations.
        let may_quote = *code == StatusCode::FORBIDDEN && self.is_about_secrets();
        let message = message.as_ref().filter(|_| denial.is_none() && !may_quote);
        Some(json!({
            "metadata": {},
            "status": "Failure",
            "code": code.as_u16(),
            "reason": reason,
            "message": message,
        }))
    }

    fn annotations(&self) -> Value {
        let mut notes = match (self.denial(), self.permit()) {
            (Some(denial), _) => json!({DECISION: "forbid", REASON: self.reason(denial)}),
            (None, Some(permit)) => json!({DECISION: "allow", REASON: permit.grant().to_string()}),
            (None, None) => json!({}),
        };
        if let Some(permit) = self.permit() {
            notes["bulkhead.dev/conditions"] = joined(permit.conditions());
            notes["bulkhead.dev/scope"] = joined(permit.bounds());
        }
        let findings: Vec<_> =
            self.warnings.findings().iter().map(|finding| self.reason(finding)).collect();
        notes["bulkhead.dev/findings"] = joined(&findings);
        let refused = self.certified.as_ref().filter(|_| self.user.is_none());
        notes["bulkhead.dev/certificate-of"] = json!(refused.map(|holder| &holder.name));
        notes
    }

    fn denial(&self) -> Option<&Denial> {
        self.failure.as_ref()?.denial.as_deref().or(self.concealment.as_deref())
    }

    fn reason(&self, Denial { request, refusal, .. }: &Denial) -> String {
        match refusal {
            // How a write breaks a condition is told in the words of the object.
            Refusal::Unmet { condition, .. }
            | Refusal::OutOfScope(_, Objection::Unmet { condition, .. })
                if self.is_about_secrets() =>
            {
                format!("cannot {request}: it is allowed only if {condition}")
            }
            _ => format!("cannot {request}: {refusal}"),
        }
    }

    fn is_operation(&self) -> bool {
        let Request { verb, target, .. } = self.request();
        verb == "post"
            && matches!(target, policy::Target::Path(path) if policy::operations::is_operation(path))
    }

    fn is_about_secrets(&self) -> bool {
        let target = self.request().resource();
        target.is_some_and(|target| target.group.is_empty() && target.resource == "secrets")
    }
}

/// An event in which the log speaks of itself.
pub(super) fn notice(text: &str) -> Value {
    let mut event = skeleton(Uuid::new_v4(), Stage::Complete, Timestamp::now());
    event["requestURI"] = "/".into();
    event["verb"] = "audit".into();
    event["user"] = user_info(&Caller::server().identity);
    event["annotations"] = json!({"bulkhead.dev/notice": text});
    event
}

fn skeleton(id: Uuid, stage: Stage, received: Timestamp) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Event",
        "level": "Metadata",
        "auditID": id.to_string(),
        "stage": match stage {
            Stage::Started => "ResponseStarted",
            Stage::Complete => "ResponseComplete",
        },
        "requestReceivedTimestamp": format!("{received:.6}"),
        "stageTimestamp": format!("{:.6}", Timestamp::now()),
    })
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn joined(items: &[impl ToString]) -> Value {
    given(&items.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")).into()
}
