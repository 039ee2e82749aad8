//! CertificateSigningRequest.
//!
//! The server writes the caller's identity into a new request's spec. Whoever signs verifies the
//! request's own signature: this crate holds no cryptography.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::table::{Column, format};
use crate::validation::{Field, Seen};

const USAGES: &[&str] = &[
    "signing",
    "digital signature",
    "content commitment",
    "key encipherment",
    "key agreement",
    "data encipherment",
    "cert sign",
    "crl sign",
    "encipher only",
    "decipher only",
    "any",
    "server auth",
    "client auth",
    "code signing",
    "email protection",
    "s/mime",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "timestamping",
    "ocsp signing",
    "microsoft sgc",
    "netscape sgc",
];

pub(super) fn kind() -> Kind {
    let lifetime = |request: &Value| {
        request
            .integer("/spec/expirationSeconds")
            .map_or_else(|| format::NONE.to_owned(), format::duration)
    };
    Kind::row("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests")
        .cluster_scoped()
        .short_name("csr")
        .named_by(names::path_segment)
        .selectable(&["spec.signerName"])
        .with_columns([
            Column::age(),
            Column::text_or("SignerName", "/spec/signerName", format::NONE),
            Column::text("Requestor", "/spec/username"),
            Column::new("RequestedDuration", lifetime),
            Column::new("Condition", state),
        ])
        .with_preparation(|request, write| {
            write.old.into_iter().for_each(|old| request.copy("/spec", old))
        })
        .with_validation(|request, _| validate_spec(request.at("spec")))
        .with_subresource(
            Subresource::part("approval")
                .with_preparation(prepare_approval)
                .with_validation(validate_conditions),
        )
        .with_subresource(
            Subresource::status().with_preparation(prepare_status).with_validation(validate_status),
        )
}

fn is_decision(condition: &Value) -> bool {
    matches!(condition.text("/type"), "Approved" | "Denied")
}

/// An approver changes conditions, and nothing else in the spec or the status.
fn prepare_approval(request: &mut Value, old: &Value, now: Timestamp) {
    request.copy("/spec", old);
    request.copy("/status/certificate", old);
    time_conditions(request, old, now);
}

/// A signer cannot decide: what it says about approval is replaced by what the approver said.
fn prepare_status(request: &mut Value, old: &Value, now: Timestamp) {
    let decisions =
        old.items("/status/conditions").iter().filter(|condition| is_decision(condition));
    let sent = request.items("/status/conditions");
    // Other differences are left for validation to refuse, so that the signer hears of them.
    let kinds = sent.iter().filter(|condition| is_decision(condition)).map(|sent| &sent["type"]);
    if kinds.eq(decisions.clone().map(|decision| &decision["type"])) {
        let mut decisions = decisions;
        request.each("/status/conditions/*", |condition| {
            if is_decision(condition) {
                *condition = decisions.next().cloned().unwrap_or_default();
            }
        });
    }
    time_conditions(request, old, now);
}

fn time_conditions(request: &mut Value, old: &Value, now: Timestamp) {
    let (now, old) = (format::timestamp(now), old.conditions());
    request.each("/status/conditions/*", |condition| {
        let before = old
            .get(condition.text("/type"))
            .filter(|before| before["status"] == condition["status"]);
        let since = before.and_then(|before| before["lastTransitionTime"].as_str());
        condition.fill("/lastTransitionTime", since.unwrap_or(&now));
        condition.fill("/lastUpdateTime", now.as_str());
    });
}

fn validate_spec(spec: Field) {
    let request = spec.at("request");
    request.holding(&Value::Null).ensure(
        is_pem(request.text(), "CERTIFICATE REQUEST"),
        "must be a PEM block of type CERTIFICATE REQUEST",
    );
    spec.at("signerName").required().syntax(signer_name);
    spec.at("expirationSeconds").at_least(600);
    let mut seen = Seen::new();
    spec.at("usages")
        .required()
        .items()
        .for_each(|usage| _ = usage.one_of(USAGES).unique(&mut seen));
}

fn signer_name(text: &str) -> Verdict {
    let (domain, path) =
        text.split_once('/').ok_or("must be a domain and a path, such as example.com/signer")?;
    names::fully_qualified_domain(domain)?;
    path.split('.').try_for_each(names::dns_subdomain)?;
    if text == "kubernetes.io/legacy-unknown" {
        Err("this signer is no longer served")
    } else {
        Ok(())
    }
}

/// Whether base64 text holds one or more PEM blocks, all of this type and each a DER sequence.
fn is_pem(base64: &str, label: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let is_block = |block: &str| {
        let (body, _) =
            block.strip_prefix(label)?.strip_prefix("-----")?.split_once("-----END ")?;
        BASE64_STANDARD
            .decode(body.split_whitespace().collect::<String>())
            .ok()
            .filter(|der| der.starts_with(&[0x30]))
    };
    let mut blocks = text.split("-----BEGIN ").skip(1).peekable();
    blocks.peek().is_some() && blocks.all(|block| is_block(block).is_some())
}

fn validate_conditions(request: Field, old: &Value) {
    let conditions = request.at("status.conditions");
    let mut seen = Seen::new();
    for condition in conditions.items() {
        let is_final = is_decision(condition.value()) || condition.at("type").text() == "Failed";
        condition.at("type").required().unique(&mut seen);
        condition.at("status").required().one_of(if is_final {
            &["True"]
        } else {
            &["True", "False", "Unknown"]
        });
    }
    let is_both = seen.contains("Approved") && seen.contains("Denied");
    conditions.ensure(!is_both, "Approved and Denied exclude each other");
    for kind in ["Approved", "Denied", "Failed"] {
        if old.condition(kind).is_some() && !seen.contains(kind) {
            conditions.forbidden(format_args!("{kind} cannot be taken back"));
        }
    }
}

fn validate_status(request: Field, old: &Value) {
    validate_conditions(request, old);
    for kind in ["Approved", "Denied"] {
        if request
            .value()
            .condition(kind)
            .is_some_and(|new| old.condition(kind).is_none_or(|old| old["status"] != new["status"]))
        {
            request
                .at("status.conditions")
                .forbidden(format_args!("{kind} is set through the approval subresource"));
        }
    }
    let (certificate, before) = (request.at("status.certificate"), old.at("/status/certificate"));
    if certificate.value() != before && !before.is_null() {
        certificate.forbidden("cannot change once it is issued");
    } else if certificate.is_set() {
        certificate.holding(&Value::Null).ensure(
            is_pem(certificate.text(), "CERTIFICATE"),
            "must be PEM blocks of type CERTIFICATE",
        );
    }
}

fn state(request: &Value) -> String {
    let has = |kind: &&str| request.condition(kind).is_some();
    let decision = ["Denied", "Approved"].into_iter().find(has).unwrap_or("Pending");
    let (failed, issued) =
        (Some("Failed").filter(has), request.has("/status/certificate").then_some("Issued"));
    format::join([Some(decision), failed, issued].into_iter().flatten(), ",")
}
