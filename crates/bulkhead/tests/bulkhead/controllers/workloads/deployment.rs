use objects::meta::Meta;
use serde_json::{Value, json};

use super::{image, is_updated_undone_and_restarted, names, roll, wait_for_owner, workload};
use crate::controllers::harness::{Scenario, Stage, scenarios};

pub(crate) const SCENARIOS: &[Scenario] = scenarios![
    deployment_obeys_kubectl_rollout,
    paused_deployment_scales_and_rolls_only_when_resumed,
    broken_update_keeps_the_old_pods_and_times_out,
    recreate_waits_for_the_last_old_pod,
    deployment_adopts_the_set_that_has_its_template,
];

const WEB: &str = "deployments/web";

fn progress(deployment: &Value) -> &str {
    deployment.condition("Progressing").map_or("", |condition| condition.text("/reason"))
}

fn deployment_obeys_kubectl_rollout(stage: &Stage) {
    let spec = json!({"replicas": 2, "revisionHistoryLimit": 1});
    stage.create("deployments", &workload(spec, json!({})));
    let done = stage.wait_for(WEB, "rolled out", |it| progress(it) == "NewReplicaSetAvailable");
    assert_eq!(done.annotation("deployment.kubernetes.io/revision"), Some("1"));
    assert_eq!(done["metadata"]["generation"], 1);
    stage.wait_for_event("web", "ScalingReplicaSet");
    is_updated_undone_and_restarted(stage, WEB, "replicasets");
}

fn paused_deployment_scales_and_rolls_only_when_resumed(stage: &Stage) {
    stage.create("deployments", &workload(json!({}), json!({})));
    stage.wait_for_ready_pods("web", 1);
    stage.kubectl(&["rollout", "pause", WEB]);
    stage.kubectl(&["set", "image", WEB, "main=app:2"]);
    stage.kubectl(&["scale", WEB, "--replicas=2"]);
    assert_eq!(Vec::from_iter(stage.wait_for_ready_pods("web", 2).iter().map(image)), ["app:1"; 2]);
    stage.wait_for(WEB, "paused", |it| progress(it) == "DeploymentPaused");
    let pods = roll(stage, WEB, &["rollout", "resume", WEB]);
    assert_eq!(Vec::from_iter(pods.iter().map(image)), ["app:2"; 2]);
}

fn broken_update_keeps_the_old_pods_and_times_out(stage: &Stage) {
    stage.create("deployments", &workload(json!({"replicas": 2}), json!({})));
    stage.wait_for(WEB, "rolled out", |it| progress(it) == "NewReplicaSetAvailable");
    let before = stage.list("pods");
    stage.patch(WEB, &json!({"spec": {"progressDeadlineSeconds": 1}}));
    stage.kubectl(&["set", "image", WEB, "main=missing"]);
    let stuck = stage.wait_for(WEB, "timed out", |it| {
        progress(it) == "ProgressDeadlineExceeded" && it["status"]["replicas"] == 3
    });
    assert!(stuck.condition_holds("Available"));
    stage.patch(WEB, &json!({"spec": {"progressDeadlineSeconds": 600}}));
    assert_eq!(names(&roll(stage, WEB, &["rollout", "undo", WEB])), names(&before));
}

fn recreate_waits_for_the_last_old_pod(stage: &Stage) {
    stage.create("deployments", &workload(json!({"strategy": {"type": "Recreate"}}), json!({})));
    let old = stage.wait_for_ready_pods("web", 1).remove(0);
    stage.steer(old.name(), "Lingering");
    stage.kubectl(&["set", "image", WEB, "main=app:2"]);
    stage.wait_for(&format!("pods/{}", old.name()), "being deleted", Value::is_terminating);
    stage.wait_for(WEB, "emptied", |it| {
        it["status"]["observedGeneration"] == 2 && !it.has("/status/replicas")
    });
    assert_eq!(stage.list("replicasets").len(), 1);
    stage.steer(old.name(), "Succeeded");
    assert_eq!(image(&stage.wait_for_ready_pods("web", 1)[0]), "app:2");
}

fn deployment_adopts_the_set_that_has_its_template(stage: &Stage) {
    let mut set = workload(json!({}), json!({}));
    set["metadata"]["labels"] = json!({"app": "web"});
    stage.create("replicasets", &set);
    wait_for_owner(stage, "replicasets/web", &stage.create("deployments", &set));
    stage.wait_for(WEB, "rolled out", |it| progress(it) == "NewReplicaSetAvailable");
    assert_eq!(stage.list("replicasets").len(), 1);
}
