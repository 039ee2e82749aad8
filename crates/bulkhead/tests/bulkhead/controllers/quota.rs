//! The usage that a ResourceQuota reports.

use std::thread;

use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::{Stage, Widgets};
use super::{Scenario, scenarios};

const QUOTA: &str = "resourcequotas/limits";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    usage_counts_what_was_there_and_falls_when_it_ends,
    recounts_never_let_a_burst_past_the_limit,
];

fn limit(stage: &Stage<'_>, hard: Value) {
    stage
        .create("resourcequotas", &json!({"metadata": {"name": "limits"}, "spec": {"hard": hard}}));
}

fn wait_for_usage(stage: &Stage<'_>, used: Value) {
    stage.wait_for(QUOTA, &format!("using {used}"), |quota| *quota.at("/status/used") == used);
}

fn usage_counts_what_was_there_and_falls_when_it_ends(stage: &Stage<'_>) {
    let container =
        json!({"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "10m"}}});
    stage.create_pod("web", "web", json!({"restartPolicy": "Never", "containers": [container]}));
    let widgets = Widgets::define(stage);
    widgets.create(json!({"name": "one"}));
    let count = format!("count/{}", widgets.name);
    limit(stage, json!({"requests.cpu": "1", &count: "1"}));
    wait_for_usage(stage, json!({"requests.cpu": "10m", &count: "1"}));

    stage.steer("web", "Succeeded");
    stage.admin.delete(&widgets.path("one")).ok();
    wait_for_usage(stage, json!({"requests.cpu": "0", &count: "0"}));

    stage.patch(QUOTA, &json!({"spec": {"hard": {&count: null, "count/pods": "5"}}}));
    wait_for_usage(stage, json!({"requests.cpu": "0", "count/pods": "1"}));
}

fn recounts_never_let_a_burst_past_the_limit(stage: &Stage<'_>) {
    limit(stage, json!({"secrets": "25"}));
    wait_for_usage(stage, json!({"secrets": "0"}));
    let (admin, path) = (stage.admin, stage.path("secrets"));
    let secret = json!({"metadata": {"generateName": "burst-"}});
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| _ = admin.post(&path, &secret)));
        }
    });
    assert_eq!(stage.list("secrets").len(), 25);
    stage.delete("secrets");
    wait_for_usage(stage, json!({"secrets": "0"}));
}
