use jiff::{Timestamp, ToSpan};
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::{wait_for_owner, workload};
use crate::controllers::harness::{Scenario, Stage, scenarios};

pub(crate) const SCENARIOS: &[Scenario] = scenarios![
    job_runs_to_its_completions_and_expires,
    indexed_job_retries_an_index_and_reports_the_one_that_is_lost,
    job_fails_at_its_backoff_limit,
    job_fails_at_its_deadline,
    suspended_job_stops_its_pods_without_counting_them,
    job_adopts_a_pod_and_lets_its_own_go_when_deleted,
    cron_job_runs_a_missed_time_and_trims_its_history,
];

const WEB: &str = "jobs/web";

fn job(spec: Value, command: &str) -> Value {
    let containers = json!([{"name": "main", "image": "app:1", "command": [command]}]);
    let mut job = workload(spec, json!({"restartPolicy": "Never", "containers": containers}));
    if !job.flag("/spec/manualSelector") {
        job.remove("/spec/selector");
    }
    job
}

#[track_caller]
fn wait_for_end(stage: &Stage, kind: &str, reason: &str) -> Value {
    let job = stage.wait_for(WEB, kind, |job| job.condition_holds(kind));
    assert_eq!(job.condition(kind).unwrap()["reason"], reason);
    job
}

fn job_runs_to_its_completions_and_expires(stage: &Stage) {
    stage.create("jobs", &job(json!({"completions": 5, "parallelism": 2}), "true"));
    assert_eq!(wait_for_end(stage, "Complete", "CompletionsReached")["status"]["succeeded"], 5);
    let pods = stage.list("pods");
    assert!(pods.len() == 5 && pods.iter().all(|pod| pod.finalizers().next().is_none()));
    stage.wait_for_event("web", "Completed");
    stage.patch(WEB, &json!({"spec": {"ttlSecondsAfterFinished": 1}}));
    stage.wait_until_gone(WEB);
    assert_eq!(stage.list("pods").len(), 0);
}

fn indexed_job_retries_an_index_and_reports_the_one_that_is_lost(stage: &Stage) {
    let spec = json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 1});
    stage.create("jobs", &job(spec, "sleep"));
    let pods = stage.wait_for_ready_pods("web", 2);
    assert_eq!(pods[1].text("/spec/hostname"), "web-1");
    stage.steer(pods[0].name(), "Succeeded");
    stage.steer(pods[1].name(), "Failed");
    let all = stage.wait_for_list("pods", "retried", |pods| pods.len() == 3);
    let retry = all.iter().find(|pod| pods.iter().all(|it| it.uid() != pod.uid())).unwrap();
    stage.steer(retry.name(), "Failed");
    let status = &wait_for_end(stage, "Failed", "FailedIndexes")["status"];
    assert_eq!([status.text("/completedIndexes"), status.text("/failedIndexes")], ["0", "1"]);
    assert_eq!(status["failed"], 2);
}

fn job_fails_at_its_backoff_limit(stage: &Stage) {
    let mut crashing = job(json!({}), "false");
    crashing.set("/spec/template/spec/restartPolicy", "OnFailure");
    stage.create("jobs", &crashing);
    assert_eq!(wait_for_end(stage, "Failed", "BackoffLimitExceeded")["status"]["failed"], 1);
    stage.wait_for_event("web", "BackoffLimitExceeded");
}

fn job_fails_at_its_deadline(stage: &Stage) {
    stage.create("jobs", &job(json!({"activeDeadlineSeconds": 2}), "sleep"));
    wait_for_end(stage, "Failed", "DeadlineExceeded");
    stage.wait_for_list("pods", "gone", <[_]>::is_empty);
}

fn suspended_job_stops_its_pods_without_counting_them(stage: &Stage) {
    stage.create("jobs", &job(json!({"backoffLimit": 0}), "sleep"));
    stage.wait_for_ready_pods("web", 1);
    stage.patch(WEB, &json!({"spec": {"suspend": true}}));
    stage.wait_for_list("pods", "gone", <[_]>::is_empty);
    stage.wait_for(WEB, "suspended", |job| job.condition_holds("Suspended"));
    stage.patch(WEB, &json!({"spec": {"suspend": false}}));
    stage.steer(stage.wait_for_ready_pods("web", 1)[0].name(), "Succeeded");
    assert!(!wait_for_end(stage, "Complete", "CompletionsReached").has("/status/failed"));
}

fn job_adopts_a_pod_and_lets_its_own_go_when_deleted(stage: &Stage) {
    stage.create_pod("found", "web", json!({"restartPolicy": "Never"}));
    let spec = json!({"manualSelector": true, "parallelism": 2});
    wait_for_owner(stage, "pods/found", &stage.create("jobs", &job(spec, "sleep")));
    stage.wait_for_ready_pods("web", 2);
    stage.kubectl(&["delete", WEB]);
    stage.wait_for_list("pods", "gone", <[_]>::is_empty);
}

fn cron_job_runs_a_missed_time_and_trims_its_history(stage: &Stage) {
    let spec = json!({
        "schedule": "@yearly",
        "timeZone": "Asia/Tokyo",
        "successfulJobsHistoryLimit": 0,
        "jobTemplate": {"spec": job(json!({}), "sleep")["spec"]},
    });
    stage.create("cronjobs", &json!({"metadata": {"name": "web"}, "spec": spec}));
    let long_ago = format!("{:.0}", Timestamp::now() - (3 * 366 * 24).hours());
    stage.patch("cronjobs/web/status", &json!({"status": {"lastScheduleTime": long_ago}}));
    let running = stage.wait_for("cronjobs/web", "active", |cron| cron.has("/status/active/0"));
    assert!(running.text("/status/lastScheduleTime").ends_with("-12-31T15:00:00Z"));

    stage.steer(stage.wait_for_ready_pods("web", 1)[0].name(), "Succeeded");
    stage.wait_for("cronjobs/web", "successful", |cron| cron.has("/status/lastSuccessfulTime"));
    stage.wait_for_list("jobs", "trimmed", <[_]>::is_empty);
    stage.wait_for_event("web", "SawCompletedJob");
}
