//! Disruption budgets.

use objects::meta::Meta;
use serde_json::json;

use super::harness::Stage;
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    budget_allows_evictions_only_while_enough_pods_are_ready,
    budget_that_matches_no_pods_says_so_each_time_it_is_counted,
];

fn create_budget(stage: &Stage<'_>, mut spec: serde_json::Value) {
    spec["selector"] = json!({"matchLabels": {"app": "web"}});
    stage.create("poddisruptionbudgets", &json!({"metadata": {"name": "web"}, "spec": spec}));
}

fn wait_for_counts(stage: &Stage<'_>, healthy: i64, allowed: i64) {
    let state = format!("{healthy} healthy, {allowed} allowed");
    stage.wait_for("poddisruptionbudgets/web", &state, |budget| {
        let counts =
            ["currentHealthy", "disruptionsAllowed"].map(|it| budget["status"][it].as_i64());
        counts == [Some(healthy), Some(allowed)]
            && budget.entries("/status/disruptedPods").count() == 0
    });
}

fn budget_allows_evictions_only_while_enough_pods_are_ready(stage: &Stage<'_>) {
    let evict = |pod: &str| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        stage.admin.post(&stage.path(&format!("pods/{pod}/eviction")), &eviction).status
    };
    create_budget(stage, json!({"minAvailable": 2}));
    for name in ["a", "b", "c"] {
        stage.create_pod(name, "web", json!({}));
    }
    wait_for_counts(stage, 3, 1);
    assert_eq!([evict("a"), evict("b")], [201, 429]);
    wait_for_counts(stage, 2, 0);
    stage.create_pod("d", "web", json!({}));
    wait_for_counts(stage, 3, 1);
    assert_eq!(evict("b"), 201);
}

fn budget_that_matches_no_pods_says_so_each_time_it_is_counted(stage: &Stage<'_>) {
    create_budget(stage, json!({"minAvailable": 1}));
    let event = stage.wait_for_event("web", "NoPods");
    stage.patch("poddisruptionbudgets/web", &json!({"spec": {"minAvailable": 2}}));
    stage.wait_for(&format!("events/{}", event.name()), "counted twice", |it| it["count"] == 2);
}
