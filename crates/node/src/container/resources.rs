//! A container's requests and limits, as numbers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use objects::placement::Demand;
use runtime::Resources;

use crate::pod::Pod;

/// What the runtime enforces.
pub fn of(container: &Container) -> Result<Resources, String> {
    Ok(Resources {
        memory_limit_bytes: limit(container, "memory")?.map(|millis| millis.div_ceil(1000)),
        cpu_limit_millis: limit(container, "cpu")?,
        // With no request a container gets the least share, not the kernel's default one.
        cpu_request_millis: Some(request(container, "cpu")?.unwrap_or(0)),
        pids_limit: None,
    })
}

/// What the runtime enforces on a pod as a whole. Its volumes in memory count towards it.
pub fn of_pod(pod: &Pod, most_processes: u64) -> Resources {
    let whole = |resource| {
        let limits = |(_, container)| limit(container, resource).is_ok_and(|it| it.is_some());
        pod_limit(pod, resource).filter(|_| pod.containers().all(limits))
    };
    let request = Demand::read(&pod.as_value()).request("cpu");
    Resources {
        memory_limit_bytes: whole("memory").map(|millis| millis.div_ceil(1000)),
        cpu_limit_millis: whole("cpu"),
        cpu_request_millis: request.millis().try_into().ok(),
        pids_limit: Some(most_processes).filter(|most| *most > 0),
    }
}

/// The most that the limits of a pod's containers come to at one time, in thousandths.
pub(crate) fn pod_limit(pod: &Pod, resource: &str) -> Option<u64> {
    let sum = objects::pod::limits(&pod.as_value()).get(resource)?.millis();
    u64::try_from(sum).ok().filter(|millis| *millis > 0)
}

/// A number of bytes, for people.
pub(crate) fn size(bytes: u64) -> String {
    let rounded = i64::try_from(bytes.div_ceil(1024).saturating_mul(1024)).unwrap_or(i64::MAX);
    objects::quantity::Quantity::from_bytes(rounded).to_string()
}

/// A limit in thousandths. Zero is no limit.
pub(crate) fn limit(container: &Container, resource: &str) -> Result<Option<u64>, String> {
    let limits = container.resources.as_ref().and_then(|resources| resources.limits.as_ref());
    Ok(amount(limits, resource)?.filter(|&millis| millis > 0))
}

/// A request in thousandths.
pub(super) fn request(container: &Container, resource: &str) -> Result<Option<u64>, String> {
    amount(container.resources.as_ref().and_then(|resources| resources.requests.as_ref()), resource)
}

fn amount(list: Option<&BTreeMap<String, Quantity>>, name: &str) -> Result<Option<u64>, String> {
    list.and_then(|list| list.get(name)).map(millis).transpose()
}

/// A quantity in thousandths. One too large to count is as good as endless.
pub(super) fn millis(Quantity(text): &Quantity) -> Result<u64, String> {
    match text.parse::<objects::quantity::Quantity>().map(|quantity| quantity.millis()) {
        Ok(millis) if millis >= 0 => Ok(u64::try_from(millis).unwrap_or(u64::MAX)),
        _ => Err(format!("{text:?} is not an amount")),
    }
}

/// A quantity rounded up to whole units.
pub(crate) fn whole(quantity: &Quantity) -> Result<u64, String> {
    Ok(millis(quantity)?.div_ceil(1000))
}
