//! What the recorded answers in [`specimens`](crate::specimens) cannot show.

use objects::edit::Edit;
use objects::kind::{self, Action, Kind, Storage};
use objects::meta::Meta;
use objects::table::format::duration;
use serde_json::{Value, json};

use crate::specimens::{KINDS, changed, kind_of, specimen, stored, write};

fn paths(written: (Value, Vec<objects::field_error::FieldError>)) -> Vec<String> {
    written.1.into_iter().map(|error| error.path).collect()
}

fn created(kind: &str, name: &str) -> Value {
    stored(specimen(kind, name), None, None)
}

#[test]
fn a_secret_or_config_map_holds_exactly_one_mebibyte() {
    for (kind, field, path) in [("Secret", "stringData", "data"), ("ConfigMap", "data", "[]")] {
        let sized = |bytes: usize| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, field: {"a": "x", "b": "x".repeat(bytes - 1)}});
        assert_eq!(paths(write(sized(1 << 20), None, None)), [""; 0]);
        assert_eq!(paths(write(sized((1 << 20) + 1), None, None)), [path]);
    }
}

#[test]
fn no_error_repeats_a_secrets_value() {
    let old = created("Secret", "opaque");
    let mut new = changed(&old, "/type", json!("kubernetes.io/dockerconfigjson"));
    new.set("/stringData", json!({".dockerconfigjson": "\"hunter2\"", "../bad": "hunter2"}));
    let (new, errors) = write(new, Some(&old), None);
    assert_eq!(errors.len(), 4, "{errors:?}");
    let said = format!("{errors:?}");
    assert!(!said.contains("hunter2"), "{said}");
    assert!(new.entries("/data").all(|(_, value)| !said.contains(value.text(""))), "{said}");
}

#[test]
fn errors_are_bounded_in_number_and_size_and_escape_what_they_quote() {
    let containers = vec![json!({"name": "\u{1b}".repeat(1000)}); 1000];
    let (_, errors) = write(
        changed(&specimen("Pod", "gated"), "/spec/containers", containers.into()),
        None,
        None,
    );
    assert_eq!(errors.len(), 500);
    assert!(
        errors.iter().all(|error| error.message.len() < 1000 && !error.message.contains('\u{1b}'))
    );
}

#[test]
fn a_mount_path_may_not_step_up_though_stock_allows_it() {
    const POINTER: &str = "/template/spec/containers/0/volumeMounts/0/mountPath";
    let mounted_at = |path| {
        paths(write(
            changed(&specimen("PodTemplate", "containers"), POINTER, json!(path)),
            None,
            None,
        ))
    };
    assert_eq!(mounted_at("/data/..hidden"), [""; 0]);
    assert_eq!(
        mounted_at("/data/../.."),
        ["template.spec.containers[0].volumeMounts[0].mountPath"]
    );
}

#[test]
fn each_write_changes_only_its_own_part_of_a_pod() {
    let old = created("Pod", "gated");
    let mut sent = changed(&old, "/spec/containers/0/image", json!("other"));
    sent.set("/status/message", "changed");
    let through = |subresource| stored(sent.clone(), Some(&old), subresource);
    assert_eq!(through(None)["status"], old["status"]);
    assert_eq!(through(None).text("/spec/containers/0/image"), "other");
    assert_eq!(through(Some("status"))["spec"], old["spec"]);
    assert_eq!(through(Some("status")).text("/status/message"), "changed");
    assert_eq!(through(Some("resize")), old);
    assert_eq!(through(Some("ephemeralcontainers")), old);
}

#[test]
fn an_ephemeral_container_stays_as_it_was_added() {
    const LIST: &str = "/spec/ephemeralContainers";
    let pod = created("Pod", "gated");
    let with =
        |old: &Value, list| write(changed(old, LIST, list), Some(old), Some("ephemeralcontainers"));
    let (debugged, errors) = with(&pod, json!([{"name": "debug", "image": "a"}]));
    assert_eq!((debugged.items(LIST).len(), errors), (1, vec![]));
    for list in [json!([]), json!([{"name": "debug", "image": "b"}])] {
        assert_eq!(paths(with(&debugged, list)), ["spec.ephemeralContainers"]);
    }
}

#[test]
fn the_generation_counts_changes_of_the_spec_and_cannot_be_chosen() {
    let old = created("ReplicaSet", "web");
    let generation = |pointer, value: Value, subresource| {
        stored(changed(&old, pointer, value), Some(&old), subresource)
            .integer("/metadata/generation")
    };
    assert_eq!(generation("/spec/replicas", json!(5), None), Some(2));
    assert_eq!(generation("/metadata/labels", json!({"a": "b"}), None), Some(1));
    assert_eq!(generation("/metadata/generation", json!(9), None), Some(1));
    assert_eq!(generation("/status/replicas", json!(5), Some("status")), Some(1));
}

#[test]
fn a_terminating_object_may_lose_finalizers_but_not_gain_them() {
    let live = created("ConfigMap", "settings");
    let old = changed(&live, "/metadata/deletionTimestamp", json!("2020-01-02T00:00:00Z"));
    let update = |old: &Value, finalizers| {
        paths(write(changed(old, "/metadata/finalizers", finalizers), Some(old), None))
    };
    assert_eq!(update(&old, json!([])), [""; 0]);
    assert_eq!(update(&live, json!(["example.com/new"])), [""; 0]);
    assert_eq!(update(&old, json!(["example.com/new"])), ["metadata.finalizers"]);
    assert_eq!(paths(write(old, Some(&live), None)), ["metadata.deletionTimestamp"]);
}

#[test]
fn only_approval_approves_and_only_status_issues() {
    let pending = created("CertificateSigningRequest", "specimen");
    let approving =
        changed(&pending, "/status/conditions", json!([{"type": "Approved", "status": "True"}]));
    assert_eq!(
        paths(write(approving.clone(), Some(&pending), Some("status"))),
        ["status.conditions"]
    );
    assert!(!stored(approving.clone(), Some(&pending), None).condition_holds("Approved"));
    let approved = stored(approving, Some(&pending), Some("approval"));
    assert!(approved.condition_holds("Approved"));
    assert_eq!(paths(write(pending, Some(&approved), Some("approval"))), ["status.conditions"]);

    // A PEM block of type CERTIFICATE around an empty DER sequence.
    let pem = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1BQT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=";
    let issuing = changed(&approved, "/status/certificate", json!(pem));
    assert!(!stored(issuing.clone(), Some(&approved), Some("approval")).has("/status/certificate"));
    let issued = stored(issuing, Some(&approved), Some("status"));
    assert_eq!(paths(write(approved, Some(&issued), Some("status"))), ["status.certificate"]);
}

#[test]
fn a_service_keeps_its_allocations_until_its_type_has_no_use_for_them() {
    let old = created("Service", "outer");
    let allocated = |kind: &str| {
        let mut spec = json!({"type": kind, "ports": [{"port": 80}], "externalName": "a.example"});
        spec.set("/externalTrafficPolicy", (kind == "LoadBalancer").then_some("Local"));
        let new = stored(changed(&old, "/spec", spec), Some(&old), None);
        ["/spec/clusterIP", "/spec/ports/0/nodePort", "/spec/healthCheckNodePort"]
            .map(|field| new.has(field))
    };
    assert_eq!(allocated("LoadBalancer"), [true, true, true]);
    assert_eq!(allocated("NodePort"), [true, true, false]);
    assert_eq!(allocated("ClusterIP"), [true, false, false]);
    assert_eq!(allocated("ExternalName"), [false, false, false]);
}

#[test]
fn an_object_read_through_a_view_and_written_back_loses_nothing() {
    for stored in [created("Event", "old"), created("HorizontalPodAutoscaler", "web")] {
        let is_view =
            |kind: &&Kind| stored["kind"] == kind.kind && matches!(kind.storage, Storage::View(_));
        let kind = KINDS.iter().find(is_view).unwrap();
        let Storage::View(view) = kind.storage else { unreachable!() };
        let mut shown = stored.clone();
        (view.from_stored)(&mut shown);
        assert_eq!(shown["apiVersion"], kind.api_version());
        assert_eq!(kind.schema.conform(&mut shown).unwrap(), [""; 0]);
        (view.to_stored)(&mut shown);
        assert_eq!(shown, stored);
        let twins = kind_of(&stored).unwrap();
        assert!(kind.fields.iter().all(|field| twins.field(&field.stored_as).is_some()));
    }
}

#[test]
fn the_older_autoscaler_cannot_smuggle_spec_or_status_in_annotations() {
    let old = created("HorizontalPodAutoscaler", "simple");
    let carries = |key: &str, json: &str, subresource| {
        let sent = changed(&old, "/metadata/annotations", json!({key: json}));
        stored(sent, Some(&old), subresource).annotation(key).is_some()
    };
    let behavior = |through| carries("autoscaling.bulkhead.dev/behavior", "{}", through);
    let conditions = |through| carries("autoscaling.bulkhead.dev/conditions", "[{}]", through);
    assert_eq!([behavior(None), behavior(Some("status"))], [true, false]);
    assert_eq!([conditions(None), conditions(Some("status"))], [false, true]);
}

#[test]
fn a_scale_shows_and_sets_the_replicas() {
    for (kind, selector) in
        [("Deployment", "app=web"), ("ReplicaSet", "app"), ("ReplicationController", "app=web")]
    {
        let mut workload = created(kind, "web");
        let Action::Scale(paths) =
            &kind_of(&workload).unwrap().subresource("scale").unwrap().action
        else {
            panic!("{kind} does not scale");
        };
        let scale = paths.to_scale(&workload);
        assert_eq!((scale.name(), &scale["spec"]), ("web", &json!({"replicas": 1})));
        assert_eq!(scale["status"], json!({"replicas": 0, "selector": selector}));
        paths.apply(&json!({"spec": {}}), &mut workload);
        assert_eq!(workload.integer("/spec/replicas"), Some(0));
    }
}

#[test]
fn bodies_of_subresources_are_validated() {
    let cases = [
        (
            ("", "v1", "Binding"),
            json!({"target": {"name": "one"}}),
            json!({"target": {"kind": "Pod", "name": "one"}}),
            "target.kind",
        ),
        (
            ("authentication.k8s.io", "v1", "TokenRequest"),
            json!({}),
            json!({"spec": {"expirationSeconds": 599}}),
            "spec.expirationSeconds",
        ),
        (
            ("autoscaling", "v1", "Scale"),
            json!({"spec": {"replicas": 0}}),
            json!({"spec": {"replicas": -1}}),
            "spec.replicas",
        ),
        (
            ("policy", "v1", "Eviction"),
            json!({}),
            json!({"deleteOptions": {"dryRun": ["Some"]}}),
            "dryRun",
        ),
        (
            ("", "v1", "DeleteOptions"),
            json!({"propagationPolicy": "Orphan"}),
            json!({"propagationPolicy": "All"}),
            "propagationPolicy",
        ),
    ];
    for ((group, version, name), valid, invalid, path) in cases {
        let row = kind::body(group, version, name).unwrap();
        let check = |mut body: Value| {
            row.schema.conform(&mut body).unwrap();
            row.apply_defaults(&mut body);
            paths((Value::Null, row.validate(&body, None, None)))
        };
        assert_eq!((check(valid), check(invalid)), (vec![], vec![path.to_owned()]));
    }
}

#[test]
fn selectable_fields_read_absent_values_as_stock_does() {
    let pod = created("Pod", "gated");
    let read =
        |pod: &Value, label| kind_of(pod).unwrap().field(label).unwrap().read(pod).into_owned();
    assert_eq!([read(&pod, "spec.hostNetwork"), read(&pod, "spec.nodeName")], ["true", ""]);
    assert_eq!(read(&changed(&pod, "/spec/hostNetwork", Value::Null), "spec.hostNetwork"), "false");
}

#[test]
fn warnings_point_into_the_template() {
    let mut deployment = created("Deployment", "web");
    let kind = kind_of(&deployment).unwrap();
    assert_eq!(kind.warnings(&deployment), [""; 0]);
    deployment.each("/spec/template/spec/containers/*", |container| {
        container.set("/resources/limits/memory", "400m")
    });
    let warnings = kind.warnings(&deployment);
    assert!(
        warnings[0].starts_with("spec.template.spec.containers[0].resources.limits[memory]: "),
        "{warnings:?}"
    );
}

#[test]
fn ages_have_two_or_three_figures() {
    const HOUR: i64 = 3600;
    const DAY: i64 = 24 * HOUR;
    let seconds = [
        -2,
        -1,
        119,
        120,
        312,
        659,
        3 * HOUR + 60,
        47 * HOUR,
        52 * HOUR,
        9 * DAY,
        731 * DAY,
        3000 * DAY,
    ];
    let texts = [
        "<invalid>",
        "0s",
        "119s",
        "2m",
        "5m12s",
        "10m",
        "3h1m",
        "47h",
        "2d4h",
        "9d",
        "2y1d",
        "8y",
    ];
    assert_eq!(seconds.map(duration), texts);
}
