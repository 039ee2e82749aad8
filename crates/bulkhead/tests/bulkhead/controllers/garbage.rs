//! What becomes of objects when their owners go.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::wait;

use super::harness::{Stage, Widgets};
use super::{Scenario, scenarios};

const OWNERS: &str = "/metadata/ownerReferences";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    dependents_follow_their_last_owner,
    foreground_deletion_waits_for_blocking_dependents_at_any_depth,
    orphans_lose_the_reference_and_stay,
    owners_in_a_circle_are_deleted_in_the_foreground,
    custom_resources_own_and_are_owned,
    owner_in_another_namespace_is_absent_and_one_that_cannot_be_looked_up_is_not,
];

fn references(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "blockOwnerDeletion": true});
    owners.iter().map(reference).collect()
}

/// Creates `RESOURCE/NAME`.
fn create(stage: &Stage<'_>, what: &str, owners: &[&Value]) -> Value {
    let (resource, name) = what.split_once('/').unwrap();
    let metadata = json!({"name": name, "ownerReferences": references(owners)});
    stage.create(resource, &json!({"metadata": metadata}))
}

fn delete(stage: &Stage<'_>, what: &str, policy: &str) {
    stage.delete(&format!("{what}?propagationPolicy={policy}"));
}

fn dependents_follow_their_last_owner(stage: &Stage<'_>) {
    let [first, second] =
        ["configmaps/first", "configmaps/second"].map(|it| create(stage, it, &[]));
    let shared = create(stage, "secrets/shared", &[&first, &second]);
    create(stage, "configmaps/grandchild", &[&shared]);

    stage.delete("configmaps/first");
    stage.wait_for("secrets/shared", "left one owner", |it| {
        *it.at(OWNERS) == references(&[&second])
    });
    stage.get("configmaps/grandchild");
    stage.delete("configmaps/second");
    stage.wait_until_gone("configmaps/grandchild");
}

fn foreground_deletion_waits_for_blocking_dependents_at_any_depth(stage: &Stage<'_>) {
    let top = create(stage, "configmaps/top", &[]);
    let middle = create(stage, "configmaps/middle", &[&top]);
    let mut lax = references(&[&top]);
    lax[0]["blockOwnerDeletion"] = false.into();
    for (name, owners) in [("blocking", references(&[&middle])), ("lax", lax)] {
        let metadata =
            json!({"name": name, "finalizers": ["a.test/hold"], "ownerReferences": owners});
        stage.create("configmaps", &json!({"metadata": metadata}));
    }

    delete(stage, "configmaps/top", "Foreground");
    for name in ["blocking", "lax", "middle", "top"] {
        stage.wait_for(&format!("configmaps/{name}"), "terminating", Meta::is_terminating);
    }
    stage.patch("configmaps/blocking", &json!({"metadata": {"finalizers": null}}));
    stage.wait_until_gone("configmaps/top");
    assert_eq!(stage.admin.get(&stage.path("configmaps/middle")).status, 404);
    stage.get("configmaps/lax");
}

fn orphans_lose_the_reference_and_stay(stage: &Stage<'_>) {
    let owner = create(stage, "configmaps/owner", &[]);
    let secret = json!({"metadata": {"name": "orphan", "ownerReferences": references(&[&owner])}, "data": {"key": "a2VwdA=="}});
    stage.create("secrets", &secret);
    delete(stage, "configmaps/owner", "Orphan");
    stage.wait_until_gone("configmaps/owner");
    let orphan = stage.get("secrets/orphan");
    assert_eq!((orphan.at(OWNERS), &orphan["data"]), (&Value::Null, &secret["data"]));
}

fn owners_in_a_circle_are_deleted_in_the_foreground(stage: &Stage<'_>) {
    let a = create(stage, "configmaps/a", &[]);
    let b = create(stage, "configmaps/b", &[&a]);
    let c = create(stage, "configmaps/c", &[&b]);
    stage.patch("configmaps/a", &json!({"metadata": {"ownerReferences": references(&[&c])}}));
    delete(stage, "configmaps/a", "Foreground");
    stage.wait_until_gone("configmaps/a");
    stage.wait_until_gone("configmaps/b");
    stage.wait_until_gone("configmaps/c");
}

fn custom_resources_own_and_are_owned(stage: &Stage<'_>) {
    let (widgets, owner) = (Widgets::define(stage), create(stage, "configmaps/owner", &[]));
    widgets.create(json!({"name": "owned", "ownerReferences": references(&[&owner])}));
    let widget = widgets.create(json!({"name": "owning"}));
    create(stage, "configmaps/dependent", &[&widget]);

    stage.delete("configmaps/owner");
    wait::until("the widget to go", || stage.admin.get(&widgets.path("owned")).status == 404);
    stage.get("configmaps/dependent");
    stage.delete(&format!("customresourcedefinitions/{}", widgets.name));
    stage.wait_until_gone("configmaps/dependent");
}

fn owner_in_another_namespace_is_absent_and_one_that_cannot_be_looked_up_is_not(stage: &Stage<'_>) {
    let name = format!("{}-owner", stage.namespace);
    let abroad = json!({"metadata": {"name": name}});
    let abroad = stage.admin.post("/api/v1/namespaces/default/configmaps", &abroad).ok();
    let unknown = json!({"apiVersion": "none.test/v1", "kind": "Unheard", "metadata": {"name": "u", "uid": "1"}});
    let role = format!("clusterroles/{name}");
    create(stage, &role, &[&abroad]);
    create(stage, "configmaps/kept", &[&unknown]);
    create(stage, "configmaps/stray", &[&abroad]);

    stage.wait_until_gone("configmaps/stray");
    stage.wait_for_event("stray", "OwnerRefInvalidNamespace");
    stage.get("configmaps/kept");
    stage.get(&role);
}
