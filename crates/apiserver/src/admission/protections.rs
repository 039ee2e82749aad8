//! What a namespace enforces on its contents: LimitRanges, Pod Security and ResourceQuotas.

use jiff::Timestamp;
use objects::admission::{limit_range, pod_security, quota};
use objects::edit::Edit;
use objects::selector::LabelSelector;
use policy::Resource;
use serde_json::Value;

use super::refuse;
use crate::call::Call;
use crate::error::Result;
use crate::storage::{Access, Approved, Current, Cursor};

/// What a write adds to its namespace's quotas. It is committed in the write's own transaction, so
/// two writes cannot both take the last of something.
pub(crate) struct Charges {
    quotas: Access,
    charged: Vec<(Current, Value)>,
}

impl Charges {
    pub(crate) fn approve(&self) -> Result<Vec<Approved<'_>>> {
        self.charged.iter().map(|(old, new)| self.quotas.approve(Some(old), Some(new))).collect()
    }
}

fn in_namespace(call: &Call, resource: &str) -> Resource {
    Resource::new("", resource).within(call.access.namespace())
}

fn limit_ranges(call: &Call) -> Result<Vec<Value>> {
    let ranges = call.storage().look_up_all(in_namespace(call, "limitranges"))?;
    Ok(ranges.into_iter().map(|range| range.document).collect())
}

pub(super) fn apply_default_limits(call: &Call, pod: &mut Value) -> Result<()> {
    limit_range::apply_defaults(pod, &limit_ranges(call)?);
    Ok(())
}

pub(super) fn check_limits(call: &Call, old: Option<&Value>, new: &Value) -> Result<()> {
    let subresource = call.access.target().subresource.as_str();
    let verdict = match (call.served().group.as_str(), call.served().plural.as_str(), subresource) {
        ("", "pods", _) if old.is_none() || subresource == "resize" => {
            limit_range::check_pod(new, &limit_ranges(call)?)
        }
        ("", "persistentvolumeclaims", "")
            if old.is_none_or(|old| old["spec"]["resources"] != new["spec"]["resources"]) =>
        {
            limit_range::check_claim(new, &limit_ranges(call)?)
        }
        _ => Ok(()),
    };
    verdict.map_err(|why| refuse(call, new, why))
}

pub(super) fn check_pod_security(call: &Call, old: Option<&Value>, new: &Value) -> Result<()> {
    let namespace = || {
        let namespace =
            call.storage().look_up(Resource::new("", "namespaces").named(call.access.namespace()));
        namespace.map(|namespace| namespace.document).unwrap_or_default()
    };
    let (served, target) = (call.served(), call.access.target());
    let warning =
        match (served.group.as_str(), served.plural.as_str(), target.subresource.as_str(), old) {
            ("", "pods", "status", _) => None,
            ("", "pods", ..) => {
                pod_security::admit(&namespace(), new, old).map_err(|why| refuse(call, new, why))?
            }
            ("", "podtemplates" | "replicationcontrollers", "", _)
            | ("apps" | "batch", _, "", _) => pod_security::warn_of_template(&namespace(), new),
            ("", "namespaces", "", Some(old)) => {
                let pods =
                    call.storage().own("list", Resource::new("", "pods").within(&target.name))?;
                let pods = pods.list(&LabelSelector::default(), &Cursor::default(), None)?.objects;
                pod_security::warn_of_existing_pods(new, old, pods.iter().map(|pod| pod.document()))
            }
            _ => None,
        };
    call.warnings.extend(warning);
    Ok(())
}

/// Charges a write to the quotas that cover it, if any do.
pub(crate) fn charge_quotas(
    call: &Call,
    old: Option<&Value>,
    new: &Value,
) -> Result<Option<Charges>> {
    let served = call.served();
    // One transaction writes a key once, so a quota cannot be charged for its own update.
    let is_counted = served.namespaced && !(served.is("", "resourcequotas") && old.is_some());
    // No quota may keep the server from starting. Its controller counts what was installed.
    if !is_counted || call.access.is_own() || call.access.target().subresource == "status" {
        return Ok(None);
    }
    let (resource, now) =
        (quota::Resource { group: &served.group, plural: &served.plural }, Timestamp::now());
    let mut charged = Vec::new();
    for current in call.storage().look_up_all(in_namespace(call, "resourcequotas"))? {
        if let Some(used) = quota::charge(&current.document, resource, new, old, now)
            .map_err(|why| refuse(call, new, why))?
        {
            let mut quota = current.document.clone();
            quota.set("/status/used", used);
            charged.push((current, quota));
        }
    }
    if charged.is_empty() {
        return Ok(None);
    }
    Ok(Some(Charges {
        quotas: call.storage().own("update", in_namespace(call, "resourcequotas"))?,
        charged,
    }))
}
