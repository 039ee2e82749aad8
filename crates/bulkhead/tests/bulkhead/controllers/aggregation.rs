//! Aggregated ClusterRoles.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::Stage;
use super::{Scenario, Unseen, scenarios};

pub(super) const SCENARIOS: &[Scenario] =
    scenarios![aggregated_role_follows_its_parts, default_roles_are_not_rewritten];

pub(super) const ESCALATE: Unseen = Unseen {
    controller: "clusterrole-aggregation-controller",
    verb: "escalate",
    provoke: |stage| _ = create_roles(stage),
};

/// Makes an aggregated role and its one part, and returns what they are called.
fn create_roles(stage: &Stage<'_>) -> [String; 2] {
    let [whole, part] = ["whole", "part"].map(|name| format!("{}-{name}", stage.namespace));
    let labels = json!({"part-of": whole});
    let rule = json!({"clusterRoleSelectors": [{"matchLabels": labels}]});
    stage.create("clusterroles", &json!({"metadata": {"name": whole}, "aggregationRule": rule}));
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    stage.create(
        "clusterroles",
        &json!({"metadata": {"name": part, "labels": labels}, "rules": rules}),
    );
    [whole, part].map(|name| format!("clusterroles/{name}"))
}

fn aggregated_role_follows_its_parts(stage: &Stage<'_>) {
    let [whole, part] = create_roles(stage);
    let rules = stage.get(&part)["rules"].take();
    stage.wait_for(&whole, "given its part's rules", |role| role["rules"] == rules);
    stage.patch(&whole, &json!({"rules": [{"nonResourceURLs": ["*"], "verbs": ["get"]}]}));
    stage.wait_for(&whole, "put right", |role| role["rules"] == rules);
    stage.delete(&part);
    stage.wait_for(&whole, "empty", |role| role.items("/rules").is_empty());
}

fn default_roles_are_not_rewritten(stage: &Stage<'_>) {
    // Once a later role has been seen to, so have these.
    let [whole, _] = create_roles(stage);
    stage.wait_for(&whole, "aggregated", |role| role.has("/rules/0"));
    for name in ["admin", "edit", "view"] {
        let role = stage.get(&format!("clusterroles/{name}"));
        let is_controller = |entry: &Value| entry["manager"] == ESCALATE.controller;
        assert!(!role.items("/metadata/managedFields").iter().any(is_controller), "{name}");
    }
}
