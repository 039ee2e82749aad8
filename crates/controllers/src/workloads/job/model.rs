//! What the controller keeps of Jobs and their pods.

use jiff::Timestamp;
use objects::children::job::{Attempt, FINALIZER};
use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policy::{Ending, FailurePolicy, SuccessPolicy};
use super::verdict::{COMPLETE, FAILED, FAILING, SUCCEEDING};
use crate::control::{Outline, Resource};
use crate::workloads::blueprint::Blueprint;
use crate::workloads::condition::Conditions;
use crate::workloads::family::{Child, Owner, Tie};
use crate::workloads::pod;

pub(super) type Job = Owner<JobState>;
pub(super) type Pod = Child<PodState>;

#[derive(PartialEq)]
pub(super) struct JobState {
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) version: String,
    pub(super) is_managed_elsewhere: bool,
    pub(super) is_indexed: bool,
    pub(super) restarts_in_place: bool,
    /// Whether a pod that is being deleted keeps its place until it has ended.
    pub(super) awaits_endings: bool,
    /// A finished Job needs none.
    pub(super) blueprint: Option<Blueprint>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) parallelism: i64,
    pub(super) completions: Option<i64>,
    pub(super) suspend: bool,
    pub(super) active_deadline_seconds: Option<i64>,
    pub(super) backoff_limit: i64,
    pub(super) backoff_limit_per_index: Option<u32>,
    pub(super) max_failed_indexes: Option<i64>,
    pub(super) pod_failure_policy: FailurePolicy,
    pub(super) success_policy: SuccessPolicy,
}

#[derive(Clone, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) active: i64,
    pub(super) ready: Option<i64>,
    pub(super) terminating: Option<i64>,
    pub(super) succeeded: i64,
    pub(super) failed: i64,
    pub(super) uncounted_terminated_pods: Uncounted,
    pub(super) completed_indexes: String,
    pub(super) failed_indexes: Option<String>,
    pub(super) start_time: Option<Timestamp>,
    pub(super) completion_time: Option<Timestamp>,
    pub(super) conditions: Conditions,
}

/// The uids of pods that have ended, and are not in the counters because they are still held.
#[derive(Clone, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub(super) struct Uncounted {
    pub(super) succeeded: Vec<String>,
    pub(super) failed: Vec<String>,
}

impl Status {
    pub(super) fn successes(&self) -> i64 {
        self.succeeded + pod::count(&self.uncounted_terminated_pods.succeeded, |_| true)
    }

    pub(super) fn failures(&self) -> i64 {
        self.failed + pod::count(&self.uncounted_terminated_pods.failed, |_| true)
    }

    /// Whether the outcome is known. Pods may still be shutting down.
    pub(super) fn is_decided(&self) -> bool {
        [SUCCEEDING, FAILING].iter().any(|kind| self.conditions.holding(kind).is_some())
    }

    pub(super) fn is_finished(&self) -> bool {
        [COMPLETE, FAILED].iter().any(|kind| self.conditions.holding(kind).is_some())
    }
}

pub(super) fn job(job: &Value) -> Option<Job> {
    let status = Status::deserialize(&job["status"]).ok()?;
    let state = JobState {
        spec: Spec::deserialize(&job["spec"]).ok()?,
        version: job.resource_version().into(),
        is_managed_elsewhere: !matches!(
            job.text("/spec/managedBy"),
            "" | "kubernetes.io/job-controller"
        ),
        is_indexed: job.text("/spec/completionMode") == "Indexed",
        restarts_in_place: job.text("/spec/template/spec/restartPolicy") == "OnFailure",
        awaits_endings: job.text("/spec/podReplacementPolicy") == "Failed",
        blueprint: (!status.is_finished()).then(|| Blueprint::of_owner(Resource::JOBS, job)),
        status,
    };
    Owner::read(Resource::JOBS, job, state)
}

#[derive(PartialEq)]
pub(super) struct PodState {
    pub(super) common: pod::PodState,
    /// Whether it has the finalizer.
    pub(super) is_held: bool,
    pub(super) attempt: Option<Attempt>,
    pub(super) ending: Option<Ending>,
}

impl Pod {
    /// A pod that is deleted before it has a node will never run.
    pub(super) fn has_ended(&self) -> bool {
        self.common.is_finished() || self.is_terminating && !self.common.is_bound
    }
}

pub(super) fn pod_outline() -> Outline {
    let outline = pod::PodState::outline().and(&[
        "/metadata/deletionGracePeriodSeconds",
        "/metadata/finalizers",
        "/status/conditions",
        "/status/containerStatuses",
        "/status/initContainerStatuses",
    ]);
    outline.only_if(concerns_jobs)
}

fn is_held(pod: &Value) -> bool {
    pod.finalizers().any(|finalizer| finalizer == FINALIZER)
}

fn concerns_jobs(pod: &Value) -> bool {
    is_held(pod) || Tie::read(Resource::JOBS, pod) != Tie::OtherKind
}

pub(super) fn pod(pod: &Value) -> Option<Pod> {
    if !concerns_jobs(pod) {
        return None;
    }
    let common = pod::PodState::read(pod);
    let ending = (common.is_finished() || pod.is_terminating()).then(|| Ending::read(pod));
    Some(Child::read(
        Resource::JOBS,
        pod,
        PodState { common, is_held: is_held(pod), attempt: Attempt::of(pod), ending },
    ))
}
