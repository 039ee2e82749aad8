//! ResourceQuotas: what an object counts for, and whether a namespace has that much left.
//!
//! A quota's `status.used` is the ledger. Admission only adds to it, in the same transaction as the
//! write; a controller recounts it from [`usage`] and [`covers`] when objects end or go.

mod scope;
mod usage;

use jiff::Timestamp;
pub use scope::covers;
use serde_json::Value;
pub use usage::{Resource, Usage, usage};

use super::Refusal;
use crate::meta::Meta;
use crate::quantity::Quantity;
use crate::table::format;

/// Charges a create or an update to one quota. The answer is the quota's new `status.used`, or
/// `None` if the write takes nothing more of what the quota limits.
pub fn charge(
    quota: &Value,
    resource: Resource,
    new: &Value,
    old: Option<&Value>,
    now: Timestamp,
) -> Result<Option<Value>, Refusal> {
    if !covers(quota, resource, new) {
        return Ok(None);
    }
    // Clients know these faults by their openings.
    let name = quota.name();
    let old = old.filter(|old| covers(quota, resource, old));
    if resource == Resource::PODS && old.is_none_or(|old| usage::differs_in_resources(old, new)) {
        let unstated = unstated_resources(quota, new);
        if !unstated.is_empty() {
            return Err(Refusal(format!(
                "failed quota: {name}: must specify {}",
                unstated.join("; ")
            )));
        }
    }

    let before = old.map(|old| usage(resource, old, now)).unwrap_or_default();
    let (mut ledger, mut excesses) = (None, Vec::new());
    for (item, amount) in usage(resource, new, now) {
        let more = before.get(&item).map_or(amount, |&before| amount - before);
        let [hard, used] =
            ["hard", "used"].map(|list| Quantity::from_value(&quota["status"][list][&item]));
        let Some(hard) = hard.ok().filter(|_| more > Quantity::ZERO) else { continue };
        let Ok(used) = used else {
            return Err(Refusal(format!(
                "status unknown for quota: {name}: {item} is not counted yet; try again"
            )));
        };
        if used + more > hard {
            excesses
                .push(format!("{item} would grow by {more} from {used}, past the limit of {hard}"));
        }
        ledger.get_or_insert_with(|| quota["status"]["used"].clone())[&item] =
            (used + more).to_string().into();
    }
    if excesses.is_empty() {
        Ok(ledger)
    } else {
        Err(Refusal(format!("exceeded quota: {name}: {}", excesses.join("; "))))
    }
}

/// A container that does not say how much CPU or memory it takes would escape a quota on them.
fn unstated_resources(quota: &Value, pod: &Value) -> Vec<String> {
    let unstated = |item: &str| {
        let (side, name) = item.split_once('.').unwrap_or(("requests", item));
        let is_needed = matches!((side, name), ("requests" | "limits", "cpu" | "memory"))
            && pod["spec"]["resources"][side][name].is_null();
        let containers =
            pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
        let silent = containers
            .filter(|container| is_needed && container["resources"][side][name].is_null());
        let silent = format::join(silent.map(|container| container.text("/name")), ",");
        (!silent.is_empty()).then(|| format!("{item} for: {silent}"))
    };
    quota.entries("/status/hard").filter_map(|(item, _)| unstated(item)).collect()
}
