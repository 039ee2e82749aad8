use std::sync::LazyLock;

use objects::children::job::Attempt;
use objects::children::{self, daemon_set, job, revision, stateful_set};
use objects::edit::Edit;
use objects::kind::{self, Kind};
use objects::meta::Meta;
use objects::placement::NodeChoice;
use serde_json::{Value, json};

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);

fn row(object: &Value) -> &'static Kind {
    KINDS.iter().find(|row| object["kind"] == *row.kind).unwrap()
}

/// The object as the server has it before admission.
fn received(mut object: Value) -> Value {
    let row = row(&object);
    row.schema.conform(&mut object).unwrap();
    row.apply_defaults(&mut object);
    object.set("/metadata/managedFields", json!([{"manager": "test"}]));
    if object.name().is_empty() {
        object.set("/metadata/name", format!("{}x2x4z", object.text("/metadata/generateName")));
    }
    object
}

fn owner(api_version: &str, kind: &str, mut spec: Value) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "web:1"}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    match kind {
        "CronJob" => spec.set("/jobTemplate/spec/template", template),
        _ => spec.set("/template", template),
    }
    if api_version == "apps/v1" {
        spec.set("/selector/matchLabels/app", "web");
    }
    let metadata = json!({"namespace": "shop", "name": "web", "uid": "u1"});
    received(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

fn database() -> Value {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}});
    owner("apps/v1", "StatefulSet", json!({"replicas": 2, "volumeClaimTemplates": [claim]}))
}

fn pod_of(set: &Value, ordinal: i64, revision: &Value) -> Value {
    stateful_set::pod(set, ordinal, revision.name(), &revision::template(revision))
}

/// Checks `child` in a namespace that holds `world`, whose first object is the owner.
fn check(world: &[&Value], child: &Value) -> Result<(), String> {
    let look_up = |group: &str, plural: &str, name: &str| {
        let is_it =
            |it: &&&Value| (&*row(it).group, &*row(it).plural, it.name()) == (group, plural, name);
        world.iter().find(is_it).map(|&found| found.clone())
    };
    children::check(world[0].text("/kind"), &received(child.clone()), &look_up)
}

/// Each kind of owner with each kind of child, and where in that child a pod's spec is.
fn families() -> Vec<(Value, Value, &'static str)> {
    let app = |kind| owner("apps/v1", kind, json!({}));
    let indexed = json!({"completionMode": "Indexed", "completions": 3, "backoffLimitPerIndex": 1});
    let attempt = Attempt { index: 2, failures: 1, ignored_failures: 0 };
    let family =
        |owner: Value, at, build: &dyn Fn(&Value) -> Value| (owner.clone(), build(&owner), at);
    let (template, kept) = ("/spec/template/spec", "/data/spec/template/spec");
    vec![
        family(app("ReplicaSet"), "/spec", &children::replica),
        family(owner("v1", "ReplicationController", json!({})), "/spec", &children::replica),
        family(app("Deployment"), template, &|it| children::replica_set(it, 0, json!({"a": "b"}))),
        family(app("DaemonSet"), "/spec", &|it| daemon_set::pod(it, "n1", "abc")),
        family(app("DaemonSet"), kept, &|it| revision::current(it, 3)),
        family(database(), kept, &|it| revision::current(it, 1)),
        family(database(), "/spec", &|it| pod_of(it, 1, &revision::current(it, 1))),
        family(database(), "", &|it| stateful_set::claims(it, 1).next().unwrap()),
        family(owner("batch/v1", "Job", json!({})), "/spec", &|it| job::pod(it, None)),
        family(owner("batch/v1", "Job", indexed), "/spec", &|it| job::pod(it, Some(attempt))),
        family(owner("batch/v1", "CronJob", json!({})), template, &|it| {
            job::scheduled(it, "2025-01-01T00:00:00Z".parse().unwrap())
        }),
    ]
}

#[test]
fn every_child_passes_as_built_and_fails_once_altered() {
    for (owner, child, spec) in families() {
        let world = [&owner, &revision::current(&owner, 1)];
        let case = format!("{} of a {}", child["kind"], owner["kind"]);
        assert_eq!(check(&world, &child), Ok(()), "{case}");
        let inner = match spec {
            "" => ("/spec/volumeName".into(), json!("other")),
            spec => (format!("{spec}/serviceAccountName"), json!("admin")),
        };
        let outer = [
            ("/metadata/labels/extra".into(), json!("1")),
            ("/metadata/finalizers".into(), json!(["example.com/keep"])),
            ("/metadata/name".into(), json!("chosen-1")),
        ];
        for (pointer, value) in outer.into_iter().chain([inner]) {
            let mut altered = child.clone();
            altered.set(&pointer, value);
            assert!(check(&world, &altered).is_err(), "{pointer} in a {case}");
        }
    }
}

#[test]
fn a_refusal_names_the_field_and_not_its_value() {
    let set = owner("apps/v1", "ReplicaSet", json!({}));
    let mut pod = children::replica(&set);
    pod["spec"]["containers"][0]["image"] = json!("other:1");
    let expected = "spec.containers[0].image is not what ReplicaSet \"web\" describes";
    assert_eq!(check(&[&set], &pod), Err(expected.into()));
}

#[test]
fn a_child_needs_the_very_owner_that_it_names() {
    let set = owner("apps/v1", "ReplicaSet", json!({}));
    let (mut successor, mut pod) = (set.clone(), children::replica(&set));
    successor.set("/metadata/uid", "u2");
    assert!(check(&[&successor], &pod).unwrap_err().contains("is gone"));
    let other_kind = owner("apps/v1", "DaemonSet", json!({}));
    assert!(check(&[&other_kind, &set], &pod).unwrap_err().contains("names no DaemonSet"));
    pod.remove("/metadata/ownerReferences");
    assert!(check(&[&set], &pod).unwrap_err().contains("names no ReplicaSet"));
    let deployment = owner("apps/v1", "Deployment", json!({}));
    let refusal = check(&[&deployment], &children::replica(&deployment));
    assert_eq!(refusal, Err("a Deployment makes no Pod".into()));
}

#[test]
fn a_stateful_pod_needs_an_ordinal_and_a_revision_of_its_own_set() {
    let mut set = database();
    let earlier = revision::current(&set, 1);
    set["spec"]["template"]["spec"]["containers"][0]["image"] = json!("web:2");
    assert_eq!(check(&[&set, &earlier], &pod_of(&set, 0, &earlier)), Ok(()));
    assert!(check(&[&set, &earlier], &pod_of(&set, 2, &earlier)).is_err());
    assert!(check(&[&set], &pod_of(&set, 0, &earlier)).is_err());
    for (pointer, value) in [
        ("/metadata/ownerReferences", Value::Null),
        ("/data/spec/template/metadata/labels/app", json!("other")),
    ] {
        let mut foreign = earlier.clone();
        foreign.set(pointer, value);
        assert!(check(&[&set, &foreign], &pod_of(&set, 0, &foreign)).is_err(), "{pointer}");
    }
}

#[test]
fn an_indexed_pod_needs_an_index_of_its_job() {
    let job = owner("batch/v1", "Job", json!({"completionMode": "Indexed", "completions": 3}));
    for attempt in [None, Some(Attempt { index: 3, ..Attempt::default() })] {
        assert!(check(&[&job], &job::pod(&job, attempt)).is_err());
    }
}

#[test]
fn a_daemon_s_node_narrows_the_template_s_choice_and_never_widens_it() {
    let mut set = owner("apps/v1", "DaemonSet", json!({}));
    let edge = json!({"matchExpressions": [{"key": "edge", "operator": "Exists"}]});
    let affinity = set.make("/spec/template/spec/affinity/nodeAffinity");
    affinity[objects::placement::REQUIRED] = json!({"nodeSelectorTerms": [{}, edge]});
    let pod = daemon_set::pod(&set, "n1", "abc");
    assert_eq!((daemon_set::node_of(&pod), check(&[&set], &pod)), (Some("n1"), Ok(())));
    for (name, label, allowed) in
        [("n1", "edge", true), ("n1", "core", false), ("n2", "edge", false)]
    {
        let node = json!({"metadata": {"name": name, "labels": {label: ""}}});
        assert_eq!(NodeChoice::read(&pod).allows(&node), allowed, "{name} {label}");
    }
    let mut bound = pod;
    bound.set("/spec/nodeName", "n1");
    assert!(check(&[&set], &bound).is_err());
}
