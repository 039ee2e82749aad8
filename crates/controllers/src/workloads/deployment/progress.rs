//! A Deployment's status: its counts, and whether it is available and getting anywhere.

use serde_json::json;

use super::Rollout;
use super::model::{Set, Status};
use super::revisions::REVISION;
use crate::control::{Change, Patch, Plan, Subject, Write};
use crate::workloads::condition::Condition;
use crate::workloads::replicas::FAILURE;
use crate::workloads::seconds::{after, in_seconds};

const PROGRESSING: &str = "Progressing";
const PAUSED: &str = "DeploymentPaused";
const DONE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const NO_DEADLINE: i64 = i32::MAX as i64;

/// What the plan does about the new ReplicaSet.
pub(super) enum Step<'a> {
    Steady,
    /// Renumbers an earlier set.
    Found,
    Created(String),
    /// Tries again to create it, having met this error.
    Refused(&'a str),
    /// Finds its name taken.
    Collided,
}

impl Rollout<'_> {
    /// Adds the write of the status to the plan, and says whether the rollout is complete.
    pub(super) fn report(&self, step: &Step, plan: &mut Plan) -> bool {
        let deployment = self.deployment;
        let mut status = self.counts();
        if matches!(step, Step::Collided) {
            status.collision_count = Some(status.collision_count.unwrap_or(0) + 1);
        }
        let is_complete = self.new.is_some()
            && [status.replicas, status.updated_replicas, status.available_replicas]
                == [deployment.spec.replicas; 3];
        self.judge_availability(&mut status);
        self.judge_progress(&mut status, step, is_complete, plan);

        let Subject { resource, key, uid } = &deployment.subject;
        let mut patch = json!({"metadata": {"uid": uid}, "status": status});
        let has_set = self.new.is_some() || matches!(step, Step::Created(_));
        let revision = self.revision().to_string();
        let is_renumbered = has_set && deployment.annotations.get(REVISION) != Some(&revision);
        if is_renumbered {
            patch["metadata"]["annotations"][REVISION] = revision.into();
        }
        let write = (is_renumbered || status != deployment.status)
            .then(|| Write::new(*resource, key, Change::Status(Patch::Merge(patch))));
        if let Step::Refused(error) = step {
            plan.note(deployment.subject.warning("ReplicaSetCreateError", *error));
            plan.regardless(write);
        } else {
            plan.then(write);
        }
        is_complete
    }

    fn counts(&self) -> Status {
        let sum = |of: fn(&Set) -> i64| self.sets().map(of).sum::<i64>();
        let available = sum(|set| set.status.available_replicas);
        Status {
            observed_generation: self.deployment.generation,
            replicas: sum(|set| set.status.replicas),
            updated_replicas: self.new.map_or(0, |new| new.status.replicas),
            ready_replicas: sum(|set| set.status.ready_replicas),
            available_replicas: available,
            unavailable_replicas: (sum(|set| set.replicas) - available).max(0),
            collision_count: self.deployment.status.collision_count,
            conditions: self.deployment.status.conditions.clone(),
        }
    }

    fn judge_availability(&self, status: &mut Status) {
        let (holds, reason, message) = if status.available_replicas >= self.deployment.spec.floor()
        {
            ("True", "MinimumReplicasAvailable", "Enough pods are available")
        } else {
            ("False", "MinimumReplicasUnavailable", "Too few pods are available")
        };
        status.conditions.set(self.condition("Available", holds, reason, message));
        match self.sets().filter_map(|set| set.status.conditions.holding(FAILURE)).last() {
            Some(it) => {
                status.conditions.set(self.condition(FAILURE, "True", &it.reason, &it.message))
            }
            None => status.conditions.remove(FAILURE),
        }
    }

    fn judge_progress(&self, status: &mut Status, step: &Step, is_complete: bool, plan: &mut Plan) {
        let (spec, before) = (&self.deployment.spec, &self.deployment.status);
        if spec.progress_deadline_seconds == NO_DEADLINE {
            return status.conditions.remove(PROGRESSING);
        }
        let last = before.conditions.get(PROGRESSING);
        let reason = last.map_or("", |last| &last.reason);
        let deadline = |condition: Option<&Condition>| {
            let running = condition.filter(|it| ![PAUSED, DONE, TIMED_OUT].contains(&&*it.reason));
            Some(after(running?.last_update_time?, spec.progress_deadline_seconds + 1))
        };
        let old_pods = |status: &Status| status.replicas - status.updated_replicas;
        let has_advanced = status.updated_replicas > before.updated_replicas
            || old_pods(status) < old_pods(before)
            || status.ready_replicas > before.ready_replicas
            || status.available_replicas > before.available_replicas;
        let set = match (step, self.new) {
            (Step::Created(name), _) => format!("ReplicaSet {name:?}"),
            (_, Some(new)) => format!("ReplicaSet {:?}", new.key.name),
            (_, None) => "The rollout".into(),
        };
        let verdict = match step {
            _ if spec.paused && [PAUSED, TIMED_OUT].contains(&reason) => None,
            _ if spec.paused => Some(("Unknown", PAUSED, "The rollout is paused".into())),
            Step::Created(_) => {
                Some(("True", "NewReplicaSetCreated", format!("{set} was created")))
            }
            Step::Refused(_) if reason == "ReplicaSetCreateError" => None,
            Step::Refused(error) => Some(("False", "ReplicaSetCreateError", (*error).into())),
            Step::Found => Some(("True", "FoundNewReplicaSet", format!("{set} has the template"))),
            // A finished rollout stays so while it is scaled, or loses pods.
            _ if reason == DONE && old_pods(status) == 0 => None,
            _ if is_complete => Some(("True", DONE, format!("{set} has rolled out"))),
            _ if reason == PAUSED => {
                Some(("Unknown", "DeploymentResumed", "The rollout was resumed".into()))
            }
            _ if has_advanced || reason.is_empty() || reason == DONE => {
                Some(("True", "ReplicaSetUpdated", format!("{set} is making progress")))
            }
            _ if deadline(last).is_some_and(|deadline| deadline <= self.now) => {
                Some(("False", TIMED_OUT, format!("{set} has made no progress in time")))
            }
            _ => None,
        };
        if let Some((holds, reason, message)) = verdict {
            status.conditions.renew(self.condition(PROGRESSING, holds, reason, &message));
        }
        if let Some(deadline) = deadline(status.conditions.get(PROGRESSING)) {
            plan.wake_at(deadline);
        }
    }

    fn condition(&self, kind: &str, status: &str, reason: &str, message: &str) -> Condition {
        let last_update_time = Some(in_seconds(self.now));
        Condition { last_update_time, ..Condition::new(kind, status, reason, message, self.now) }
    }
}
