//! What a write goes through that depends on other objects, or on who is writing.
//!
//! None of it is about rights: those are the policy's alone.

mod certificate_request;
mod classes;
mod containment;
mod node_scopes;
mod not_acted_on;
mod protections;
mod service_account;
mod services;

use objects::edit::Edit;
use objects::meta::Meta;
use objects::placement::Taint;
use policy::Resource;
use serde_json::{Value, json};

pub(crate) use self::certificate_request::applicant;
pub(crate) use self::protections::{Charges, charge_quotas};
pub(crate) use self::services::{ServiceRanges, allocate};
use crate::call::Call;
use crate::catalog::DEFINITIONS;
use crate::enrolment;
use crate::error::{ApiError, Result};
use crate::storage::Seen;
use crate::webhooks;

/// How long a pod stays on a node that is not ready or not reachable, unless it says otherwise.
const TOLERATION_SECONDS: i64 = 300;

/// Completes `new`. Returns the objects that must stay as they are until it is stored.
pub(crate) async fn mutate(call: &Call, old: Option<&Value>, new: &mut Value) -> Result<Vec<Seen>> {
    let served = call.served();
    if let Some(old) = old {
        if served.is("", "pods") && call.subresource().is_none() {
            tolerate_outages(new);
            classes::keep_priority(new, old);
        }
        return Ok(Vec::new());
    }
    let containers = containment::check(call, new)?;
    match (served.group.as_str(), served.plural.as_str()) {
        ("", "pods") => {
            protections::apply_default_limits(call, new)?;
            service_account::admit(call, new).await?;
            classes::set_priority(call, new)?;
            tolerate_outages(new);
            classes::set_runtime(call, new)?;
        }
        ("", "nodes") => register(call, new),
        ("", "persistentvolumeclaims") => {
            protect(new, "kubernetes.io/pvc-protection");
            classes::set_storage(call, new)?;
        }
        ("", "persistentvolumes") => protect(new, "kubernetes.io/pv-protection"),
        ("storage.k8s.io", "volumeattributesclasses") => {
            protect(new, "kubernetes.io/vac-protection")
        }
        ("networking.k8s.io", "ingresses") => classes::set_ingress(call, new)?,
        ("certificates.k8s.io", "certificatesigningrequests") => {
            let asker = crate::authentication::user_info(&call.access.caller().identity);
            ["/username", "/uid", "/groups", "/extra"]
                .into_iter()
                .for_each(|field| new.make("/spec").copy(field, &asker));
        }
        _ => {}
    }
    Ok(containers)
}

/// Checks a valid object against the others.
pub(crate) fn check(call: &Call, old: Option<&Value>, new: &Value) -> Result<()> {
    protections::check_limits(call, old, new)?;
    protections::check_pod_security(call, old, new)?;
    if call.subresource().is_none() {
        check_whole(call, old, new)?;
    } else if call.subresource().is_some_and(|it| it.name == "ephemeralcontainers") {
        call.warnings.extend(not_acted_on::warnings(call.served(), new));
    }
    Ok(())
}

/// Refuses what clashes with other objects, and warns of what will not work as its author expects.
fn check_whole(call: &Call, old: Option<&Value>, new: &Value) -> Result<()> {
    let served = call.served();
    if served.is("", "services") {
        services::check_addresses(call, new)?;
    }
    if served.is(objects::kind::OWN_GROUP, objects::node_scope::RESOURCE) {
        node_scopes::check_accounts(call, new)?;
    }
    if served.group == webhooks::GROUP {
        webhooks::check_expressions(call, old, new)?;
    }
    if served.is("scheduling.k8s.io", "priorityclasses") {
        classes::check_default_priority(call, new)?;
    }
    match old {
        Some(old) if served.is("", "persistentvolumeclaims") => {
            classes::check_growth(call, old, new)?;
        }
        None if served.is("certificates.k8s.io", "certificatesigningrequests") => {
            certificate_request::check_subject(call, new)?;
        }
        _ => {}
    }
    if served.is(DEFINITIONS.0, DEFINITIONS.1)
        && call.storage().catalog().has_builtin_group(new.text("/spec/group"))
    {
        return Err(refuse(call, new, "its group is a built-in one; choose a group of your own"));
    }
    if old.is_none_or(|old| old["spec"] != new["spec"] || new["spec"].is_null()) {
        call.warnings.extend(served.warnings(new));
        call.warnings.extend(not_acted_on::warnings(served, new));
        if served.is("apps", "daemonsets") {
            call.warnings.extend(node_scopes::warnings(call, new));
        }
    }
    Ok(())
}

/// A 403 about the object that is being written.
fn refuse(call: &Call, new: &Value, why: impl std::fmt::Display) -> ApiError {
    ApiError::forbidden(
        &Resource::new(&call.served().group, &call.served().plural).named(new.name()),
        why,
    )
}

fn tolerate_outages(pod: &mut Value) {
    for taint in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |own: &Value| {
            ["", taint].contains(&own.text("/key"))
                && ["", "NoExecute"].contains(&own.text("/effect"))
        };
        if !pod.items("/spec/tolerations").iter().any(covers) {
            let toleration = json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": TOLERATION_SECONDS});
            pod.push("/spec/tolerations", toleration);
        }
    }
}

/// Gives a new node what it was enrolled with, and keeps pods off it until the node controller has
/// seen that it is Ready.
fn register(call: &Call, node: &mut Value) {
    if let Some(enrolment) = enrolment::find(call.storage(), node.name()) {
        enrolment::endow(node, &enrolment.document);
    }
    let mut taints = node.items("/spec/taints").to_vec();
    Taint::not_ready().add_to(&mut taints);
    node.set("/spec/taints", taints);
}

/// Adds a finalizer that keeps the object for as long as it is in use.
fn protect(object: &mut Value, finalizer: &str) {
    if !object.finalizers().any(|own| own == finalizer) {
        object.push("/metadata/finalizers", finalizer);
    }
}
