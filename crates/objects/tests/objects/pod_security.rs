use objects::admission::pod_security::{admit, warn_of_existing_pods, warn_of_template};
use objects::edit::Edit;
use serde_json::{Value, json};

use crate::specimens::changed;

fn namespace(labels: &[(&str, &str)]) -> Value {
    let labels =
        labels.iter().map(|(key, value)| (format!("pod-security.kubernetes.io/{key}"), *value));
    json!({"metadata": {"name": "team", "labels": labels.collect::<Value>()}})
}

fn restricted_pod() -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({
        "metadata": {"name": "web"},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "main", "image": "web", "securityContext": context}],
        },
    })
}

fn privileged_pod() -> Value {
    changed(&restricted_pod(), "/spec/hostPID", json!(true))
}

/// The strictest level that lets the pod in.
fn level_of(pod: &Value) -> &'static str {
    let admits = |level: &&str| admit(&namespace(&[("enforce", level)]), pod, None).is_ok();
    ["restricted", "baseline", "privileged"].into_iter().find(admits).unwrap()
}

#[test]
fn each_field_of_a_pod_costs_the_level_that_the_standard_says() {
    let cases = [
        ("/spec/hostNetwork", json!(true), "privileged"),
        ("/spec/hostPID", json!(true), "privileged"),
        ("/spec/hostIPC", json!(true), "privileged"),
        ("/spec/volumes", json!([{"hostPath": {"path": "/"}}]), "privileged"),
        ("/spec/volumes", json!([{"nfs": {}}]), "baseline"),
        ("/spec/volumes", json!([{"secret": {}}]), "restricted"),
        ("/spec/securityContext/sysctls", json!([{"name": "kernel.core_pattern"}]), "privileged"),
        ("/spec/securityContext/sysctls", json!([{"name": "net.ipv4.tcp_rmem"}]), "restricted"),
        ("/spec/securityContext/seccompProfile/type", json!("Unconfined"), "privileged"),
        ("/spec/securityContext/seccompProfile", Value::Null, "baseline"),
        ("/spec/securityContext/runAsNonRoot", Value::Null, "baseline"),
        ("/spec/securityContext/runAsUser", json!(0), "baseline"),
        (
            "/metadata/annotations",
            json!({"container.apparmor.security.beta.kubernetes.io/main": "unconfined"}),
            "privileged",
        ),
    ];
    for (pointer, value, level) in cases {
        assert_eq!(level_of(&changed(&restricted_pod(), pointer, value)), level, "{pointer}");
    }
}

#[test]
fn init_and_ephemeral_containers_are_held_to_the_same_standard() {
    let cases = [
        ("/ports", json!([{"hostPort": 80}]), "privileged"),
        ("/ports", json!([{"containerPort": 80}]), "restricted"),
        ("/livenessProbe/httpGet/host", json!("other.example"), "privileged"),
        ("/securityContext/privileged", json!(true), "privileged"),
        ("/securityContext/windowsOptions/hostProcess", json!(true), "privileged"),
        ("/securityContext/procMount", json!("Unmasked"), "privileged"),
        ("/securityContext/appArmorProfile/type", json!("Unconfined"), "privileged"),
        ("/securityContext/seLinuxOptions/type", json!("spc_t"), "privileged"),
        ("/securityContext/seLinuxOptions/user", json!("system_u"), "privileged"),
        ("/securityContext/seLinuxOptions/level", json!("s0"), "restricted"),
        ("/securityContext/capabilities/add", json!(["SYS_ADMIN"]), "privileged"),
        ("/securityContext/capabilities/add", json!(["CHOWN"]), "baseline"),
        ("/securityContext/capabilities/add", json!(["NET_BIND_SERVICE"]), "restricted"),
        ("/securityContext/capabilities/drop", json!(["NET_RAW"]), "baseline"),
        ("/securityContext/allowPrivilegeEscalation", Value::Null, "baseline"),
        ("/securityContext/runAsNonRoot", json!(false), "baseline"),
    ];
    for (pointer, value, level) in cases {
        for list in objects::pod::CONTAINER_LISTS {
            let mut pod = restricted_pod();
            let mut container = pod["spec"]["containers"][0].clone();
            container.set(pointer, value.clone());
            pod["spec"][list] = json!([container]);
            assert_eq!(level_of(&pod), level, "{list}{pointer}");
        }
    }
}

#[test]
fn a_pinned_version_leaves_out_later_controls() {
    let as_root = changed(&restricted_pod(), "/spec/securityContext/runAsUser", json!(0));
    let at = |version| {
        admit(
            &namespace(&[("enforce", "restricted"), ("enforce-version", version)]),
            &as_root,
            None,
        )
    };
    assert_eq!(at("v1.22"), Ok(None));
    assert_eq!(
        at("v1.23").unwrap_err().to_string(),
        "violates PodSecurity \"restricted:v1.23\": the pod must not set runAsUser=0"
    );
}

#[test]
fn an_unreadable_level_is_the_strictest_and_no_level_is_none() {
    assert!(admit(&namespace(&[("enforce", "lax")]), &privileged_pod(), None).is_err());
    assert_eq!(admit(&namespace(&[]), &privileged_pod(), None), Ok(None));
}

#[test]
fn an_existing_pod_is_judged_again_only_when_it_is_to_run_something_new() {
    let (strict, old) = (namespace(&[("enforce", "baseline")]), privileged_pod());
    let update = |pointer, value| admit(&strict, &changed(&old, pointer, value), Some(&old));
    assert_eq!(update("/metadata/labels", json!({"a": "b"})), Ok(None));
    assert!(update("/spec/containers/0/image", json!("other")).is_err());
    assert!(
        update("/spec/ephemeralContainers", json!([{"name": "debug", "image": "web"}])).is_err()
    );
}

#[test]
fn warnings_reach_writers_of_pods_and_of_templates() {
    let warning = admit(&namespace(&[("warn", "baseline")]), &privileged_pod(), None).unwrap();
    assert!(warning.unwrap().starts_with("would violate PodSecurity \"baseline:latest\""));
    let enforcing = namespace(&[("enforce", "baseline")]);
    let cron_job = |pod| json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}});
    assert!(warn_of_template(&enforcing, &cron_job(privileged_pod())).is_some());
    assert_eq!(warn_of_template(&enforcing, &cron_job(restricted_pod())), None);
}

#[test]
fn tightening_a_namespace_names_the_pods_that_fall_short() {
    let (lax, strict) = (namespace(&[]), namespace(&[("enforce", "baseline")]));
    assert!(warn_of_existing_pods(&strict, &lax, [privileged_pod()]).unwrap().ends_with(": web"));
    assert_eq!(warn_of_existing_pods(&strict, &lax, [restricted_pod()]), None);
    assert_eq!(warn_of_existing_pods(&strict, &strict, [privileged_pod()]), None);
}
