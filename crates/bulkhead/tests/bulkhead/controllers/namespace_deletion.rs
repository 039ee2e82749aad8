//! Deleting a namespace.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::fleet::pods;

use super::harness::{Stage, Widgets};
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    namespace_waits_for_its_pods_and_then_for_finalizers,
    kubectl_deletes_a_namespace_and_nothing_outside_it,
];

fn namespace_waits_for_its_pods_and_then_for_finalizers(stage: &Stage<'_>) {
    let (namespace, widgets) = (format!("namespaces/{}", stage.namespace), Widgets::define(stage));
    widgets.create(json!({"name": "held", "finalizers": ["a.test/hold"]}));
    stage.create("secrets", &json!({"metadata": {"name": "key"}}));
    stage.create_pod("slow", "slow", json!({}));
    stage.steer("slow", "Lingering");
    stage.wait_for_ready_pods("slow", 1);
    let wait_for_condition = |kind: &str, naming: &str| {
        stage.wait_for(&namespace, &format!("{kind}: {naming}"), |namespace| {
            let names_it = |condition: &Value| condition.text("/message").contains(naming);
            namespace.condition_holds(kind) && namespace.condition(kind).is_some_and(names_it)
        })
    };

    stage.delete(&namespace);
    wait_for_condition("NamespaceContentRemaining", "pods (1)");
    stage.get("secrets/key");

    stage.patch("pods/slow", &json!({"metadata": {"annotations": {pods::STATE: null}}}));
    wait_for_condition("NamespaceFinalizersRemaining", "a.test/hold (1)");
    assert_eq!(stage.list("secrets"), [Value::Null; 0]);

    stage.admin.merge(&widgets.path("held"), &json!({"metadata": {"finalizers": null}})).ok();
    stage.wait_until_gone(&namespace);
}

fn kubectl_deletes_a_namespace_and_nothing_outside_it(stage: &Stage<'_>) {
    let outside = format!("/api/v1/namespaces/default/configmaps/{}", stage.namespace);
    let map = json!({"metadata": {"name": stage.namespace}});
    stage.admin.post("/api/v1/namespaces/default/configmaps", &map).ok();
    stage.create("configmaps", &map);
    stage.create(
        "services",
        &json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}}),
    );
    stage.create("resourcequotas", &json!({"metadata": {"name": "none"}}));
    stage.kubectl(&["create", "role", "reader", "--verb=get", "--resource=pods"]);
    stage.kubectl(&["create", "job", "once", "--image=app:1"]);

    stage.kubectl(&["delete", "namespace", &stage.namespace]);
    for resource in ["configmaps", "services", "resourcequotas", "roles", "jobs", "pods", "events"]
    {
        assert_eq!(stage.list(resource), [Value::Null; 0], "{resource}");
    }
    stage.admin.get(&outside).ok();
}
