use objects::volumes::{BIND_COMPLETED, Claim, Class, Volume, local};

use super::*;

fn using(name: &str, claims: &[&str]) -> Value {
    let volumes = claims.iter().map(|it| json!({"persistentVolumeClaim": {"claimName": it}}));
    pod(name, json!({"volumes": Value::from_iter(volumes)}))
}

fn claim(name: &str, class: &str, mode: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": [mode]});
    json!({"metadata": {"namespace": "shop", "name": name, "uid": name}, "spec": spec})
}

fn disk(name: &str, node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [node]}]});
    let spec = json!({
        "storageClassName": "by-hand",
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    json!({"metadata": {"name": name}, "spec": spec})
}

fn bound(name: &str, mode: &str, node: &str) -> [Value; 2] {
    let claim = claim(name, "by-hand", mode);
    let holder = json!({"spec": {"claimRef": claim["metadata"]}});
    let done =
        json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": name}});
    [with(claim, done), with(disk(name, node), holder)]
}

/// Of the nodes `a`, `b` and `c`, the first keeps no folders and the last is in the west.
fn stocked(pods: &[Value], objects: &[Value]) -> Cluster {
    let store = json!({"metadata": {"annotations": {local::STORE: "1"}}});
    let west = with(store.clone(), json!({"metadata": {"labels": {"zone": "west"}}}));
    let mut cluster = cluster(&[node("a", json!({})), node("b", store), node("c", west)], pods);
    assert!(cluster.plan(usize::MAX).is_empty(), "it planned without knowing the claims");
    stock(&mut cluster, objects);
    cluster
}

fn stock(cluster: &mut Cluster, objects: &[Value]) {
    let class = |name, provisioner| {
        let class = json!({"metadata": {"name": name}, "provisioner": provisioner});
        with(local::default_class(), class)
    };
    let west = json!([{"matchLabelExpressions": [{"key": "zone", "values": ["west"]}]}]);
    let classes = [
        local::default_class(),
        class("by-hand", "kubernetes.io/no-provisioner"),
        with(class("western", "disks.test"), json!({"allowedTopologies": west})),
        with(class("eager", "disks.test"), json!({"volumeBindingMode": "Immediate"})),
    ];
    let (volumes, claims): (Vec<_>, Vec<_>) =
        objects.iter().cloned().partition(|it| it.namespace().is_empty());
    for news in [
        storage::News::Claim(Update::listing(&claims, |it| Some(Claim::read(it)))),
        storage::News::Volume(Update::listing(&volumes, |it| Some(Volume::read(it)))),
        storage::News::Class(Update::listing(&classes, |it| Some(Class::read(it)))),
    ] {
        cluster.observe(News::Storage(news.into()));
    }
}

#[test]
fn a_pod_goes_where_its_claim_has_or_can_get_a_volume() {
    let open = |class| claim("data", class, "ReadWriteOnce");
    let [had, volume] = bound("data", "ReadWriteOnce", "c");
    let leaving = json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}});
    let selected = json!({"metadata": {"annotations": {SELECTED_NODE: "gone"}}});
    for (objects, expected) in [
        (vec![had.clone(), volume.clone()], "p on c"),
        (
            bound("data", "ReadWriteOnce", "gone").into(),
            "3 out of reach of the volume of claim data",
        ),
        (vec![had.clone()], "has lost its volume"),
        (vec![with(had, leaving), volume], "is being deleted"),
        (vec![], "claim data does not exist"),
        (vec![open("eager")], "is not bound yet"),
        (vec![open("node-local")], "p selects b"),
        (vec![with(open("node-local"), selected)], "3 out of reach"),
        (vec![open("western")], "p selects c"),
        (vec![open("by-hand"), disk("v", "c")], "p selects c"),
        (vec![open("by-hand")], "3 without a volume for claim data (no free volume"),
        (vec![claim("data", "node-local", "ReadWriteMany")], "ask for ReadWriteOnce"),
    ] {
        let outcome = settle(&mut stocked(&[using("p", &["data"])], &objects));
        assert!(outcome.concat().contains(expected), "{expected}: {outcome:?}");
    }
}

#[test]
fn each_of_a_pods_claims_needs_a_volume_of_its_own_on_one_node() {
    let claims = ["x", "y"].map(|name| claim(name, "by-hand", "ReadWriteOnce"));
    let disks = [disk("1", "a"), disk("2", "b"), disk("3", "b")];
    let mut cluster = stocked(&[using("p", &["x", "y"])], &[&claims[..], &disks].concat());
    assert_eq!(settle(&mut cluster), ["p selects b"]);
    stock(&mut cluster, &["x", "y"].map(|name| bound(name, "ReadWriteOnce", "b")).concat());
    assert_eq!(settle(&mut cluster), ["p on b"]);
}

#[test]
fn a_pod_that_waits_for_its_volume_holds_its_place() {
    let large = |name| with(using(name, &[name]), json!({"spec": requesting(json!({"cpu": "2"}))}));
    let claims = ["p", "q"].map(|name| claim(name, "node-local", "ReadWriteOnce"));
    let mut cluster = stocked(&[large("p")], &claims);
    assert_eq!(settle(&mut cluster), ["p selects b"]);
    tell(&mut cluster, &large("q"));
    assert_eq!(settle(&mut cluster), ["q selects c"]);
}

#[test]
fn only_one_pod_at_a_time_has_a_read_write_once_pod_claim() {
    let pods = ["p", "q"].map(|name| using(name, &["data"]));
    let shared = settle(&mut stocked(&pods, &bound("data", "ReadWriteOnce", "b")));
    assert_eq!(shared, ["p on b", "q on b"]);
    let mut cluster = stocked(&pods, &bound("data", "ReadWriteOncePod", "b"));
    let refusal = "The pod's claim data is ReadWriteOncePod, and another pod has it.";
    assert_eq!(settle(&mut cluster), ["p on b", refusal]);
    cluster.observe(News::Pod(Update::One(Key::of(&pods[0]), None)));
    assert_eq!(settle(&mut cluster), ["q on b"]);
}

#[test]
fn an_ephemeral_volume_takes_no_claim_that_another_has_made() {
    let pods = [pod("p", json!({"volumes": [{"name": "tmp", "ephemeral": {}}]}))];
    for (owner, expected) in [("p", "p selects b"), ("other", "was not made for this pod")] {
        let owned = json!({"metadata": {"ownerReferences": [{"uid": owner, "controller": true}]}});
        let claims = [with(claim("p-tmp", "node-local", "ReadWriteOnce"), owned)];
        assert!(settle(&mut stocked(&pods, &claims)).concat().contains(expected), "{owner}");
    }
}
