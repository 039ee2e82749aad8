//! How much a pod asks for as a whole, which is what schedulers, nodes and quotas count.

use std::collections::BTreeMap;

use serde_json::Value;

use super::is_sidecar;
use crate::meta::Meta;
use crate::quantity::Quantity;

/// Amounts by resource name.
pub type Resources<'v> = BTreeMap<&'v str, Quantity>;

/// Reads a list of resources such as a container's `requests` or a node's `allocatable`.
pub fn amounts(list: &Value) -> impl Iterator<Item = (&str, Quantity)> {
    list.entries("")
        .filter_map(|(name, amount)| Some((&**name, Quantity::from_value(amount).ok()?)))
}

/// The most that the pod requests at any moment of its life, overhead included.
pub fn requests(pod: &Value) -> Resources<'_> {
    let mut total = without_overhead(&pod["spec"], "requests");
    add(&mut total, pod.at("/spec/overhead"));
    total
}

/// The most that the pod's limits add up to at any moment. Overhead raises only limits that exist.
pub fn limits(pod: &Value) -> Resources<'_> {
    let mut total = without_overhead(&pod["spec"], "limits");
    for (name, overhead) in amounts(pod.at("/spec/overhead")) {
        if let Some(limit) = total.get_mut(name).filter(|limit| !limit.is_zero()) {
            *limit += overhead;
        }
    }
    total
}

/// A pod's own `requests` or `limits` where it has them, and otherwise its containers'.
pub(crate) fn without_overhead<'v>(spec: &'v Value, side: &str) -> Resources<'v> {
    let mut total = peak(spec, side);
    total.extend(amounts(&spec["resources"][side]));
    total
}

/// The containers' `requests` or `limits` at their highest. Each init container runs beside the
/// sidecars before it; in the end all sidecars run beside the ordinary containers.
pub(crate) fn peak<'v>(spec: &'v Value, side: &str) -> Resources<'v> {
    let (mut running, mut during_init) = (Resources::new(), Resources::new());
    for container in spec.items("/initContainers") {
        let list = &container["resources"][side];
        for (name, amount) in amounts(list) {
            let beside = running.get(name).map_or(amount, |&sidecars| amount + sidecars);
            raise(&mut during_init, name, beside);
        }
        if is_sidecar(container) {
            add(&mut running, list);
        }
    }
    for container in spec.items("/containers") {
        add(&mut running, &container["resources"][side]);
    }
    during_init.into_iter().for_each(|(name, amount)| raise(&mut running, name, amount));
    running
}

fn add<'v>(total: &mut Resources<'v>, list: &'v Value) {
    for (name, amount) in amounts(list) {
        total.entry(name).and_modify(|sum| *sum += amount).or_insert(amount);
    }
}

fn raise<'v>(highest: &mut Resources<'v>, name: &'v str, amount: Quantity) {
    highest.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
}

/// The pod's quality-of-service class: `Guaranteed`, `Burstable` or `BestEffort`.
pub fn qos_class(pod: &Value) -> &'static str {
    let spec = &pod["spec"];
    let holders: &[&[Value]] = if spec.has("/resources") {
        &[std::slice::from_ref(spec)]
    } else {
        &[spec.items("/containers"), spec.items("/initContainers")]
    };
    let (mut asks, mut guaranteed) = (false, true);
    for resources in holders.iter().copied().flatten().map(|holder| &holder["resources"]) {
        for name in ["cpu", "memory"] {
            let [request, limit] = ["requests", "limits"].map(|side| {
                Quantity::from_value(&resources[side][name]).ok().filter(|q| *q > Quantity::ZERO)
            });
            asks |= request.is_some() || limit.is_some();
            guaranteed &= limit.is_some() && request == limit;
        }
    }
    match (asks, guaranteed) {
        (false, _) => "BestEffort",
        (true, true) => "Guaranteed",
        (true, false) => "Burstable",
    }
}
