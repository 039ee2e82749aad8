//! Roles and bindings are weighed while everyone else waits, so no size of them may take long.

use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{Api, RBAC, rule};

fn role(name: &str, rule: &Value) -> Value {
    json!({"metadata": {"name": name}, "rules": [rule]})
}

#[tokio::test]
async fn long_lists_that_multiply_to_nothing_are_not_walked() {
    let api = Api::start().await;
    api.grant("author", "ann", rule(&["create"], "clusterroles")).await;
    let empty = json!({"verbs": vec!["get"; 90_000], "apiGroups": vec!["a"; 90_000]});
    api.user("ann").post(&format!("{RBAC}/clusterroles"), &role("r", &empty)).await.expect(422);
}

#[tokio::test]
async fn comparing_two_very_long_rules_takes_the_escalate_verb() {
    let api = Api::start().await;
    let naming = |count| {
        let names: Vec<_> = (0..count).map(|number| format!("n{number}")).collect();
        json!({"verbs": ["get"], "apiGroups": [""], "resources": ["pods"], "resourceNames": names})
    };
    api.grant("author", "ann", rule(&["create"], "clusterroles")).await;
    api.grant("reader", "ann", naming(20_000)).await;
    let (ann, roles) = (api.user("ann"), format!("{RBAC}/clusterroles"));
    ann.create(&roles, &role("short", &naming(100))).await;
    let refusal = ann.post(&roles, &role("long", &naming(20_000))).await.expect(403);
    assert!(refusal.text("/message").contains("takes escalate"), "{refusal}");
}

#[tokio::test]
async fn a_role_counts_once_however_often_it_is_bound() {
    let api = Api::start().await;
    api.grant("reader", "ann", rule(&["get"], "widgets")).await;
    let ann = json!({"kind": "User", "name": "ann"});
    let binding = json!({"metadata": {"name": "again"}, "roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [ann, ann]});
    api.admin.create(&format!("{RBAC}/clusterrolebindings"), &binding).await;
    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
    let review = api.user("ann").create(reviews, &json!({"spec": {"namespace": "default"}})).await;
    let rules = review.items("/status/resourceRules").iter();
    assert_eq!(rules.filter(|rule| rule["resources"][0] == "widgets").count(), 1);
}
