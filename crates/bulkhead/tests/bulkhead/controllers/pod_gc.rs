//! The pod garbage collector.

use objects::meta::Meta;
use serde_json::json;

use super::harness::{Stage, pod_template};
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] =
    scenarios![pods_go_with_their_node, pod_that_is_deleted_before_it_is_placed_is_marked_failed];

fn pods_go_with_their_node(stage: &Stage<'_>) {
    let node = stage.add_own_node("a", &[]);
    stage.create_pod("orphan", "web", stage.on_own_nodes(json!({})));
    stage.create_pod("elsewhere", "web", json!({}));
    stage.wait_for_ready_pods("web", 2);
    stage.fleet.remove(&node);
    assert_eq!(stage.wait_for_ready_pods("web", 1)[0].name(), "elsewhere");
}

fn pod_that_is_deleted_before_it_is_placed_is_marked_failed(stage: &Stage<'_>) {
    let mut pod = pod_template("web", json!({"schedulerName": "absent"}));
    pod["metadata"] = json!({"name": "held", "finalizers": ["example.com/hold"]});
    stage.create("pods", &pod);
    stage.delete("pods/held");
    stage.wait_for("pods/held", "Failed", |pod| pod.text("/status/phase") == "Failed");
}
