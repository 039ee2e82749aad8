//! Enrolment and Revocation, and the bodies of their subresources.
//!
//! Neither can be changed or deleted: an Enrolment ends by a Revocation, and that is for good.

use jiff::Timestamp;
use serde_json::Value;

use super::core::taints;
use crate::edit::Edit;
use crate::enrolment::{API_VERSION, ENROLMENTS, GROUP, REVOCATIONS, Revoked, invitation_deadline};
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::table::{Column, format};
use crate::validation::{Field, labels};

const VERBS: &[&str] = &["create", "get", "list", "watch"];
const DAY: i64 = 24 * 60 * 60;
const LONGEST_CERTIFICATE: i64 = 365 * DAY;

pub(super) fn kinds() -> [Kind; 2] {
    let command = |name, verbs, body| Subresource::command(name, verbs, Some((GROUP, "v1", body)));
    let enrolment = Kind::row(API_VERSION, "Enrolment", ENROLMENTS)
        .cluster_scoped()
        .with_verbs(VERBS)
        .named_by(names::node_name)
        .with_columns([
            Column::new("Through", origin),
            Column::timed("State", state),
            Column::age(),
        ])
        .with_defaults(|enrolment| {
            enrolment.each("/spec/invitation", |it| it.fill("/expirationSeconds", 3600));
        })
        .with_preparation(|enrolment, _| {
            ["/status/joined", "/status/kubelet"].iter().for_each(|it| enrolment.remove(it));
        })
        .with_validation(|enrolment, _| validate_enrolment(enrolment.at("spec")))
        .with_subresource(command("certificate", &["create", "get"], "NodeCertificate"));
    let revocation = Kind::row(API_VERSION, "Revocation", REVOCATIONS)
        .cluster_scoped()
        .with_verbs(VERBS)
        .named_by(revocation_name)
        .selectable(&["spec.node"])
        .with_columns([Column::text_or("Node", "/spec/node", format::NONE), Column::age()])
        .with_preparation(|revocation, _| revocation.remove("/spec/spentBy"))
        .with_validation(validate_revocation)
        .with_subresource(command("secrets", &["get"], "SecretExposure"));
    [enrolment, revocation]
}

/// What a node sends for a certificate, and gets back.
pub(super) fn certificate() -> Kind {
    Kind::row(API_VERSION, "NodeCertificate", "")
        .unstored()
        .with_defaults(|asked| asked.fill("/spec/expirationSeconds", LONGEST_CERTIFICATE))
        .with_validation(|asked, _| {
            asked.at("spec.request").required();
            asked.at("spec.expirationSeconds").between(600, LONGEST_CERTIFICATE);
        })
}

fn validate_enrolment(spec: Field) {
    labels::map(spec.at("labels"));
    taints(spec.at("taints"));
    spec.at("invitation").then(|invitation| {
        invitation.at("digest").required().syntax(digest);
        invitation.at("expirationSeconds").between(1, 30 * DAY);
    });
    spec.first_of(&["invitation", "certificateRequest"]);
}

fn validate_revocation(revocation: Field, _: Option<&Value>) {
    let node = revocation.at("spec.node");
    match Revoked::parse(revocation.value().name()) {
        Some(Revoked::Certificate(_)) | None => node.unless_empty(),
        Some(_) => node.required(),
    }
    .syntax(names::node_name);
}

fn revocation_name(name: &str) -> Verdict {
    Revoked::parse(name).map(drop).ok_or(
        "must be enrolment-UID, invitation-UID, or certificate-SERIAL in lower-case hexadecimal without leading zeros",
    )
}

fn digest(text: &str) -> Verdict {
    let is_digest =
        text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    is_digest.then_some(()).ok_or("must be a SHA-256 digest in lower-case hexadecimal")
}

fn origin(enrolment: &Value) -> &'static str {
    match (enrolment.has("/spec/invitation"), enrolment.has("/spec/certificateRequest")) {
        (true, _) => "Invitation",
        (_, true) => "CertificateRequest",
        _ => "Server",
    }
}

fn state(enrolment: &Value, now: Timestamp) -> &'static str {
    match invitation_deadline(enrolment).filter(|_| !enrolment.has("/status/joined")) {
        Some(deadline) if deadline <= now => "Expired",
        Some(_) => "Invited",
        None => "Joined",
    }
}
