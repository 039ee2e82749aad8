use objects::edit::Edit;

use super::*;

fn deleted(protection: &Protection, namespace: &str) -> Value {
    json!({"metadata": {
        "namespace": namespace,
        "name": "web-data",
        "deletionTimestamp": "2025-01-01T00:00:00Z",
        "finalizers": [protection.finalizer],
    }})
}

/// `users` is `None` while they have not been listed.
fn is_released(protection: &'static Protection, object: Value, users: Option<&[Value]>) -> bool {
    let (mut guard, touched) = (Guard::new(protection, Roster::default()), &mut BTreeSet::new());
    let key = Key::of(&object);
    guard.observe(News::Waiting(Update::listing(&[object], |it| protection.waiting(it))), touched);
    for which in Vec::from_iter(guard.roster.iter().cloned()) {
        if let Some(users) = users {
            let listing = Update::listing(users, |user| protection.holding(user));
            guard.observe(News::Users(which, listing), touched);
        }
    }
    guard.plan(&key, Timestamp::UNIX_EPOCH).actions().count() == 1
}

#[test]
fn a_claim_stays_while_a_pod_on_a_node_uses_it() {
    let named = |claim: &str| json!({"persistentVolumeClaim": {"claimName": claim}});
    let ephemeral = json!({"name": "data", "ephemeral": {}});
    for (node, grace, volume, expected) in [
        ("a", None, named("web-data"), false),
        ("a", Some(0), named("web-data"), false),
        ("", None, named("web-data"), true),
        ("a", None, named("other"), true),
        ("a", Some(30), ephemeral.clone(), false),
        ("a", Some(0), ephemeral, true),
    ] {
        let metadata = json!({"name": "web", "deletionGracePeriodSeconds": grace});
        let pods = [json!({"metadata": metadata, "spec": {"nodeName": node, "volumes": [volume]}})];
        assert_eq!(is_released(&CLAIM, deleted(&CLAIM, "shop"), Some(&pods)), expected, "{pods:?}");
    }
    assert!(!is_released(&CLAIM, deleted(&CLAIM, "shop"), None));
}

#[test]
fn a_volume_stays_until_it_is_deleted_and_not_bound() {
    for (field, value, expected) in [
        ("/status/phase", json!("Released"), true),
        ("/status/phase", json!("Bound"), false),
        ("/metadata/deletionTimestamp", Value::Null, false),
        ("/metadata/finalizers", json!(["a.test/hold"]), false),
    ] {
        let mut volume = deleted(&VOLUME, "");
        volume.set(field, value);
        assert_eq!(is_released(&VOLUME, volume, None), expected, "{field}");
    }
}

#[test]
fn a_class_stays_while_a_claim_or_a_volume_names_it() {
    for (class, expected) in [("web-data", false), ("other", true)] {
        let users = [json!({"status": {"currentVolumeAttributesClassName": class}})];
        assert_eq!(is_released(&CLASS, deleted(&CLASS, ""), Some(&users)), expected);
    }
}
