use objects::meta::Meta;
use serde_json::{Value, json};

use super::{image, is_updated_undone_and_restarted, names, roll, wait_for_owner, workload};
use crate::controllers::harness::{Scenario, Stage, scenarios};

pub(crate) const SCENARIOS: &[Scenario] = scenarios![
    stateful_set_obeys_kubectl_rollout,
    stateful_pods_start_in_order_and_keep_to_the_partition,
    claims_outlive_their_pods_unless_the_policy_says_otherwise,
];

const WEB: &str = "statefulsets/web";

fn stateful_set_obeys_kubectl_rollout(stage: &Stage) {
    let mut set = workload(json!({"replicas": 2, "revisionHistoryLimit": 1}), json!({}));
    set["metadata"]["annotations"] = json!({"kubernetes.io/change-cause": "first"});
    stage.create("statefulsets", &set);
    stage.wait_for_ready_pods("web", 2);
    is_updated_undone_and_restarted(stage, WEB, "controllerrevisions");
}

fn stateful_pods_start_in_order_and_keep_to_the_partition(stage: &Stage) {
    let waiting = json!({"containers": [{"name": "main", "image": "missing"}]});
    stage.create_pod("web-0", "web", waiting);
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}});
    let spec = json!({"replicas": 2, "serviceName": "peers", "updateStrategy": strategy});
    wait_for_owner(stage, "pods/web-0", &stage.create("statefulsets", &workload(spec, json!({}))));
    stage.wait_for(WEB, "waiting", |set| set["status"]["replicas"] == 1);
    assert_eq!(names(&stage.list("pods")), ["web-0"].into());
    stage.steer("web-0", "Ready");
    let second = stage.wait_for_ready_pods("web", 2).remove(1);
    assert_eq!([second.text("/spec/hostname"), second.text("/spec/subdomain")], ["web-1", "peers"]);

    roll(stage, WEB, &["set", "image", WEB, "main=app:2"]);
    stage.delete("pods/web-0");
    let pods = stage.wait_for_ready_pods("web", 2);
    assert_eq!(Vec::from_iter(pods.iter().map(image)), ["app:1", "app:2"]);
}

fn claims_outlive_their_pods_unless_the_policy_says_otherwise(stage: &Stage) {
    let size = json!({"requests": {"storage": "1Gi"}});
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": size}});
    let spec =
        json!({"replicas": 3, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]});
    stage.create("statefulsets", &workload(spec, json!({})));
    let pods = stage.wait_for_list("pods", "made", |pods| pods.len() == 3);
    assert_eq!(pods[1].text("/spec/volumes/0/persistentVolumeClaim/claimName"), "data-web-1");
    stage.kubectl(&["scale", WEB, "--replicas=2"]);
    stage.wait_until_gone("pods/web-2");

    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    stage.patch(
        WEB,
        &json!({"spec": {"replicas": 1, "persistentVolumeClaimRetentionPolicy": policy}}),
    );
    stage.wait_until_gone("persistentvolumeclaims/data-web-1");
    stage.delete(WEB);
    let is_kept = |claims: &[Value]| names(claims) == ["data-web-2"].into();
    stage.wait_for_list("persistentvolumeclaims", "only the one from before", is_kept);
}
