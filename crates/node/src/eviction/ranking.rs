//! Which pod goes first when the node is short of something. No I/O.

use std::cmp::Reverse;

use objects::placement::Demand;

use super::Signal;
use crate::pod::Pod;

/// The lowest goes first: pods that use more than they requested, then those of low priority, then
/// those that are furthest above their request. Nobody requests inodes or process ids.
pub fn rank(pod: &Pod, signal: Signal, usage: u64) -> impl Ord + use<> {
    let request = Demand::read(&pod.as_value()).request(signal.resource());
    let excess = i128::from(usage) - i128::from(request.ceil());
    (excess <= 0, pod.spec.priority.unwrap_or(0), Reverse(excess))
}
