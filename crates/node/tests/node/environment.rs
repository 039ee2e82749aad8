use node::container::environment::Environment;
use node::container::{downward, resources};
use serde_json::{Value, json};

use crate::fixtures::{facts, pod, pod_with_container};

fn environment(container: Value) -> Result<Environment, String> {
    let facts = facts(pod_with_container(container));
    Environment::of(&facts.pod.spec.containers[0], &facts)
}

fn variables(container: Value) -> Vec<String> {
    let variables = environment(container).unwrap().into_variables();
    variables.iter().map(|each| format!("{}={}", each.name, each.value)).collect()
}

fn from(source: Value) -> Value {
    json!({"env": [{"name": "V", "valueFrom": source}]})
}

#[test]
fn references_expand_as_on_stock() {
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "$$(A)"}]);
    let mut environment = environment(json!({"env": env})).unwrap();
    for (text, expanded) in [
        ("$(A)-$(A)", "1-1"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$(B)", "$(A)"),
        ("$(UNSET) $A ${A}", "$(UNSET) $A ${A}"),
        ("$(A", "$(A"),
        ("$(A)$($$(", "1$($("),
        ("$() é$é $", "$() é$é $"),
        ("$(A$(A))", "$(A$(A))"),
    ] {
        assert_eq!(environment.expand(text).unwrap(), expanded);
    }
    assert_eq!(environment.expand_strictly("logs/$(A)").unwrap(), "logs/1");
    assert!(environment.expand_strictly("logs/$(UNSET)").unwrap_err().contains("UNSET"));
}

#[test]
fn later_sources_win_and_only_earlier_variables_expand() {
    let found = variables(json!({
        "envFrom": [
            {"configMapRef": {"name": "settings"}},
            {"secretRef": {"name": "db"}},
            {"configMapRef": {"name": "settings"}, "prefix": "x_"},
            {"secretRef": {"name": "absent", "optional": true}},
        ],
        "env": [
            {"name": "URL", "value": "$(user):$(password)@$(HOST)"},
            {"name": "HOST", "value": "db"},
            {"name": "mode", "value": "slow"},
            {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "db", "key": "k", "optional": true}}},
        ],
    }));
    let expected = "HOST=db URL=admin:hunter2@$(HOST) mode=slow password=hunter2 user=admin \
                    x_mode=fast x_user=guest";
    assert_eq!(found.join(" "), expected);
}

#[test]
fn a_source_that_cannot_be_used_is_named_and_its_value_is_not() {
    let key = |name, key, optional| {
        from(json!({"secretKeyRef": {"name": name, "key": key, "optional": optional}}))
    };
    for (container, expected) in [
        (key("absent", "k", false), "secret \"absent\" not found"),
        (key("db", "k", false), "secret \"db\" has no key \"k\""),
        (key("denied", "k", true), "secret \"denied\" cannot be read"),
        (key("binary", "raw", false), "is not text"),
        (key("binary", "nul", false), "NUL"),
        (json!({"envFrom": [{"configMapRef": {"name": "db"}}]}), "configmap \"db\" not found"),
        (json!({"env": [{"name": "A=B"}]}), "cannot name a variable"),
    ] {
        let error = environment(container).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let environment = environment(json!({"envFrom": [{"secretRef": {"name": "db"}}]})).unwrap();
    let printed = format!("{environment:?} {:?}", facts(pod(json!({}))));
    assert!(printed.contains("password"));
    assert!(!printed.contains("hunter2") && !printed.contains("104, 117"), "{printed}");
}

#[test]
fn fields_of_the_pod_are_offered() {
    let mut pod = pod(json!({"serviceAccountName": "robot"}));
    pod.metadata.annotations = Some([("note".into(), "a \"b\"\n\u{1}é".into())].into());
    let facts = facts(pod);
    for (path, value) in [
        ("metadata.name", "web"),
        ("metadata.namespace", "shop"),
        ("metadata.uid", "u-1"),
        ("metadata.labels['app']", "web"),
        ("metadata.labels['unset']", ""),
        ("metadata.labels", "app=\"web\"\ntier=\"front\""),
        ("metadata.annotations", r#"note="a \"b\"\n\x01é""#),
        ("spec.nodeName", "edge"),
        ("spec.serviceAccountName", "robot"),
        ("status.hostIP", "10.0.0.7"),
        ("status.podIP", ""),
    ] {
        assert_eq!(downward::field(&facts, path).unwrap(), value);
    }
    assert!(downward::field(&facts, "spec.containers").is_err());
}

#[test]
fn resources_are_divided_and_rounded_up_and_an_unset_limit_is_the_nodes() {
    for (resource, divisor, value) in [
        ("requests.cpu", "0", "1"),
        ("requests.cpu", "1m", "250"),
        ("requests.memory", "1", "0"),
        ("limits.memory", "1", "67108864"),
        ("limits.memory", "1M", "68"),
        ("limits.cpu", "1", "4"),
    ] {
        let mut container =
            from(json!({"resourceFieldRef": {"resource": resource, "divisor": divisor}}));
        container["resources"] = json!({"requests": {"cpu": "250m"}, "limits": {"memory": "64Mi"}});
        assert_eq!(variables(container), [format!("V={value}")], "{resource} / {divisor}");
    }
}

#[test]
fn limits_reach_the_runtime_and_a_bad_one_is_an_error() {
    let of = |limits| {
        resources::of(
            &pod_with_container(json!({"resources": {"limits": limits}})).spec.containers[0],
        )
    };
    let limits = of(json!({"cpu": "1.5", "memory": "1Ki"})).unwrap();
    assert_eq!((limits.cpu_limit_millis, limits.memory_limit_bytes), (Some(1500), Some(1024)));
    assert_eq!(of(json!({"memory": "0"})).unwrap().memory_limit_bytes, None);
    assert!(of(json!({"memory": "-1"})).is_err());
}

#[test]
fn variables_that_multiply_each_other_are_refused_before_they_fill_memory() {
    let doubled = |times| {
        let mut env = vec![json!({"name": "A", "value": "x"})];
        env.extend(vec![json!({"name": "A", "value": "$(A)$(A)"}); times]);
        environment(json!({"env": env}))
    };
    assert!(doubled(25).unwrap_err().contains("more than 8 MiB"));

    let mut large = doubled(16).unwrap();
    assert_eq!(large.expand("$(A)").unwrap().len(), 1 << 16);
    assert!((0..200).any(|_| large.expand("$(A)").is_err()));
}
