//! Which pods of a Job to start, and which to stop.

use std::collections::HashSet;

use jiff::Timestamp;
use objects::children::job::{self, Attempt};
use serde_json::json;

use super::indexes::Indexes;
use super::model::{Pod, Status};
use super::tally::Retries;
use super::{Run, let_go};
use crate::control::{Plan, Resource, Write};
use crate::workloads::BURST;
use crate::workloads::pod::{self, Phase};
use crate::workloads::seconds::after;

const FIRST_DELAY: i64 = 10;
const LONGEST_DELAY: i64 = 600;

/// When to try again after so many failures in a row, the last at `time`.
fn retry_time(failures: u32, time: Timestamp) -> Timestamp {
    after(time, LONGEST_DELAY.min(FIRST_DELAY << failures.saturating_sub(1).min(16)))
}

impl Run<'_> {
    /// Deletes pods. One that is `excused` is let go first, so that it does not count as failed.
    pub(super) fn dismiss(&self, pods: &[&Pod], excused: bool, plan: &mut Plan) {
        let pods = || pods.iter().take(BURST);
        plan.then(pods().filter(|pod| excused && pod.is_held).map(|pod| let_go(pod)));
        plan.then(pods().map(|pod| pod.delete(Resource::PODS).on_behalf_of(&self.job.subject)));
    }

    /// `settled` are the indexes that need no more pods.
    pub(super) fn staff(
        &self,
        status: &Status,
        settled: &Indexes,
        retries: &Retries,
        plan: &mut Plan,
    ) {
        let (job, mut active) = (self.job, self.active());
        let wanted = match job.spec.completions {
            Some(completions) => completions - status.successes(),
            // In a work queue, one success means that the queue is empty.
            None if status.successes() > 0 => status.active,
            None => job.spec.parallelism,
        };
        let wanted = usize::try_from(wanted.min(job.spec.parallelism)).unwrap_or(0);

        pod::sort_for_deletion(&mut active, |pod| &pod.common);
        let mut taken = HashSet::new();
        let mut has_work =
            |pod: &Pod| !job.is_indexed || self.index(pod).is_some_and(|it| taken.insert(it));
        let (mut kept, mut surplus): (Vec<&Pod>, Vec<&Pod>) =
            active.iter().rev().partition(|pod| has_work(pod));
        surplus.extend(kept.drain(wanted.min(kept.len())..));
        if !surplus.is_empty() {
            return self.dismiss(&surplus, true, plan);
        }

        // An adopted pod comes without the finalizer, and would end uncounted.
        let hold = |pod: &&Pod| {
            pod.patch(Resource::PODS, json!({"metadata": {"finalizers": [job::FINALIZER]}}))
        };
        plan.then(kept.iter().filter(|pod| !pod.is_held).map(hold));

        let leaving = self.pods.iter().filter(|pod| pod.is_terminating && !pod.has_ended());
        kept.extend(leaving.filter(|_| job.awaits_endings));
        taken.extend(kept.iter().filter_map(|pod| self.index(pod)));
        let vacancies = wanted.saturating_sub(kept.len()).min(BURST);
        let mut is_due = |time: Timestamp| {
            if self.now < time {
                plan.wake_at(time);
            }
            time <= self.now
        };
        if vacancies == 0 || self.next_try().is_some_and(|time| !is_due(time)) {
            return;
        }
        let attempts: Vec<Option<Attempt>> = if job.is_indexed {
            let open = settled.missing(job.spec.completions.unwrap_or(0));
            let attempt = |index: i64| match retries.get(&index) {
                None => Some(Attempt { index: index.try_into().ok()?, ..Attempt::default() }),
                Some(&(next, time)) => {
                    let failures = next.failures.saturating_add(next.ignored_failures);
                    is_due(retry_time(failures, time)).then_some(next)
                }
            };
            let open = open.filter(|index| !taken.contains(index));
            open.filter_map(attempt).take(vacancies).map(Some).collect()
        } else {
            vec![None; vacancies]
        };
        let Some(document) = job.blueprint.as_ref().map(|it| it.open()) else { return };
        plan.slow_start(attempts.into_iter().map(|attempt| {
            Write::create(Resource::PODS, job::pod(&document, attempt)).on_behalf_of(&job.subject)
        }));
    }

    /// The delay doubles with each failure since the last success, unless each index has its own.
    fn next_try(&self) -> Option<Timestamp> {
        let ended = |pod: &&Pod| pod.ending.as_ref().map(|ending| ending.time);
        let successes = self.pods.iter().filter(|pod| pod.common.phase == Phase::Succeeded);
        let last_success = successes.filter_map(ended).max();
        let failures = self.own_failures().filter_map(ended).filter(|it| Some(*it) > last_success);
        let failures = Vec::from_iter(failures);
        let last =
            failures.iter().max().filter(|_| self.job.spec.backoff_limit_per_index.is_none())?;
        Some(retry_time(failures.len().try_into().unwrap_or(u32::MAX), *last))
    }
}
