use objects::meta::Meta;
use serde_json::{Value, json};

use super::{image, is_updated_undone_and_restarted, names, roll, wait_for_owner, workload};
use crate::controllers::harness::{Scenario, Stage, scenarios};

pub(crate) const SCENARIOS: &[Scenario] =
    scenarios![daemon_set_obeys_kubectl_rollout, daemons_follow_the_nodes_that_they_fit];

const WEB: &str = "daemonsets/web";

fn daemon_set_obeys_kubectl_rollout(stage: &Stage) {
    for suffix in ["a", "b"] {
        stage.add_own_node(suffix, &[]);
    }
    let spec = json!({"revisionHistoryLimit": 1});
    let mut set = workload(spec, stage.on_own_nodes(json!({})));
    set["metadata"]["annotations"] = json!({"kubernetes.io/change-cause": "first"});
    stage.create("daemonsets", &set);
    stage.wait_for_ready_pods("web", 2);
    is_updated_undone_and_restarted(stage, WEB, "controllerrevisions");

    let surge = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    stage.patch(WEB, &json!({"spec": {"updateStrategy": surge}}));
    let pods = roll(stage, WEB, &["set", "image", WEB, "main=app:3"]);
    assert_eq!(Vec::from_iter(pods.iter().map(image)), ["app:3"; 2]);
}

fn daemons_follow_the_nodes_that_they_fit(stage: &Stage) {
    let on = |pods: &[Value], node: &str| pods.iter().any(|pod| pod["spec"]["nodeName"] == node);
    let first = stage.add_own_node("a", &[("edge", "yes")]);
    let pod = stage.on_own_nodes(json!({"nodeSelector": {"edge": "yes"}}));
    let mut found = pod.clone();
    found["nodeName"] = json!(first);
    stage.create_pod("found", "web", found);
    let spec = json!({"updateStrategy": {"type": "OnDelete"}});
    wait_for_owner(stage, "pods/found", &stage.create("daemonsets", &workload(spec, pod)));

    let second = stage.add_own_node("b", &[]);
    let cordoned =
        json!({"metadata": {"labels": {"edge": "yes"}}, "spec": {"unschedulable": true}});
    stage.patch(&format!("nodes/{second}"), &cordoned);
    let pods = stage.wait_for_ready_pods("web", 2);
    assert!(on(&pods, &second) && names(&pods).contains("found"));

    stage.steer("found", "Failed");
    stage.wait_for_event("web", "FailedDaemonPod");
    stage.wait_until_gone("pods/found");
    assert!(on(&stage.wait_for_ready_pods("web", 2), &first));

    stage.patch(&format!("nodes/{first}"), &json!({"metadata": {"labels": {"edge": null}}}));
    assert!(on(&stage.wait_for_ready_pods("web", 1), &second));
    stage.wait_for(WEB, "on one node", |set| {
        set.integer("/status/desiredNumberScheduled") == Some(1)
            && set["status"]["numberReady"] == 1
    });
}
