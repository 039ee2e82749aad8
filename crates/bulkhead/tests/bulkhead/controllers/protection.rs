//! The finalizers that keep storage while it is in use.

use objects::meta::Meta;
use serde_json::json;

use super::harness::Stage;
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] =
    scenarios![claim_outlasts_its_pod_and_a_class_its_claim, volume_stays_while_it_is_bound];

fn claim_outlasts_its_pod_and_a_class_its_claim(stage: &Stage<'_>) {
    let [used, idle] = ["used", "idle"].map(|name| {
        let class = format!("{}-{name}", stage.namespace);
        let body = json!({"metadata": {"name": class}, "driverName": "a.test", "parameters": {"speed": "1"}});
        stage.create("volumeattributesclasses", &body);
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeAttributesClassName": class});
        stage.create("persistentvolumeclaims", &json!({"metadata": {"name": name}, "spec": spec}));
        [format!("persistentvolumeclaims/{name}"), format!("volumeattributesclasses/{class}")]
    });
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "used"}});
    stage.create_pod("web", "web", json!({"nodeName": "node-1", "volumes": [volume]}));

    used.iter().chain(&idle).for_each(|what| stage.delete(what));
    idle.iter().for_each(|what| stage.wait_until_gone(what));
    assert!(used.iter().all(|what| stage.get(what).is_terminating()));
    stage.delete("pods/web");
    used.iter().for_each(|what| stage.wait_until_gone(what));
}

fn volume_stays_while_it_is_bound(stage: &Stage<'_>) {
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let [bound, free] = [("bound", "Bound"), ("free", "Available")].map(|(class, phase)| {
        let name = format!("{}-{class}", stage.namespace);
        let spec = json!({"accessModes": modes, "capacity": size, "storageClassName": name, "hostPath": {"path": "/data"}});
        stage.create("persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}));
        if phase == "Bound" {
            let spec = json!({"accessModes": modes, "resources": {"requests": size}, "storageClassName": name});
            stage.create("persistentvolumeclaims", &json!({"metadata": {"name": "data"}, "spec": spec}));
        }
        let volume = format!("persistentvolumes/{name}");
        stage.wait_for(&volume, phase, |it| it["status"]["phase"] == phase);
        stage.delete(&volume);
        volume
    });
    stage.wait_until_gone(&free);
    assert!(stage.get(&bound).is_terminating());
    stage.delete("persistentvolumeclaims/data");
    stage.wait_until_gone(&bound);
}
