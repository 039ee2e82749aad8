use std::collections::BTreeSet;

use objects::meta::Meta;
use objects::pod::{self, Referent};
use objects::{openapi, table};
use serde_json::{Value, json};

use crate::specimens::{kind_of, now};

fn with_spec(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec})
}

/// For each string below `schema`: its path, and a document that has `"it"` there and nothing else.
fn strings(schemas: &Value, schema: &Value) -> Vec<(String, Value)> {
    if let Some(name) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        return strings(schemas, &schemas[name.rsplit('/').next().unwrap()]);
    }
    match schema.text("/type") {
        "string" => vec![(String::new(), json!("it"))],
        "array" => strings(schemas, &schema["items"])
            .into_iter()
            .map(|(path, item)| (path, json!([item])))
            .collect(),
        _ => schema
            .entries("/properties")
            .flat_map(|(name, field)| {
                strings(schemas, field)
                    .into_iter()
                    .map(move |(path, value)| (format!(".{name}{path}"), json!({name: value})))
            })
            .collect(),
    }
}

/// What a field of the schema names, judging by its path alone.
fn referent(path: &str) -> Option<Referent> {
    let path = path.to_lowercase();
    let (parent, field) = path.rsplit_once('.').unwrap();
    let holder = parent.rsplit('.').next().unwrap();
    match field {
        "secretname" => Some(Referent::Secret),
        "claimname" => Some(Referent::VolumeClaim),
        "name" if holder.contains("secret") => Some(Referent::Secret),
        "name" if holder.contains("configmap") => Some(Referent::ConfigMap),
        _ => None,
    }
}

#[test]
fn references_are_exactly_the_fields_of_the_schema_that_name_such_objects() {
    let document = openapi::v3(&[kind_of(&with_spec(json!({}))).unwrap()]);
    let schemas = &document["components"]["schemas"];
    let mut naming = 0;
    for (path, spec) in strings(schemas, &schemas["io.k8s.api.core.v1.PodSpec"]) {
        let found =
            pod::references(&with_spec(spec)).into_iter().filter(|found| found.name == "it");
        assert_eq!(
            found.map(|found| found.to).collect::<Vec<_>>(),
            Vec::from_iter(referent(&path)),
            "{path}"
        );
        naming += usize::from(referent(&path).is_some());
    }
    assert_eq!(naming, 27);
}

#[test]
fn an_ephemeral_volume_refers_to_a_claim_named_after_the_pod() {
    let found =
        pod::references(&with_spec(json!({"volumes": [{"name": "scratch", "ephemeral": {}}]})));
    assert_eq!(
        found,
        BTreeSet::from([pod::Reference { to: Referent::VolumeClaim, name: "web-scratch".into() }])
    );
}

#[test]
fn a_pod_requests_its_peak_plus_its_overhead() {
    let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let cpu = |spec| pod::requests(&with_spec(spec))["cpu"].to_string();
    let containers = json!([asking("1"), asking("500m")]);
    assert_eq!(cpu(json!({"containers": containers, "overhead": {"cpu": "100m"}})), "1600m");
    assert_eq!(
        cpu(json!({"containers": containers, "initContainers": [sidecar, asking("1")]})),
        "2500m"
    );
    assert_eq!(
        cpu(json!({"containers": containers, "initContainers": [sidecar, asking("4")]})),
        "5"
    );
    assert_eq!(
        cpu(json!({"containers": containers, "initContainers": [asking("4"), sidecar]})),
        "4"
    );
    assert_eq!(
        cpu(json!({"containers": containers, "resources": {"requests": {"cpu": "3"}}})),
        "3"
    );
}

#[test]
fn overhead_raises_only_the_limits_that_exist() {
    let pod = with_spec(
        json!({"containers": [{"resources": {"limits": {"cpu": "1"}}}], "overhead": {"cpu": "1", "memory": "1Gi"}}),
    );
    assert_eq!(Vec::from_iter(pod::limits(&pod)), [("cpu", 2.into())]);
}

#[test]
fn a_pod_is_guaranteed_only_if_every_container_is() {
    let both = json!({"cpu": "1", "memory": "1Gi"});
    let exact = json!({"resources": {"requests": both, "limits": both}});
    let class = |containers| pod::qos_class(&with_spec(json!({"containers": containers})));
    assert_eq!(
        [class(json!([exact])), class(json!([exact, {}])), class(json!([{}]))],
        ["Guaranteed", "Burstable", "BestEffort"]
    );
}

#[test]
fn the_table_says_where_a_pod_is_stuck() {
    let running = json!({"name": "main", "ready": true, "state": {"running": {}}});
    let ended = |code| json!({"name": "init", "state": {"terminated": {"exitCode": code}}});
    let crashing = json!({
        "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"finishedAt": "2020-01-01T23:59:30Z"}},
    });
    let cases = [
        (json!([{"state": {"running": {}}}]), json!([]), ["0/1", "Init:0/1", "0"]),
        (json!([ended(2)]), json!([]), ["0/1", "Init:ExitCode:2", "0"]),
        (json!([crashing]), json!([]), ["0/1", "Init:CrashLoopBackOff", "3 (30s ago)"]),
        (json!([ended(0)]), json!([crashing]), ["0/1", "CrashLoopBackOff", "3 (30s ago)"]),
        (json!([ended(0)]), json!([running]), ["1/1", "Running", "0"]),
    ];
    for (init, main, expected) in cases {
        let mut pod = with_spec(
            json!({"initContainers": [{"name": "init"}], "containers": [{"name": "main"}]}),
        );
        pod["status"] =
            json!({"phase": "Running", "initContainerStatuses": init, "containerStatuses": main});
        assert_eq!(table::cells(kind_of(&pod).unwrap(), &pod, now())[1..4], expected);
        pod["metadata"]["deletionTimestamp"] = json!("2020-01-02T00:00:00Z");
        assert_eq!(table::cells(kind_of(&pod).unwrap(), &pod, now())[2], "Terminating");
    }
}
