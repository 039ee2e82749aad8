//! What the controller keeps of CronJobs and their Jobs.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use objects::children;
use objects::meta::Meta;
use objects::schedule::{self, Schedule};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::JOBS;
use crate::control::Resource;
use crate::workloads::blueprint::Blueprint;
use crate::workloads::family::{Child, Owner};

pub(super) type CronJob = Owner<CronState>;
pub(super) type Job = Child<JobState>;

#[derive(PartialEq)]
pub(super) struct CronState {
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) created: Timestamp,
    pub(super) schedule: Schedule,
    pub(super) zone: TimeZone,
    pub(super) blueprint: Blueprint,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) suspend: bool,
    pub(super) concurrency_policy: Concurrency,
    pub(super) starting_deadline_seconds: Option<i64>,
    pub(super) successful_jobs_history_limit: usize,
    pub(super) failed_jobs_history_limit: usize,
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) active: Vec<Reference>,
    pub(super) last_schedule_time: Option<Timestamp>,
    pub(super) last_successful_time: Option<Timestamp>,
}

#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    api_version: String,
    kind: String,
    namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
}

impl Reference {
    pub(super) fn to(job: &Job) -> Self {
        Self {
            api_version: JOBS.api_version(),
            kind: JOBS.kind.into(),
            namespace: job.key.namespace.to_string(),
            name: job.key.name.to_string(),
            uid: job.uid.to_string(),
        }
    }
}

pub(super) fn cron_job(cron: &Value) -> Option<CronJob> {
    let zone = cron.at("/spec/timeZone").as_str();
    let state = CronState {
        spec: Spec::deserialize(&cron["spec"]).ok()?,
        status: Status::deserialize(&cron["status"]).unwrap_or_default(),
        created: cron.time("/metadata/creationTimestamp")?,
        schedule: Schedule::parse(cron.text("/spec/schedule")).ok()?,
        zone: zone.map_or(Ok(TimeZone::UTC), schedule::time_zone).ok()?,
        blueprint: Blueprint::of_owner(Resource::CRON_JOBS, cron),
    };
    Owner::read(Resource::CRON_JOBS, cron, state)
}

#[derive(PartialEq)]
pub(super) struct JobState {
    pub(super) scheduled: Option<Timestamp>,
    pub(super) outcome: Option<Outcome>,
    pub(super) completed: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Complete,
    Failed,
}

pub(super) fn job(job: &Value) -> Option<Job> {
    let outcomes = [("Complete", Outcome::Complete), ("Failed", Outcome::Failed)];
    let state = JobState {
        scheduled: children::job::scheduled_time(job),
        outcome: outcomes.iter().find(|(kind, _)| job.condition_holds(kind)).map(|(_, it)| *it),
        completed: job.time("/status/completionTime"),
    };
    Some(Child::read(Resource::CRON_JOBS, job, state))
}
