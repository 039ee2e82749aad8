//! What the controllers of volumes, and nodes, can do to other people's data.

use objects::children::ephemeral_claims;
use objects::meta::Meta;
use objects::volumes::{Claim, Class, SELECTED_NODE, local, reference_to, release_notice};
use serde_json::{Value, json};

use crate::api::{Api, PODS, pod};
use crate::controllers::{overprivileged, with};

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";

fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

async fn create_claim(api: &Api, name: &str, size: &str) -> Claim {
    let metadata = json!({"name": name, "annotations": {SELECTED_NODE: name}});
    let claim = json!({"metadata": metadata, "spec": claim_spec(size)});
    Claim::read(&api.admin.create(CLAIMS, &claim).await)
}

/// Makes a node and a claim of this name, and returns the volume that is due to them.
async fn due_volume(api: &Api, name: &str) -> Value {
    let class = local::default_class();
    api.admin.post("/apis/storage.k8s.io/v1/storageclasses", &class).await;
    let node = json!({"metadata": {"name": name, "annotations": {local::STORE: "1"}}});
    api.admin.create("/api/v1/nodes", &node).await;
    local::volume(&create_claim(api, name, "1Gi").await, &class, &node).unwrap()
}

fn released(volume: &Value) -> Value {
    let message = release_notice(volume.text("/spec/claimRef/uid"));
    json!({"status": {"phase": "Released", "message": message}})
}

async fn delete_claim(api: &Api, name: &str) {
    let path = format!("{CLAIMS}/{name}");
    api.admin.merge(&path, &json!({"metadata": {"finalizers": null}})).await.expect(200);
    api.admin.delete(&path).await.expect(200);
}

#[tokio::test]
async fn the_provisioner_makes_only_the_folder_that_a_claim_waits_for() {
    let (api, provisioner) = overprivileged("local-volume-provisioner").await;
    let (own, other) = (due_volume(&api, "a").await, due_volume(&api, "b").await);
    let of_host = with(&own, "/spec/hostPath", json!({"path": "/"}));
    for volume in [
        with(&of_host, "/spec/csi", Value::Null),
        with(&own, "/spec/csi/volumeHandle", other.name().into()),
        with(&own, "/spec/csi/nodePublishSecretRef", json!({"namespace": "bank", "name": "db"})),
        with(&own, "/spec/csi/volumeAttributes/node", json!("b")),
        with(&own, "/spec/claimRef", other["spec"]["claimRef"].clone()),
        with(&own, "/spec/claimRef", Value::Null),
        with(&own, "/metadata/name", json!("second")),
    ] {
        let refusal = provisioner.post(VOLUMES, &volume).await.expect(403);
        assert_eq!(refusal.text("/details/causes/0/reason"), "ConditionUnmet", "{volume}");
    }
    provisioner.create(VOLUMES, &own).await;
    let status = format!("{VOLUMES}/{}/status", own.name());
    provisioner.merge(&status, &released(&own)).await.expect(403);
}

#[tokio::test]
async fn the_binder_neither_gives_away_nor_releases_a_volume_that_has_its_claim() {
    let (api, binder) = overprivileged("persistent-volume-binder").await;
    let (own, other) =
        (create_claim(&api, "own", "1Gi").await, create_claim(&api, "other", "1Gi").await);
    let large = create_claim(&api, "large", "9Gi").await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    let disk = json!({"metadata": {"name": "disk"}, "spec": spec});
    binder.post(VOLUMES, &disk).await.expect(403);
    api.admin.create(VOLUMES, &disk).await;
    let (volume, status) = (format!("{VOLUMES}/disk"), format!("{VOLUMES}/disk/status"));
    let [of_own, of_other] = ["own", "other"].map(|name| format!("{CLAIMS}/{name}"));
    let giving = |claim| json!({"spec": {"claimRef": reference_to(claim)}});
    let (naming, release) = (json!({"spec": {"volumeName": "disk"}}), released(&giving(&own)));
    let freeing = json!({"spec": {"claimRef": null}});
    for (path, patch, code) in [
        (&volume, &giving(&large), 403),
        (&of_own, &naming, 403),
        (&volume, &giving(&own), 200),
        (&of_other, &naming, 403),
        (&of_own, &naming, 200),
        (&of_other, &json!({"spec": {"storageClassName": "costly"}}), 403),
        (&volume, &giving(&other), 403),
        (&volume, &freeing, 403),
        (&volume, &json!({"spec": {"claimRef": {"uid": null}}}), 403),
        (&volume, &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}), 403),
        (&status, &release, 403),
    ] {
        assert_eq!(binder.merge(path, patch).await.code, code, "{path} {patch}");
    }
    delete_claim(&api, "own").await;
    for (path, patch, code) in
        [(&status, &release, 200), (&volume, &giving(&other), 403), (&volume, &freeing, 403)]
    {
        assert_eq!(binder.merge(path, patch).await.code, code, "{path} {patch}");
    }
}

#[tokio::test]
async fn the_scheduler_tells_a_claim_its_node_and_nothing_else() {
    let (api, scheduler) = overprivileged("scheduler").await;
    create_claim(&api, "own", "1Gi").await;
    for (patch, code) in [
        (json!({"metadata": {"annotations": {SELECTED_NODE: "a"}}}), 200),
        (json!({"spec": {"volumeName": "disk"}}), 403),
        (json!({"metadata": {"finalizers": null}}), 403),
    ] {
        assert_eq!(scheduler.merge(&format!("{CLAIMS}/own"), &patch).await.code, code, "{patch}");
    }
}

#[tokio::test]
async fn an_ephemeral_claim_is_only_what_its_pod_describes() {
    let (api, controller) = overprivileged("ephemeral-volume-controller").await;
    let volumes =
        json!([{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("1Gi")}}}]);
    let pod = api.admin.create(PODS, &with(&pod("web", ""), "/spec/volumes", volumes)).await;
    let claim = ephemeral_claims(&pod).next().unwrap();
    for (field, value) in [("/spec/volumeName", "disk"), ("/metadata/name", "data-db-0")] {
        controller.post(CLAIMS, &with(&claim, field, value.into())).await.expect(403);
    }
    controller.create(CLAIMS, &claim).await;
}

#[tokio::test]
async fn a_node_lists_and_deletes_only_its_own_released_folders() {
    let api = Api::start().await;
    let (node, due_on) =
        (api.node("a"), |node| format!("{VOLUMES}?fieldSelector={}={node}", local::DISCARD_FIELD));
    let volumes = [due_volume(&api, "a").await, due_volume(&api, "b").await];
    let [own, other] = volumes.each_ref().map(|it| format!("{VOLUMES}/{}", it.name()));
    for volume in &volumes {
        api.admin.create(VOLUMES, volume).await;
    }
    api.admin.merge(&format!("{other}/status"), &released(&volumes[1])).await.expect(200);
    assert_eq!(node.names(&due_on("a")).await, [""; 0]);
    for path in [VOLUMES, &due_on("b"), &due_on(""), &other] {
        node.get(path).await.expect(403);
    }
    for path in [&own, &other, &format!("{VOLUMES}/absent"), &due_on("a")] {
        node.delete(path).await.expect(403);
    }

    api.admin.merge(&format!("{own}/status"), &released(&volumes[0])).await.expect(200);
    for (field, kept) in
        [("/spec/persistentVolumeReclaimPolicy", "Retain"), ("/spec/claimRef/uid", "next")]
    {
        api.admin.merge(&own, &with(&json!({}), field, kept.into())).await.expect(200);
        assert_eq!(node.names(&due_on("a")).await, [""; 0]);
        node.delete(&own).await.expect(403);
        api.admin.merge(&own, &json!({"spec": volumes[0]["spec"]})).await.expect(200);
    }
    assert_eq!(node.names(&due_on("a")).await, [volumes[0].name()]);
    node.delete(&own).await.expect(200);
}

#[tokio::test]
async fn the_default_class_is_made_again_but_displaces_no_other_default() {
    const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
    let install = |config: &mut apiserver::Config| config.install.push(local::default_class());
    let (mut api, own) = (Api::start_with(install).await, format!("{CLASSES}/node-local"));
    for has_other in [false, true] {
        api.admin.delete(&own).await.expect(200);
        if has_other {
            let other = with(&local::default_class(), "/metadata/name", "other".into());
            api.admin.create(CLASSES, &other).await;
        }
        api = Api::open(api.stop().await, install).await.unwrap();
        assert_eq!(Class::read(&api.admin.get(&own).await.expect(200)).is_default, !has_other);
    }
}
