//! The controllers that make pods from templates. Every workload here is called `web`.

pub(super) mod daemon_set;
pub(super) mod deployment;
mod helm;
pub(super) mod job;
pub(super) mod replicas;
pub(super) mod stateful_set;

use std::collections::BTreeSet;

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::{Stage, pod_template};

/// A workload with this `spec`, whose pods have `pod` in theirs.
fn workload(mut spec: Value, pod: Value) -> Value {
    spec.fill("/selector", json!({"matchLabels": {"app": "web"}}));
    spec["template"] = pod_template("web", pod);
    json!({"metadata": {"name": "web"}, "spec": spec})
}

fn names(objects: &[Value]) -> BTreeSet<&str> {
    objects.iter().map(Value::name).collect()
}

fn image(pod: &Value) -> &str {
    pod.text("/spec/containers/0/image")
}

#[track_caller]
fn wait_for_owner(stage: &Stage, child: &str, owner: &Value) {
    stage.wait_for(child, "adopted", |it| {
        it.controller().is_some_and(|it| it["uid"] == owner.uid())
    });
}

/// Runs kubectl, waits for the rollout as kubectl does, and returns the pods that then stay.
#[track_caller]
fn roll(stage: &Stage, workload: &str, arguments: &[&str]) -> Vec<Value> {
    stage.kubectl(arguments);
    stage.kubectl(&["rollout", "status", workload]);
    stage.list("pods").into_iter().filter(|pod| !pod.is_terminating()).collect()
}

/// Takes a workload of two pods, which keeps one earlier revision in `history`, through kubectl's
/// rollout commands.
fn is_updated_undone_and_restarted(stage: &Stage, workload: &str, history: &str) {
    let first = roll(stage, workload, &["annotate", workload, "kubernetes.io/change-cause=first"]);
    assert_eq!(Vec::from_iter(first.iter().map(image)), ["app:1"; 2]);
    let updated = roll(stage, workload, &["set", "image", workload, "main=app:2"]);
    assert_eq!(Vec::from_iter(updated.iter().map(image)), ["app:2"; 2]);
    let undone = roll(stage, workload, &["rollout", "undo", workload]);
    assert_eq!(Vec::from_iter(undone.iter().map(image)), ["app:1"; 2]);
    let restarted = roll(stage, workload, &["rollout", "restart", workload]);
    assert!(restarted.iter().all(|pod| undone.iter().all(|old| old.uid() != pod.uid())));

    stage.wait_for_list(history, "trimmed", |revisions| revisions.len() == 2);
    let printed = stage.kubectl(&["rollout", "history", workload]);
    let rows = printed.lines().skip(2).filter_map(|row| row.split_whitespace().next());
    assert_eq!(Vec::from_iter(rows), ["3", "4"], "{printed}");
    assert!(printed.contains("first"), "{printed}");
}
