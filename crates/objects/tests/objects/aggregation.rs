//! Aggregated ClusterRoles.

use objects::aggregation;
use objects::meta::Meta;
use serde_json::{Value, json};

/// A role with one rule, whose verb is its name, that collects the rules of another role.
fn role(name: &str, selected: Option<&str>) -> Value {
    let metadata = json!({"name": name, "labels": {"is": name}});
    let rule = selected.map(|it| json!({"clusterRoleSelectors": [{"matchLabels": {"is": it}}]}));
    json!({"metadata": metadata, "rules": [{"verbs": [name]}], "aggregationRule": rule})
}

#[test]
fn completion_follows_chains_and_circles_and_keeps_what_a_role_came_with() {
    let mut roles = [
        role("a", Some("b")),
        role("b", Some("c")),
        role("c", None),
        role("x", Some("y")),
        role("y", Some("x")),
    ];
    aggregation::complete(&mut roles);
    let verbs = |role: Value| {
        String::from_iter(role.items("/rules").iter().map(|rule| rule.text("/verbs/0")))
    };
    assert_eq!(roles.map(verbs), ["abc", "bc", "c", "xy", "yx"]);
}
