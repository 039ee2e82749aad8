//! Which of a StatefulSet's pods come and go next.

use std::collections::BTreeMap;

use super::is_from;
use super::model::StatefulSet;
use crate::workloads::BURST;
use crate::workloads::pod::{Availability, Pod};

#[derive(Default)]
pub(super) struct Moves<'a> {
    pub(super) create: Vec<i64>,
    pub(super) delete: Vec<&'a Pod>,
}

/// Fills in from the lowest ordinal, then removes and then updates from the highest. Unless the
/// set is parallel, each move waits until the pods before it are healthy.
pub(super) fn next<'a>(
    set: &StatefulSet,
    pods: &BTreeMap<i64, &'a Pod>,
    update: &str,
    available: Availability,
) -> Moves<'a> {
    let mut moves = Moves::default();
    let is_healthy = |pod: &Pod| !pod.is_terminating && !pod.is_finished() && available.of(pod);

    for ordinal in set.ordinals.clone() {
        match pods.get(&ordinal) {
            Some(pod) if is_healthy(pod) => continue,
            Some(pod) if pod.is_finished() && !pod.is_terminating => moves.delete.push(pod),
            Some(_) => {}
            None => moves.create.push(ordinal),
        }
        if !set.is_parallel || moves.create.len() == BURST {
            return moves;
        }
    }

    let surplus = pods.iter().rev().filter(|(ordinal, _)| !set.ordinals.contains(ordinal));
    for (_, pod) in surplus {
        if !pod.is_terminating {
            moves.delete.push(pod);
        }
        if !set.is_parallel {
            return moves;
        }
    }

    if set.spec.update_strategy.rolling().is_none() {
        return moves;
    }
    for ordinal in set.ordinals.clone().rev().take_while(|ordinal| !set.holds_back(*ordinal)) {
        let Some(pod) = pods.get(&ordinal) else { break };
        let is_outdated = !is_from(pod, update);
        if is_outdated && !pod.is_terminating && !pod.is_finished() {
            moves.delete.push(pod);
        }
        if is_outdated || !is_healthy(pod) {
            break;
        }
    }
    moves
}
