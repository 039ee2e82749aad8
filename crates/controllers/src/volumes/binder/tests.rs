use objects::volumes::{BIND_COMPLETED, BOUND_BY_CONTROLLER, PROVISIONER, SELECTED_NODE};
use serde_json::json;

use super::*;

fn with(mut object: Value, changes: Value) -> Value {
    merge(&mut object, &changes);
    object
}

fn merge(base: &mut Value, changes: &Value) {
    for (key, change) in changes.as_object().unwrap() {
        match change {
            Value::Null => _ = base.as_object_mut().map(|fields| fields.remove(key)),
            Value::Object(_) => merge(&mut base[key], change),
            _ => base[key] = change.clone(),
        }
    }
}

fn claim(spec: Value) -> Value {
    let usual = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}, "storageClassName": ""});
    json!({"metadata": {"namespace": "shop", "name": "data", "uid": "u"}, "spec": with(usual, spec)})
}

fn volume(name: &str, spec: Value) -> Value {
    let usual = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}, "persistentVolumeReclaimPolicy": "Retain"});
    json!({"metadata": {"name": name, "labels": {"disk": name}}, "spec": with(usual, spec)})
}

fn held(name: &str, uid: &str) -> Value {
    json!({"claimRef": {"namespace": "shop", "name": name, "uid": uid}})
}

fn annotated(object: Value, annotations: Value) -> Value {
    with(object, json!({"metadata": {"annotations": annotations}}))
}

fn binder(claims: &[Value], volumes: &[Value]) -> (Binder, BTreeSet<Side>) {
    let class = |name, provisioner, mode| json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode});
    let classes = [
        local::default_class(),
        class("by-hand", "kubernetes.io/no-provisioner", "WaitForFirstConsumer"),
        class("cloud", "disks.test", "Immediate"),
    ];
    let node = |name| json!({"metadata": {"name": name, "labels": {"host": name}}});
    let nodes = [annotated(node("a"), json!({local::STORE: "1"})), node("b")];
    let (mut binder, mut touched) = (Binder::default(), BTreeSet::new());
    for news in [
        News::Claim(Update::listing(claims, |it| Some(Claim::read(it)))),
        News::Volume(Update::listing(volumes, |it| Some(Volume::read(it)))),
        News::Class(Update::listing(&classes, |it| Some(Class::read(it)))),
        News::Node(Update::listing(&nodes, |it| Some(Node::read(it)))),
    ] {
        binder.observe(news, &mut touched);
    }
    (binder, touched)
}

/// Plays the server until nothing is left to write.
fn settled(claim: Option<Value>, mut volumes: Vec<Value>) -> (Value, Vec<Value>) {
    let mut claims = Vec::from_iter(claim);
    let (mut binder, mut touched) = binder(&claims, &volumes);
    for _ in 0..100 {
        let Some(side) = touched.pop_first() else {
            return (claims.pop().unwrap_or_default(), volumes);
        };
        for write in binder.plan(&side, Timestamp::UNIX_EPOCH).actions() {
            let (Change::Patch(Patch::Merge(patch)) | Change::Status(Patch::Merge(patch))) =
                &write.change
            else {
                panic!("{write}");
            };
            let mut all = claims.iter_mut().chain(&mut volumes);
            let object = all.find(|it| Key::of(it) == write.key).unwrap();
            merge(object, patch);
            let news = match write.resource {
                Resource::CLAIMS => {
                    News::Claim(Update::One(Key::of(object), Some(Claim::read(object))))
                }
                _ => News::Volume(Update::One(Key::of(object), Some(Volume::read(object)))),
            };
            binder.observe(news, &mut touched);
        }
        binder.settle(&side, None);
    }
    panic!("it never settles: {claims:?} {volumes:?}");
}

#[test]
fn a_claim_gets_a_volume_only_on_its_terms() {
    let small = json!({"capacity": {"storage": "1Gi"}});
    let (named, any) = (json!({"volumeName": "v"}), json!({}));
    let selecting = |disk| json!({"selector": {"matchLabels": {"disk": disk}}});
    for (asked, offered, is_bound) in [
        (&any, any.clone(), true),
        (&any, small.clone(), false),
        (&any, json!({"accessModes": ["ReadOnlyMany"]}), false),
        (&any, json!({"volumeMode": "Block"}), false),
        (&any, json!({"storageClassName": "cloud"}), false),
        (&any, held("other", ""), false),
        (&any, held("data", "earlier"), false),
        (&any, with(held("data", ""), json!({"storageClassName": "cloud"})), true),
        (&any, with(held("data", ""), small.clone()), false),
        (&selecting("v"), any.clone(), true),
        (&selecting("w"), any.clone(), false),
        (&named, any.clone(), true),
        (&named, small.clone(), false),
        (&named, with(held("data", ""), small.clone()), true),
        (&named, held("other", "o"), false),
        (&named, held("data", "earlier"), false),
    ] {
        let (claim, volumes) = settled(Some(claim(asked.clone())), vec![volume("v", offered)]);
        let phases = [&claim, &volumes[0]].map(|it| it["status"]["phase"] == "Bound");
        assert_eq!(phases, [is_bound; 2], "{claim} {volumes:?}");
        assert_eq!(claim.annotation(BIND_COMPLETED).is_some(), is_bound);
    }
}

#[test]
fn a_volume_that_is_set_aside_comes_first_and_then_the_smallest() {
    let sized = |name, size| volume(name, json!({"capacity": {"storage": size}}));
    let mut volumes = vec![sized("a", "9Gi"), sized("b", "3Gi"), sized("c", "5Gi")];
    let (first, _) = settled(Some(claim(json!({}))), volumes.clone());
    assert_eq!(
        [first.text("/spec/volumeName"), first.text("/status/capacity/storage")],
        ["b", "3Gi"]
    );
    merge(&mut volumes[0]["spec"], &held("data", ""));
    assert_eq!(settled(Some(claim(json!({}))), volumes).0["spec"]["volumeName"], "a");
}

#[test]
fn claims_that_are_planned_together_go_for_different_volumes() {
    let claims = ["x", "y"].map(|it| with(claim(json!({})), json!({"metadata": {"name": it}})));
    let (mut binder, _) = binder(&claims, &["v", "w"].map(|name| volume(name, json!({}))));
    let taken = claims.map(|claim| {
        let plan = binder.plan(&Side::Claim(Key::of(&claim)), Timestamp::UNIX_EPOCH);
        plan.actions().map(|write| write.key.name.to_string()).collect::<String>()
    });
    assert_eq!(taken, ["v", "w"]);
}

#[test]
fn a_class_decides_when_and_by_whom_a_claim_is_served() {
    let on_a = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "host", "operator": "In", "values": ["a"]}]}]}});
    let disk = volume("v", json!({"storageClassName": "by-hand", "nodeAffinity": on_a}));
    // The volume, the provisioner that is asked, and the node that stays selected.
    for (class, node, expected) in [
        (Some("by-hand"), None, ["", "", ""]),
        (Some("by-hand"), Some("a"), ["v", "", "a"]),
        (Some("by-hand"), Some("b"), ["", "", ""]),
        (Some("cloud"), None, ["", "disks.test", ""]),
        (Some("absent"), None, ["", "", ""]),
        (Some("node-local"), None, ["", "", ""]),
        (Some("node-local"), Some("b"), ["", "", ""]),
        (Some("node-local"), Some("gone"), ["", "", ""]),
        (None, Some("a"), ["", local::DRIVER, "a"]),
    ] {
        let asked =
            annotated(claim(json!({"storageClassName": class})), json!({SELECTED_NODE: node}));
        let (claim, _) = settled(Some(asked), vec![disk.clone()]);
        let note = |key| claim.annotation(key).unwrap_or_default();
        let found = [claim.text("/spec/volumeName"), note(PROVISIONER[0]), note(SELECTED_NODE)];
        assert_eq!(found, expected, "{class:?} {node:?}");
    }
}

#[test]
fn a_volume_whose_claim_is_gone_is_kept_for_whoever_reclaims_it() {
    for (policy, source, phase) in [
        ("Retain", "local", "Released"),
        ("Delete", "csi", "Released"),
        ("Delete", "local", "Failed"),
        ("Recycle", "hostPath", "Failed"),
    ] {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, source: {"any": "thing"}});
        let (_, volumes) = settled(None, vec![volume("v", with(held("data", "u"), spec))]);
        assert_eq!(volumes[0]["status"]["phase"], phase, "{policy} {source}");
        assert_eq!(volumes[0]["spec"]["claimRef"]["uid"], "u");
    }
}

#[test]
fn a_volume_whose_claim_has_got_another_is_as_it_was_before() {
    let chosen =
        annotated(volume("chosen", held("data", "u")), json!({BOUND_BY_CONTROLLER: "yes"}));
    let all = vec![chosen, volume("aside", held("data", "u")), volume("v", held("data", "u"))];
    let (_, volumes) = settled(Some(claim(json!({"volumeName": "v"}))), all);
    let found = volumes.iter().map(|it| (it.text("/status/phase"), it.text("/spec/claimRef/name")));
    assert_eq!(
        Vec::from_iter(found),
        [("Available", ""), ("Available", "data"), ("Bound", "data")]
    );
}

#[test]
fn a_claim_is_lost_without_its_volume_and_found_again_with_it() {
    let (bound, _) = settled(Some(claim(json!({}))), vec![volume("v", json!({}))]);
    let (lost, _) = settled(Some(bound), vec![volume("other", json!({}))]);
    assert_eq!([lost.text("/status/phase"), lost.text("/spec/volumeName")], ["Lost", "v"]);
    assert_eq!(settled(Some(lost), vec![volume("v", json!({}))]).0["status"]["phase"], "Bound");
}
