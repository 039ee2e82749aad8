//! A Job's pods, and a CronJob's Jobs.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{child, set_annotation, set_label, stem};
use crate::edit::Edit;
use crate::meta::Meta;

/// Keeps a pod until its Job has counted it.
pub const FINALIZER: &str = "batch.kubernetes.io/job-tracking";

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
const SCHEDULED: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// The server cuts a longer `generateName`, which would lose the index.
const LONGEST_PREFIX: usize = 58;

/// Which index a pod works on, and how its predecessors fared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attempt {
    /// The completion index.
    pub index: u32,
    /// The failures that count against `backoffLimitPerIndex`.
    pub failures: u32,
    /// The failures that the Job's policy ignores.
    pub ignored_failures: u32,
}

impl Attempt {
    /// What a pod's annotations say, if it has an index.
    pub fn of(pod: &Value) -> Option<Self> {
        let number = |key| pod.annotation(key).and_then(|text| text.parse().ok());
        Some(Self {
            index: number(INDEX)?,
            failures: number(FAILURES).unwrap_or(0),
            ignored_failures: number(IGNORED_FAILURES).unwrap_or(0),
        })
    }
}

/// A pod of a Job. That of an indexed Job needs an `attempt`.
pub fn pod(job: &Value, attempt: Option<Attempt>) -> Value {
    let mut pod = super::pod(job, job.at("/spec/template"));
    if !pod.finalizers().any(|finalizer| finalizer == FINALIZER) {
        pod.push("/metadata/finalizers", FINALIZER);
    }
    let Some(Attempt { index, failures, ignored_failures }) = attempt else { return pod };
    set_label(&mut pod, INDEX, index.to_string());
    set_annotation(&mut pod, INDEX, index.to_string());
    if job.has("/spec/backoffLimitPerIndex") {
        set_annotation(&mut pod, FAILURES, failures.to_string());
        if ignored_failures > 0 {
            set_annotation(&mut pod, IGNORED_FAILURES, ignored_failures.to_string());
        }
    }
    let suffix = format!("-{index}-");
    let stem = stem(job.name(), LONGEST_PREFIX - suffix.len());
    pod.set("/metadata/generateName", format!("{stem}{suffix}"));
    pod.set("/spec/hostname", format!("{}-{index}", job.name()));
    let source = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    for containers in ["/spec/initContainers/*", "/spec/containers/*"] {
        pod.each(containers, |container| {
            if container.items("/env").iter().all(|variable| variable["name"] != INDEX_VARIABLE) {
                container.push("/env", json!({"name": INDEX_VARIABLE, "valueFrom": source}));
            }
        });
    }
    pod
}

/// A CronJob's Job for one time. Its name depends on nothing else, so no time is run twice.
pub fn scheduled(cron_job: &Value, time: Timestamp) -> Value {
    let mut job = child("batch/v1", "Job", cron_job);
    job.set("/metadata/name", format!("{}-{}", cron_job.name(), time.as_second() / 60));
    for field in ["/metadata/labels", "/metadata/annotations", "/spec"] {
        job.copy(field, cron_job.at("/spec/jobTemplate"));
    }
    set_annotation(&mut job, SCHEDULED, format!("{time:.0}"));
    job
}

/// The time that a CronJob made this Job for.
pub fn scheduled_time(job: &Value) -> Option<Timestamp> {
    job.annotation(SCHEDULED)?.parse().ok()
}
