//! Claims, from the pod that first uses one to the release of its volume.

use objects::meta::Meta;
use objects::volumes::{PROVISIONED_BY, PROVISIONER, SELECTED_NODE, local};
use serde_json::{Value, json};

use super::harness::Stage;
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    claim_of_the_default_class_ties_its_pods_to_the_first_ones_node,
    ephemeral_claim_comes_and_goes_with_its_pod,
    external_provisioner_is_asked_and_its_volume_bound,
];

const CLAIM: &str = "persistentvolumeclaims/data";

fn claim_spec(class: Option<&str>) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": class})
}

fn add_node_with_store(stage: &Stage<'_>, suffix: &str) {
    let node = format!("nodes/{}", stage.add_own_node(suffix, &[]));
    stage.patch(&node, &json!({"metadata": {"annotations": {local::STORE: suffix}}}));
}

fn run_with_claim(stage: &Stage<'_>, name: &str) -> String {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    stage.create_pod(name, name, stage.on_own_nodes(json!({"volumes": volumes})));
    format!("pods/{name}")
}

fn wait_for_node(stage: &Stage<'_>, pod: &str) -> String {
    stage.wait_for(pod, "placed", |it| it.has("/spec/nodeName")).text("/spec/nodeName").into()
}

fn wait_for_phase(stage: &Stage<'_>, what: &str, phase: &str) -> Value {
    stage.wait_for(what, phase, |it| it["status"]["phase"] == phase)
}

fn claim_of_the_default_class_ties_its_pods_to_the_first_ones_node(stage: &Stage<'_>) {
    add_node_with_store(stage, "a");
    add_node_with_store(stage, "b");
    let claim = json!({"metadata": {"name": "data"}, "spec": claim_spec(None)});
    stage.create("persistentvolumeclaims", &claim);
    stage.wait_for_event("data", "WaitForFirstConsumer");
    let nodes = ["first", "second"].map(|name| wait_for_node(stage, &run_with_claim(stage, name)));
    assert_eq!(nodes[0], nodes[1]);
    let claim = wait_for_phase(stage, CLAIM, "Bound");
    assert_eq!(claim["status"]["capacity"]["storage"], "1Gi");

    let volume = format!("persistentvolumes/{}", claim.text("/spec/volumeName"));
    stage.delete(CLAIM);
    stage.delete("pods/first");
    stage.wait_until_gone("pods/first");
    wait_for_phase(stage, &volume, "Bound");
    stage.delete("pods/second");
    let released = wait_for_phase(stage, &volume, "Released");
    assert_eq!(local::discarding_node(&released), Some(&*nodes[0]));
}

fn ephemeral_claim_comes_and_goes_with_its_pod(stage: &Stage<'_>) {
    add_node_with_store(stage, "a");
    let source = json!({"volumeClaimTemplate": {"spec": claim_spec(None)}});
    let spec = json!({"volumes": [{"name": "tmp", "ephemeral": source}]});
    stage.create_pod("web", "web", stage.on_own_nodes(spec));
    wait_for_node(stage, "pods/web");
    wait_for_phase(stage, "persistentvolumeclaims/web-tmp", "Bound");
    stage.delete("pods/web");
    stage.wait_until_gone("persistentvolumeclaims/web-tmp");
}

fn external_provisioner_is_asked_and_its_volume_bound(stage: &Stage<'_>) {
    let (node, name) = (stage.add_own_node("a", &[]), &*stage.namespace);
    let class = json!({"metadata": {"name": name}, "provisioner": "disks.test", "volumeBindingMode": "WaitForFirstConsumer"});
    stage.create("storageclasses", &class);
    let claim = json!({"metadata": {"name": "data"}, "spec": claim_spec(Some(name))});
    stage.create("persistentvolumeclaims", &claim);
    let pod = run_with_claim(stage, "web");
    let claim =
        stage.wait_for(CLAIM, "asking", |it| it.annotation(PROVISIONER[0]) == Some("disks.test"));
    assert_eq!(claim.annotation(SELECTED_NODE), Some(&*node));
    assert!(!stage.get(&pod).has("/spec/nodeName"));

    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}, "storageClassName": name,
        "claimRef": {"namespace": name, "name": "data", "uid": claim.uid()},
        "csi": {"driver": "disks.test", "volumeHandle": "1"},
    });
    let metadata = json!({"name": name, "annotations": {PROVISIONED_BY: "disks.test"}});
    stage.create("persistentvolumes", &json!({"metadata": metadata, "spec": spec}));
    assert_eq!(wait_for_node(stage, &pod), node);
}
