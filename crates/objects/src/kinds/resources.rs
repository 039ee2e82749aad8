//! Lists of resources and their amounts: `{cpu: 100m, memory: 1Gi}`.

use serde_json::Value;

use crate::edit::Edit;
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::quantity::Quantity;
use crate::validation::Field;

const COMPUTE: &[&str] = &["cpu", "memory", "ephemeral-storage"];
const OBJECT_COUNTS: &[&str] = &[
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];

/// Whether the name is that of a size of huge page.
pub(crate) fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether Kubernetes itself defines the resource.
pub(crate) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Whether someone else defines the resource, as a device plugin does.
pub(crate) fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.") && names::qualified_name(name).is_ok()
}

/// Whether a container can ask for the resource with no domain in its name.
pub(crate) fn is_compute(name: &str) -> bool {
    COMPUTE.contains(&name) || is_huge_pages(name)
}

/// Whether a quota can limit the resource with no domain in its name.
pub(crate) fn is_standard_in_quota(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", resource)) => is_compute(resource) || resource == "storage",
        Some(("limits", resource)) => COMPUTE.contains(&resource),
        _ => is_compute(name) || OBJECT_COUNTS.contains(&name),
    }
}

fn name_where(name: &str, is_standard: bool) -> Verdict {
    names::qualified_name(name)?;
    if is_standard || name.contains('/') {
        Ok(())
    } else {
        Err("must be a standard resource that applies here, or start with a domain")
    }
}

/// The name of any resource.
pub(super) fn any_name(name: &str) -> Verdict {
    name_where(name, is_standard_in_quota(name) || name == "storage")
}

/// The name of a resource that a quota limits.
pub(super) fn quota_name(name: &str) -> Verdict {
    name_where(name, is_standard_in_quota(name))
}

/// The name of a resource that a container asks for.
pub(super) fn container_name(name: &str) -> Verdict {
    name_where(name, is_compute(name))?;
    if is_native(name) || is_extended(name) {
        Ok(())
    } else {
        Err("must not start with 'requests.'")
    }
}

/// An amount is not negative, and is whole if the resource comes in pieces.
pub(super) fn amount(name: &str, amount: Field) {
    let Some(quantity) = not_negative(amount).quantity() else { return };
    if OBJECT_COUNTS.contains(&name) || is_extended(name) {
        amount.ensure(quantity.is_whole(), "must be a whole number");
    }
}

/// A quantity is not negative.
pub(super) fn not_negative<'v, 'p>(amount: Field<'v, 'p>) -> Field<'v, 'p> {
    amount.ensure(!amount.text().starts_with('-'), "must not be negative")
}

/// A quantity is above zero.
pub(super) fn positive(amount: Field) {
    let holds = amount.quantity().is_none_or(|quantity| quantity > Quantity::ZERO);
    amount.ensure(holds, "must be more than 0");
}

/// Rounds each amount of a list up to thousandths, the finest that anything is counted in.
pub(super) fn round_up(list: &mut Value) {
    for amount in list.as_object_mut().into_iter().flat_map(|list| list.values_mut()) {
        if let Ok(exact) = Quantity::from_value(amount)
            && exact.round_to_millis() != exact
        {
            *amount = exact.round_to_millis().to_string().into();
        }
    }
}

/// Rounds the `requests` and `limits` of a container, a pod or a claim.
pub(super) fn round_up_both(resources: &mut Value) {
    resources.each("/requests", round_up);
    resources.each("/limits", round_up);
}

/// Whether a request for the resource may be less than its limit.
pub(super) fn may_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

/// Gives the list at `list` each amount of `source` that it lacks.
pub(crate) fn fill_from(holder: &mut Value, list: &str, source: &Value) {
    for (name, amount) in source.as_object().into_iter().flatten() {
        if holder.at(list).get(name).is_none() {
            holder.make(list)[name] = amount.clone();
        }
    }
}
