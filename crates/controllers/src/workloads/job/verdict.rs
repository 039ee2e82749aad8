//! Whether a Job is decided, finished or suspended, as its conditions say.

use super::Run;
use super::indexes::Indexes;
use super::model::{Status, Uncounted};
use super::policy::Consequence;
use crate::control::Event;
use crate::workloads::condition::Condition;
use crate::workloads::seconds::{after, in_seconds};

/// These two announce the outcome, and the next two follow once every pod has ended.
pub(super) const SUCCEEDING: &str = "SuccessCriteriaMet";
pub(super) const FAILING: &str = "FailureTarget";
pub(super) const COMPLETE: &str = "Complete";
pub(super) const FAILED: &str = "Failed";
const SUSPENDED: &str = "Suspended";

impl Run<'_> {
    /// Brings the conditions up to date with the counts. The Event tells of the change.
    pub(super) fn judge(
        &self,
        status: &mut Status,
        completed: &Indexes,
        failed: &Indexes,
    ) -> Option<Event> {
        if !status.is_decided() {
            let Some(outcome) = self.outcome(status, completed, failed) else {
                return self.note_suspension(status);
            };
            status.conditions.set(outcome);
        }
        let is_quiet = status.active == 0
            && status.terminating == Some(0)
            && status.uncounted_terminated_pods == Uncounted::default()
            && self.pods.iter().all(|pod| !pod.is_held);
        if !is_quiet {
            return None;
        }
        let (subject, now) = (&self.job.subject, in_seconds(self.now));
        let start = *status.start_time.get_or_insert(now);
        if let Some(failing) = status.conditions.holding(FAILING).cloned() {
            status.conditions.set(self.condition(
                FAILED,
                "True",
                &failing.reason,
                &failing.message,
            ));
            return Some(subject.warning(&failing.reason, failing.message));
        }
        let met = status.conditions.holding(SUCCEEDING)?.clone();
        status.conditions.set(self.condition(COMPLETE, "True", &met.reason, &met.message));
        status.completion_time = Some(now.max(start));
        Some(subject.normal("Completed", "Job completed"))
    }

    fn outcome(&self, status: &Status, completed: &Indexes, failed: &Indexes) -> Option<Condition> {
        let spec = &self.job.spec;
        let fails = |reason, message: &str| Some(self.condition(FAILING, "True", reason, message));
        let succeeds = |reason, message| Some(self.condition(SUCCEEDING, "True", reason, message));
        let mut failures = self.pods.iter().filter(|pod| self.has_failed(pod) && pod.is_held);
        let restarts: i64 = self.active().iter().map(|pod| pod.common.restarts).sum();
        let deadline =
            status.start_time.zip(spec.active_deadline_seconds).filter(|_| !spec.suspend);
        let was_suspended = status.conditions.holding(SUSPENDED).is_some();
        let completions = spec.completions.unwrap_or(1);

        if let Some(pod) = failures.find(|pod| self.consequence(pod) == Consequence::FailJob) {
            fails(
                "PodFailurePolicy",
                &format!("Pod {} failed as a FailJob rule describes", pod.key),
            )
        } else if status.failures() > spec.backoff_limit
            || self.job.restarts_in_place && restarts >= spec.backoff_limit.max(1)
        {
            fails("BackoffLimitExceeded", "Pods have failed more often than backoffLimit allows")
        } else if !was_suspended && deadline.is_some_and(|(start, it)| after(start, it) <= self.now)
        {
            fails("DeadlineExceeded", "The Job has run for longer than activeDeadlineSeconds")
        } else if spec.max_failed_indexes.is_some_and(|most| failed.len() > most) {
            fails(
                "MaxFailedIndexesExceeded",
                "More indexes have failed than maxFailedIndexes allows",
            )
        } else if failed.len() > 0 && failed.len() + completed.len() >= completions {
            fails("FailedIndexes", "Every index has ended, and some have failed")
        } else if spec.success_policy.is_met(completed, completions) {
            succeeds("SuccessPolicy", "A rule of the success policy is met")
        } else if status.successes() >= completions && status.active == 0 {
            succeeds("CompletionsReached", "Enough pods have succeeded")
        } else {
            None
        }
    }

    /// The deadline starts anew when a Job is resumed.
    fn note_suspension(&self, status: &mut Status) -> Option<Event> {
        let subject = &self.job.subject;
        match (status.conditions.holding(SUSPENDED).is_some(), self.job.spec.suspend) {
            (false, true) => {
                status.conditions.set(self.condition(
                    SUSPENDED,
                    "True",
                    "JobSuspended",
                    "Job suspended",
                ));
                Some(subject.normal("Suspended", "Job suspended"))
            }
            (true, false) => {
                status.conditions.set(self.condition(
                    SUSPENDED,
                    "False",
                    "JobResumed",
                    "Job resumed",
                ));
                status.start_time = Some(in_seconds(self.now));
                Some(subject.normal("Resumed", "Job resumed"))
            }
            _ => None,
        }
    }

    fn condition(&self, kind: &str, status: &str, reason: &str, message: &str) -> Condition {
        let last_probe_time = Some(in_seconds(self.now));
        Condition { last_probe_time, ..Condition::new(kind, status, reason, message, self.now) }
    }
}
