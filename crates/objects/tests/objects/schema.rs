use objects::schema::Schema;
use serde_json::{Value, json};

fn conformed(kind: &str, mut document: Value) -> (Value, Vec<String>) {
    let unknown = Schema::builtin("", "v1", kind).unwrap().conform(&mut document).unwrap();
    (document, unknown)
}

#[test]
fn kinds_are_found_only_in_their_own_group_version() {
    assert!(Schema::builtin("apps", "v1", "Deployment").is_some());
    assert!(Schema::builtin("", "v1", "Deployment").is_none());
    assert!(Schema::builtin("apps", "v2", "Deployment").is_none());
    assert!(Schema::builtin("any.example.com", "v7", "DeleteOptions").is_some());
}

#[test]
fn zero_values_are_written_and_dropped_as_go_does() {
    let (pod, _) = conformed(
        "Pod",
        json!({
            "metadata": {"name": "", "labels": {}, "creationTimestamp": null},
            "spec": {
                "hostPID": false,
                "priority": 0,
                "volumes": [],
                "affinity": null,
                "securityContext": {},
                "containers": [{"args": [null], "ports": [{}]}],
            },
        }),
    );
    let container =
        json!({"name": "", "args": [""], "ports": [{"containerPort": 0}], "resources": {}});
    let spec = json!({"priority": 0, "securityContext": {}, "containers": [container]});
    assert_eq!(pod, json!({"metadata": {}, "spec": spec, "status": {}}));
    assert_eq!(conformed("Pod", json!({})).0["spec"], json!({"containers": null}));
}

#[test]
fn unknown_fields_are_removed_and_reported() {
    let spec = json!({"containers": [{"name": "a", "Image": "b"}]});
    let (pod, unknown) = conformed("Pod", json!({"extra": null, "spec": spec}));
    assert_eq!(unknown, ["extra", "spec.containers[0].Image"]);
    assert_eq!(pod["spec"]["containers"], json!([{"name": "a", "resources": {}}]));
}

#[test]
fn quantities_times_and_bytes_get_one_spelling() {
    let hard = json!({"a": "1000m", "b": 0.5, "c": 2000, "d": "1024Mi", "e": "1.500", "f": null});
    let (quota, _) = conformed("ResourceQuota", json!({"spec": {"hard": hard}}));
    let hard = json!({"a": "1", "b": "500m", "c": "2k", "d": "1Gi", "e": "1.500", "f": "0"});
    assert_eq!(quota["spec"]["hard"], hard);

    let metadata = json!({"creationTimestamp": "2025-01-31T12:00:00.9+01:00"});
    let data = json!({"a": "YW\nJj", "b": "YR==", "c": null});
    let (secret, _) = conformed("Secret", json!({"metadata": metadata, "data": data}));
    assert_eq!(secret["metadata"]["creationTimestamp"], "2025-01-31T11:00:00Z");
    assert_eq!(secret["data"], json!({"a": "YWJj", "b": "YQ==", "c": ""}));
}

#[test]
fn a_wrong_type_is_refused_by_path_without_showing_the_value() {
    for (kind, mut document, message) in [
        ("Secret", json!({"data": {"key": "hunter2"}}), "data.key must be a base64 string"),
        ("Secret", json!({"stringData": {"pin": 1234}}), "stringData.pin must be a string"),
        ("Secret", json!("hunter2"), "the document must be an object"),
        ("Pod", json!({"spec": {"containers": {}}}), "spec.containers must be a list"),
        ("Pod", json!({"spec": {"priority": 1_u64 << 31}}), "spec.priority must be a 32-bit"),
        ("Pod", json!({"spec": {"overhead": {"cpu": "1 core"}}}), "spec.overhead.cpu must be a q"),
        ("Pod", json!({"status": {"startTime": "2025-01-31 12:00:00Z"}}), "status.startTime must"),
        ("Event", json!({"eventTime": "2025-01-31T12:00:00Z"}), "eventTime must be a time with"),
    ] {
        let mismatch = Schema::builtin("", "v1", kind).unwrap().conform(&mut document).unwrap_err();
        let shown = mismatch.to_string();
        assert!(shown.starts_with(message) && !shown.contains("hunter2"), "{shown}");
    }
}
