use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use node::volumes::claimed::{Attachment, Source};
use node::volumes::ownership;
use node::volumes::store::Store;
use objects::edit::Edit;
use objects::volumes::local::{self, Folder};
use objects::volumes::{Claim, SELECTED_NODE, release_notice};
use serde_json::{Value, json};
use testkit::{need, needs};

use crate::fixtures::pod;

fn node(store: &str) -> Value {
    let labels = json!({"kubernetes.io/hostname": "edge"});
    json!({"metadata": {"name": "edge", "labels": labels, "annotations": {local::STORE: store}}})
}

fn pair(store: &str) -> (Claim, Value) {
    let metadata = json!({"namespace": "shop", "name": "data", "uid": "u", "annotations": {SELECTED_NODE: "edge"}});
    let claim =
        Claim::read(&json!({"metadata": metadata, "spec": {"storageClassName": "node-local"}}));
    let volume = local::volume(&claim, &local::default_class(), &node(store)).unwrap();
    (claim, volume)
}

fn with(object: &Value, pointer: &str, value: impl Into<Value>) -> Value {
    let mut object = object.clone();
    object.set(pointer, value);
    object
}

#[test]
fn a_pod_gets_only_a_volume_that_is_its_claims_and_that_the_node_can_give() {
    let (claim, volume) = pair("1");
    let pod = pod(json!({"volumes": [
        {"name": "a", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}},
        {"name": "b", "ephemeral": {}},
    ]}));
    let wanted = pod.spec.volumes.as_ref().unwrap();
    let attach =
        |index: usize, it: &Value| Attachment::of(&pod, &wanted[index], &claim, it, &node("1"));
    let source = Source::Stored("pvc-u".into());
    assert_eq!(attach(0, &volume), Ok(Attachment { exclusive: None, source, read_only: true }));
    assert!(attach(1, &volume).unwrap_err().contains("another pod's"));
    let mut leaving = claim.clone();
    leaving.is_terminating = true;
    let refusal = Attachment::of(&pod, &wanted[0], &leaving, &volume, &node("1")).unwrap_err();
    assert!(refusal.contains("being deleted"), "{refusal}");
    for (field, value, expected) in [
        ("/spec/claimRef/uid", json!("earlier"), "another claim"),
        ("/spec/claimRef/namespace", json!("bank"), "another claim"),
        ("/spec/nodeAffinity/required/nodeSelectorTerms", json!([]), "another node"),
        ("/spec/volumeMode", json!("Block"), "block device"),
        ("/spec/mountOptions", json!(["noexec"]), "mountOptions"),
        ("/spec/csi/driver", json!("disks.test"), "not of a kind"),
    ] {
        let refusal = attach(0, &with(&volume, field, value)).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_folder_is_made_and_deleted_only_by_its_own_store_and_only_once_released() {
    let scratch = tempfile::tempdir().unwrap();
    let open = |name| Store::open(scratch.path().join(name));
    let (store, stranger) = (open("own").unwrap(), open("other").unwrap());
    assert_eq!(open("own").unwrap().id(), store.id());
    let (claim, volume) = pair(store.id());
    let provide = |store: &Store, it: &Value| store.provide(&Folder::of(it).unwrap(), &claim);
    assert!(provide(&stranger, &volume).unwrap_err().to_string().contains("another machine"));
    assert!(provide(&store, &with(&volume, "/spec/csi/volumeHandle", "../other")).is_err());

    provide(&store, &volume).unwrap();
    let data = store.data("pvc-u").unwrap();
    fs::write(data.join("rows"), "kept").unwrap();
    symlink(scratch.path().join("other"), data.join("link")).unwrap();
    provide(&store, &volume).unwrap();
    let released =
        with(&volume, "/status", json!({"phase": "Released", "message": release_notice("u")}));
    assert!(!store.discard(&volume).unwrap() && !stranger.discard(&released).unwrap());
    assert!(store.discard(&with(&released, "/spec/csi/volumeHandle", "")).is_err());
    assert_eq!(fs::read_to_string(data.join("rows")).unwrap(), "kept");
    assert!(store.discard(&released).unwrap());
    assert!(!data.parent().unwrap().exists() && scratch.path().join("other/id.json").exists());

    fs::write(scratch.path().join("own/id.json"), "").unwrap();
    assert!(open("own").unwrap_err().to_string().contains("put back"));
}

#[test]
fn a_group_gets_a_volumes_files_and_nothing_that_they_link_to() {
    need!(needs::root());
    let scratch = tempfile::tempdir().unwrap();
    let [volume, inner, outer] =
        ["volume", "volume/a/file", "outer"].map(|it| scratch.path().join(it));
    fs::create_dir_all(inner.parent().unwrap()).unwrap();
    for file in [&inner, &outer] {
        fs::write(file, "").unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o400)).unwrap();
    }
    symlink(&outer, volume.join("link")).unwrap();
    let rights =
        |it: &std::path::Path| it.metadata().map(|it| (it.gid(), it.mode() & 0o2070)).unwrap();
    let before = rights(&outer);
    ownership::share(&volume, 7, true).unwrap();
    assert_eq!([&volume, &inner, &outer].map(|it| rights(it)), [(7, 0o2070), (7, 0o060), before]);

    std::os::unix::fs::chown(&inner, None, Some(8)).unwrap();
    for (trusts_root, group) in [(true, 8), (false, 7)] {
        ownership::share(&volume, 7, trusts_root).unwrap();
        assert_eq!(rights(&inner).0, group);
    }
}
