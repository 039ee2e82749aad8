use kube::core::Status;
use objects::edit::Edit;
use serde_json::{Value, json};

use super::chore::{Verdict, proves_absence};
use super::graph::Address;
use super::object::{FOREGROUND, ORPHAN, OWNERS};
use super::*;
use crate::control::{Failure, Key};

const WIDGETS: Resource = Resource::v1("a.test", "Widget", "widgets");
const ALL: [Served; 3] = [
    Served { resource: Resource::PODS, is_namespaced: true },
    Served { resource: Resource::NODES, is_namespaced: false },
    Served { resource: WIDGETS, is_namespaced: true },
];

/// Reads `Kind namespace/name [finalizer] [Kind:owner]...`. A uid is the name, a finalizer makes
/// the object a deleted one, and a `!` after an owner blocks it.
fn object(text: &str) -> Value {
    let mut words = text.split(' ');
    let (kind, (namespace, name)) = (words.next(), words.next().unwrap().split_once('/').unwrap());
    let mut object =
        json!({"kind": kind, "metadata": {"namespace": namespace, "name": name, "uid": name}});
    for word in words {
        if let Some((kind, owner)) = word.split_once(':') {
            let version = if kind == "Widget" { "a.test/v0" } else { "v1" };
            let name = owner.trim_end_matches('!');
            object.push(OWNERS, json!({"apiVersion": version, "kind": kind, "name": name, "uid": name, "blockOwnerDeletion": name != owner}));
        } else {
            object.push("/metadata/finalizers", word.replace("foreground", FOREGROUND));
            object.set("/metadata/deletionTimestamp", "2025-01-01T00:00:00Z");
        }
    }
    object
}

fn list(resource: Resource, objects: &[&str]) -> News {
    let objects = objects.iter().map(|text| object(text)).filter(|it| it["kind"] == resource.kind);
    News::Objects(
        resource,
        Update::outlined(&Object::outline(), &Vec::from_iter(objects), |it| Some(Object::of(it))),
    )
}

fn world(objects: &[&str]) -> Vec<News> {
    let lists = ALL.map(|served| list(served.resource, objects));
    [News::Served(ALL.into())].into_iter().chain(lists).collect()
}

fn plans(collector: &mut Collector, news: Vec<News>) -> Vec<Plan<Chore>> {
    let mut touched = BTreeSet::new();
    news.into_iter().for_each(|news| collector.observe(news, &mut touched));
    touched.iter().map(|place| collector.plan(place, Timestamp::UNIX_EPOCH)).collect()
}

/// The Events and the chores that follow from some news.
fn outcome(collector: &mut Collector, news: Vec<News>) -> String {
    let mut lines = Vec::new();
    for plan in plans(collector, news) {
        lines.extend(plan.events.iter().map(|event| event.reason.to_owned()));
        lines.extend(plan.actions().map(Chore::to_string));
    }
    lines.join("; ")
}

#[test]
fn chores_follow_from_the_graph() {
    let cases: [(&[&str], &str); 15] = [
        (&["Widget n/w", "Pod n/p Widget:w"], ""),
        (&["Node /x", "Pod n/p Node:x"], ""),
        (&["Pod n/p Widget:w"], "collect Pod n/p"),
        (&["Pod n/p other Widget:w"], ""),
        (&["Pod n/p Unheard:u"], ""),
        (&["Widget m/w", "Pod n/p Widget:w"], "OwnerRefInvalidNamespace; collect Pod n/p"),
        (&["Node /x Widget:w"], "OwnerRefInvalidNamespace"),
        (&["Widget n/w orphan", "Pod n/p Widget:w"], "orphan the dependents of Widget n/w"),
        (&["Widget n/w foreground", "Pod n/p Widget:w!"], "collect Pod n/p"),
        (&["Widget n/w foreground", "Pod n/p other Widget:w!"], ""),
        (&["Widget n/w foreground", "Pod n/p other Widget:w"], "finish the deletion of Widget n/w"),
        (
            &["Widget n/w foreground", "Pod m/p other Widget:w!"],
            "finish the deletion of Widget n/w",
        ),
        (
            &["Widget n/w foreground", "Pod n/p foreground Widget:w!"],
            "finish the deletion of Pod n/p",
        ),
        (
            &["Pod n/a foreground Pod:b!", "Pod n/b foreground Pod:a!"],
            "finish the deletion of Pod n/a; finish the deletion of Pod n/b",
        ),
        (&["Pod n/a foreground Pod:b!", "Pod n/b foreground Pod:a!", "Pod n/c other Pod:b!"], ""),
    ];
    for (objects, expected) in cases {
        assert_eq!(outcome(&mut Collector::default(), world(objects)), expected, "{objects:?}");
    }
}

#[test]
fn nothing_is_concluded_from_a_list_that_has_not_come() {
    let (mut collector, pods) = (Collector::default(), ["Pod n/a Widget:w", "Pod n/b foreground"]);
    let news = vec![News::Served(ALL.into()), list(Resource::PODS, &pods)];
    assert_eq!(outcome(&mut collector, news), "");
    assert_eq!(outcome(&mut collector, vec![list(WIDGETS, &[])]), "collect Pod n/a");
    let last = outcome(&mut collector, vec![list(Resource::NODES, &[])]);
    assert!(last.ends_with("finish the deletion of Pod n/b"), "{last}");
}

#[test]
fn an_owner_that_is_replaced_or_loses_its_kind_is_looked_for_where_it_was() {
    let key = Key::new("n", "w");
    let successor = Object { uid: "new".into(), ..Object::of(&object("Widget n/w")) };
    for (news, address) in [
        (
            News::Objects(WIDGETS, Update::One(key.clone(), Some(successor))),
            Address::Object(Place { resource: WIDGETS, key }),
        ),
        (News::Served(ALL[..2].into()), Address::Definition("widgets.a.test".into())),
    ] {
        let mut collector = Collector::default();
        plans(&mut collector, world(&["Widget n/w", "Pod n/p Widget:w Unheard:u"]));
        let plans = plans(&mut collector, vec![news]);
        let tasks = Vec::from_iter(plans.iter().flat_map(Plan::actions).map(|chore| &chore.task));
        let owners = vec![address, Address::Unknown];
        assert_eq!(tasks, [&Task::Collect { owners, has_dependents: false }]);
    }
}

#[test]
fn an_object_is_deleted_only_when_no_owner_keeps_it() {
    use Stage::*;
    let pod = object("Pod n/p Widget:a Widget:b");
    let second = || Verdict::Disown(vec![pod["metadata"]["ownerReferences"][1].clone()]);
    for (owners, has_dependents, verdict) in [
        ([Some(Living), Some(Orphaning)], false, Verdict::Keep),
        ([None, Some(Leaving)], false, second()),
        ([Some(Waiting), Some(Living)], true, second()),
        ([None, None], true, Verdict::Delete("Background")),
        ([None, Some(Waiting)], false, Verdict::Delete("Background")),
        ([None, Some(Waiting)], true, Verdict::Delete("Foreground")),
    ] {
        assert_eq!(Verdict::on(&pod, &owners, has_dependents), verdict, "{owners:?}");
    }
    for (finalizer, policy) in [(ORPHAN, "Orphan"), ("foreground", "Foreground")] {
        let pod = object(&format!("Pod n/p {finalizer} Widget:a"));
        assert_eq!(Verdict::on(&pod, &[None], false), Verdict::Delete(policy));
    }
}

#[test]
fn only_a_404_that_names_the_object_proves_it_gone() {
    for (code, name, is_proof) in [(404, "w", true), (404, "", false), (403, "w", false)] {
        let status = json!({"code": code, "details": {"name": name}});
        let failure = Failure::Refused(serde_json::from_value::<Status>(status).unwrap().into());
        assert_eq!(proves_absence(&failure, &Key::new("n", "w")), is_proof);
    }
}
