use objects::children::job::Attempt;
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::Value;

use super::*;
use crate::workloads::testing::*;

fn job(spec: Value) -> Value {
    owner(Resource::JOBS, spec)
}

/// Pods are named by their position, which is also their index. Each is held unless it is
/// `counted`, and one that failed did so with code 3, a minute ago or `lately`.
fn pods(job: &Value, states: &[&str]) -> Vec<Value> {
    let describe = |(index, state): (usize, &&str)| {
        let plain = state.replace("counted", "").replace("lately", "");
        let mut pod = pod(job, &index.to_string(), &plain);
        pod.set(
            "/metadata/annotations/batch.kubernetes.io~1job-completion-index",
            index.to_string(),
        );
        if !state.contains("counted") {
            pod.push("/metadata/finalizers", FINALIZER);
        }
        if state.contains("Failed") {
            let end = time(NOW - if state.contains("lately") { 1 } else { 60 });
            let state = json!({"terminated": {"exitCode": 3, "finishedAt": end}});
            pod.push("/status/containerStatuses", json!({"name": "main", "state": state}));
        }
        pod
    };
    states.iter().enumerate().map(describe).collect()
}

fn plan_for(jobs: &[Value], pods: &[Value]) -> Plan {
    let news = [
        News::Job(Update::listing(jobs, model::job)),
        News::Pod(Update::outlined(&model::pod_outline(), pods, model::pod)),
    ];
    plan_after(&mut Jobs::new(), news)
}

fn plan(job: &Value, states: &[&str]) -> Plan {
    plan_for(std::slice::from_ref(job), &pods(job, states))
}

/// The job as it is once the plan's status has been stored.
fn after_storing(job: &Value, plan: &Plan) -> Value {
    with(job.clone(), [("/status", reported(plan)["status"].clone())])
}

fn conditions(plan: &Plan) -> String {
    let all = reported(plan).items("/status/conditions").iter();
    Vec::from_iter(all.map(|it| format!("{}:{}", it.text("/type"), it.text("/reason")))).join(" ")
}

#[test]
fn as_many_pods_run_as_parallelism_and_the_remaining_work_allow() {
    let indexed = json!({"completionMode": "Indexed", "completions": 4, "parallelism": 2});
    let cases: [(Value, &[&str], &str); 12] = [
        (json!({}), &["ready counted"], "~0"),
        (json!({"completions": 5, "parallelism": 2}), &[], "+web- +web-"),
        (json!({"completions": 2, "parallelism": 2}), &["Succeeded"], "~0 +web-"),
        (json!({"completions": 5, "parallelism": 1}), &["ready", "Pending"], "~1 -1"),
        (json!({"parallelism": 3}), &["Succeeded", "ready"], "~0"),
        (json!({"suspend": true}), &["ready"], "~0 -0"),
        (json!({}), &["Failed"], "~0 +web-"),
        (json!({}), &["Failed lately"], "~0"),
        (json!({}), &["terminating counted"], "+web-"),
        (json!({"podReplacementPolicy": "Failed"}), &["terminating"], ""),
        (indexed, &["Succeeded", "Failed", "ready"], "~0 ~1 +web-1-"),
        (json!({"managedBy": "example.com/other"}), &["Succeeded"], ""),
    ];
    for (spec, states, expected) in cases {
        assert_eq!(outline(&plan(&job(spec.clone()), states)), expected, "{spec} {states:?}");
    }
}

#[test]
fn the_delay_doubles_with_each_failure() {
    for (states, delay) in
        [(&["Failed lately"][..], 10), (&["Failed", "Failed", "Failed lately"], 40)]
    {
        assert_eq!(plan(&job(json!({})), states).wake, Some(time(NOW - 1 + delay)));
    }
}

#[test]
fn a_pod_is_counted_once_however_often_it_is_seen_and_even_if_it_then_vanishes() {
    let job = job(json!({}));
    let job = after_storing(&job, &plan(&job, &["Succeeded"]));
    assert_eq!(job["status"]["uncountedTerminatedPods"]["succeeded"], json!(["0"]));
    let again = plan(&job, &["Succeeded"]);
    assert_eq!((&*outline(&again), reported(&again)), ("~0", &Value::Null));
    for states in [&["Succeeded counted"][..], &[]] {
        let last = plan(&job, states);
        assert_eq!(reported(&last).integer("/status/succeeded"), Some(1));
        assert!(conditions(&last).ends_with("Complete:CompletionsReached"));
    }
}

#[test]
fn limits_and_policies_decide_the_outcome() {
    let on_code = |action, operator| {
        let rule = json!({"action": action, "onExitCodes": {"operator": operator, "values": [3]}});
        json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}})
    };
    let indexed = |field: &str, value| {
        let spec = json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2});
        with(spec, [(field, value)])
    };
    let per_index = indexed("/backoffLimitPerIndex", json!(0));
    let leader = indexed("/successPolicy/rules", json!([{"succeededIndexes": "0"}]));
    let strict = with(per_index.clone(), [("/maxFailedIndexes", json!(0))]);
    let cases: [(Value, &[&str], &str); 12] = [
        (json!({"backoffLimit": 1}), &["Failed"], ""),
        (json!({"backoffLimit": 1}), &["Failed", "Failed"], "FailureTarget:BackoffLimitExceeded"),
        (json!({"activeDeadlineSeconds": 0}), &["ready"], "FailureTarget:DeadlineExceeded"),
        (json!({"suspend": true, "activeDeadlineSeconds": 0}), &[], "Suspended:JobSuspended"),
        (on_code("Ignore", "In"), &["Failed"], ""),
        (on_code("Ignore", "NotIn"), &["Failed"], "FailureTarget:BackoffLimitExceeded"),
        (on_code("FailJob", "In"), &["Failed"], "FailureTarget:PodFailurePolicy"),
        (per_index.clone(), &["Failed", "ready"], ""),
        (per_index, &["Failed", "Succeeded"], "FailureTarget:FailedIndexes"),
        (strict, &["Failed", "ready"], "FailureTarget:MaxFailedIndexesExceeded"),
        (leader.clone(), &["ready", "Succeeded"], ""),
        (leader, &["Succeeded", "ready"], "SuccessCriteriaMet:SuccessPolicy"),
    ];
    for (spec, states, expected) in cases {
        assert_eq!(conditions(&plan(&job(spec.clone()), states)), expected, "{spec} {states:?}");
    }
}

#[test]
fn a_failing_job_stops_its_pods_and_ends_only_after_them() {
    let job = job(json!({"activeDeadlineSeconds": 0}));
    let first = plan(&job, &["ready"]);
    assert_eq!(outline(&first), "-0");
    let job = after_storing(&job, &first);
    let job = after_storing(&job, &plan(&job, &["terminating"]));
    assert!(!reported(&plan(&job, &["terminating counted"])).condition_holds("Failed"));
    let last = plan(&job, &[]);
    assert!(reported(&last).condition_holds("Failed"));
    assert_eq!(reported(&last).integer("/status/failed"), Some(1));
}

#[test]
fn an_index_s_failed_pod_is_held_until_its_successor_carries_the_count() {
    let job =
        job(json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 2}));
    let first = plan(&job, &["Failed"]);
    assert_eq!(outline(&first), "+web-0-");
    let successor =
        with(body(first.actions().last().unwrap()).clone(), [("/metadata/name", json!("1"))]);
    assert_eq!(Attempt::of(&successor).unwrap().failures, 1);
    let both = [pods(&job, &["Failed"]).remove(0), successor];
    assert_eq!(outline(&plan_for(&[job], &both)), "~0");
}

#[test]
fn the_pods_of_a_job_that_is_gone_are_let_go() {
    assert_eq!(outline(&plan_for(&[], &pods(&job(json!({})), &["ready", "ready counted"]))), "~0");
}
