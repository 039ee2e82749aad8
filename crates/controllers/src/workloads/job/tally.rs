//! Counts each pod that ends exactly once, whenever the controller stops or the pod is deleted.
//!
//! A finalizer holds the pod. Its uid goes into the status, then the finalizer is removed, and then
//! the uid becomes one more in a counter. An index needs no such care: adding it twice is harmless.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use objects::children::job::Attempt;

use super::Run;
use super::indexes::Indexes;
use super::model::{Pod, Status};
use super::policy::Consequence;
use crate::workloads::pod::{Phase, count};

pub(super) struct Tally<'a> {
    pub(super) status: Status,
    /// The pods to let go once the status is stored.
    pub(super) counted: Vec<&'a Pod>,
    pub(super) completed: Indexes,
    pub(super) failed: Indexes,
    pub(super) retries: Retries,
}

/// Where failures are limited by index: each index's next attempt, and when its last one ended.
pub(super) type Retries = BTreeMap<i64, (Attempt, Timestamp)>;

impl<'a> Run<'a> {
    pub(super) fn has_failed(&self, pod: &Pod) -> bool {
        let is_given_up = pod.is_terminating && (!self.job.awaits_endings || pod.has_ended());
        pod.common.phase == Phase::Failed || is_given_up && pod.common.phase != Phase::Succeeded
    }

    /// The failed pods, but for those that were dismissed, as when the Job was suspended.
    pub(super) fn own_failures(&self) -> impl Iterator<Item = &&'a Pod> {
        self.pods.iter().filter(|pod| self.has_failed(pod) && (pod.is_held || !pod.is_terminating))
    }

    pub(super) fn consequence(&self, pod: &Pod) -> Consequence {
        self.job.spec.pod_failure_policy.consequence(pod.ending.as_ref())
    }

    /// The pod's index, if the Job has such a one.
    pub(super) fn index(&self, pod: &Pod) -> Option<i64> {
        let index = pod.attempt.map(|attempt| i64::from(attempt.index));
        index.filter(|index| self.job.is_indexed && Some(*index) < self.job.spec.completions)
    }

    pub(super) fn tally(&self) -> Tally<'a> {
        let (job, mut status) = (self.job, self.job.status.clone());
        let held = Vec::from_iter(self.pods.iter().copied().filter(|pod| pod.is_held));
        let (completed, failed) = self.indexes(&held);
        if job.is_indexed {
            status.succeeded = completed.len();
            status.completed_indexes = completed.to_string();
            status.failed_indexes = job.spec.backoff_limit_per_index.map(|_| failed.to_string());
        }

        let held_uids = HashSet::<&str>::from_iter(held.iter().map(|pod| &*pod.uid));
        let uncounted = &mut status.uncounted_terminated_pods;
        for (uids, counter) in [
            (&mut uncounted.succeeded, &mut status.succeeded),
            (&mut uncounted.failed, &mut status.failed),
        ] {
            *counter += count(uids, |uid| !held_uids.contains(&**uid));
            uids.retain(|uid| held_uids.contains(&**uid));
        }

        let retries = self.retries();
        // Until its successor is there, a failed pod is the only record of its index's failures.
        let is_still_needed = |pod: &Pod| {
            let open =
                self.index(pod).filter(|it| !completed.contains(*it) && !failed.contains(*it));
            let next = open.and_then(|index| retries.get(&index)).map(|(attempt, _)| *attempt);
            let is_replaced = || self.pods.iter().any(|other| other.attempt == next);
            next.is_some() && !job.status.is_decided() && !is_replaced()
        };
        let mut counted = Vec::new();
        for pod in held {
            let is_listed = [&uncounted.succeeded, &uncounted.failed]
                .iter()
                .any(|it| it.iter().any(|uid| pod.uid == *uid));
            let list = if pod.common.phase == Phase::Succeeded {
                (!job.is_indexed).then_some(&mut uncounted.succeeded)
            } else if self.has_failed(pod) && (is_listed || !is_still_needed(pod)) {
                (self.consequence(pod) != Consequence::Ignore).then_some(&mut uncounted.failed)
            } else {
                continue;
            };
            list.into_iter().filter(|_| !is_listed).for_each(|list| list.push(pod.uid.to_string()));
            counted.push(pod);
        }
        Tally { status, counted, completed, failed, retries }
    }

    /// The indexes that have succeeded, and those that have failed for good.
    fn indexes(&self, held: &[&Pod]) -> (Indexes, Indexes) {
        let (spec, status) = (&self.job.spec, &self.job.status);
        let stored = |text| Indexes::parse(text, spec.completions.unwrap_or(0));
        let failed = stored(status.failed_indexes.as_deref().unwrap_or_default());

        let successes = held.iter().filter(|pod| pod.common.phase == Phase::Succeeded);
        let successes =
            successes.filter_map(|pod| self.index(pod)).filter(|it| !failed.contains(*it));
        let completed = stored(&status.completed_indexes).union(&successes.collect());

        let is_last_try = |pod: &Pod, limit| match self.consequence(pod) {
            Consequence::Ignore => false,
            Consequence::FailIndex => true,
            _ => pod.attempt.is_some_and(|attempt| attempt.failures >= limit),
        };
        let is_lost = |pod: &&&Pod| {
            self.has_failed(pod)
                && spec.backoff_limit_per_index.is_some_and(|it| is_last_try(pod, it))
        };
        let losses = held.iter().filter(is_lost).filter_map(|pod| self.index(pod));
        let failed = failed.union(&losses.filter(|index| !completed.contains(*index)).collect());
        (completed, failed)
    }

    fn retries(&self) -> Retries {
        let mut retries = Retries::new();
        if self.job.spec.backoff_limit_per_index.is_none() {
            return retries;
        }
        for pod in self.own_failures() {
            let (Some(mut next), Some(ending)) = (pod.attempt, &pod.ending) else { continue };
            let is_ignored = self.consequence(pod) == Consequence::Ignore;
            let counter = if is_ignored { &mut next.ignored_failures } else { &mut next.failures };
            *counter = counter.saturating_add(1);
            let latest = retries.entry(next.index.into()).or_insert((next, ending.time));
            if (next.failures, next.ignored_failures)
                > (latest.0.failures, latest.0.ignored_failures)
            {
                *latest = (next, ending.time);
            }
        }
        retries
    }
}
