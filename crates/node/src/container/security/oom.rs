//! Which containers the kernel kills first when the node runs out of memory.

use k8s_openapi::api::core::v1::Container;

use crate::container::resources;
use crate::pod::{Facts, Role};

const LAST: i32 = -997;
const FIRST: i32 = 1000;

/// By the pod's class of service. In between, a container is the safer the more it has requested.
pub(super) fn score(Facts { pod, machine, .. }: &Facts, container: &Container) -> i32 {
    if pod.spec.priority_class_name.as_deref() == Some("system-node-critical") {
        return LAST;
    }
    let requested = |container| resources::request(container, "memory").ok().flatten().unwrap_or(0);
    match objects::pod::qos_class(&pod.as_value()) {
        "Guaranteed" => LAST,
        "BestEffort" => FIRST,
        _ => {
            let mut millis = requested(container);
            // A sidecar must not go before all the containers that it serves.
            if pod
                .containers()
                .any(|(role, each)| role == Role::Sidecar && each.name == container.name)
            {
                millis = millis.max(pod.spec.containers.iter().map(requested).min().unwrap_or(0));
            }
            let thousandths = (millis / machine.capacity.memory.max(1)).min(1000) as i32;
            // With all its memory in use, a guaranteed container scores 3.
            (FIRST - thousandths).clamp(FIRST + LAST, FIRST - 1)
        }
    }
}
