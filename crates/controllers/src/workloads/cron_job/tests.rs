use serde_json::{Value, json};

use super::*;
use crate::workloads::testing::*;

/// A CronJob made at minute 0, and its Jobs by minute and condition. It is now minute 100.
fn plan(spec: Value, jobs: &[(i64, &str)]) -> Plan {
    let spec = with(
        spec.clone(),
        [("/schedule", spec.get("schedule").cloned().unwrap_or(json!("*/15 * * * *")))],
    );
    let cron =
        with(owner(Resource::CRON_JOBS, spec), [("/metadata/creationTimestamp", json!(time(0)))]);
    let job = |&(minute, condition): &(i64, &str)| {
        let conditions = json!([{"type": condition, "status": "True"}]);
        with(
            children::job::scheduled(&cron, time(minute * 60)),
            [("/status/conditions", conditions)],
        )
    };
    let news = [
        News::Job(Update::listing(&Vec::from_iter(jobs.iter().map(job)), model::job)),
        News::CronJob(Update::listing(&[cron], model::cron_job)),
    ];
    plan_after(&mut CronJobs::new(), news)
}

#[test]
fn only_the_latest_missed_time_is_run_and_as_the_policies_allow() {
    type Jobs = &'static [(i64, &'static str)];
    let cases: [(Value, Jobs, &str); 11] = [
        (json!({}), &[], "+web-90"),
        (json!({}), &[(90, "Complete")], ""),
        (json!({}), &[(75, "")], "+web-90"),
        (json!({"concurrencyPolicy": "Forbid"}), &[(75, "")], ""),
        (json!({"concurrencyPolicy": "Forbid"}), &[(75, "Failed")], "+web-90"),
        (json!({"concurrencyPolicy": "Replace"}), &[(75, "")], "-web-75 +web-90"),
        (json!({"suspend": true}), &[], ""),
        (json!({"startingDeadlineSeconds": 600}), &[], "+web-90"),
        (json!({"startingDeadlineSeconds": 599}), &[], ""),
        (json!({"schedule": "0 6 * * *", "timeZone": "Asia/Kolkata"}), &[], "+web-30"),
        (json!({}), &[(60, "Failed"), (75, "Complete"), (90, "Failed")], "-web-60"),
    ];
    for (spec, jobs, expected) in cases {
        assert_eq!(outline(&plan(spec.clone(), jobs)), expected, "{spec} {jobs:?}");
    }
}

#[test]
fn the_status_names_the_running_jobs_and_the_plan_wakes_for_the_next_time() {
    let plan = plan(json!({}), &[(75, "Complete"), (90, "")]);
    let status = &reported(&plan)["status"];
    assert_eq!((status.items("/active").len(), status.text("/active/0/name")), (1, "web-90"));
    assert_eq!(status.time("/lastScheduleTime"), Some(time(90 * 60)));
    assert_eq!(plan.wake, Some(time(105 * 60)));
}
