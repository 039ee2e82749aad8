use node::container::security;
use node::pod::Pod;
use runtime::{AppArmor, SeLinux, Seccomp, Security};
use serde_json::{Value, json};

use crate::fixtures::{facts, pod};

fn of(shared: Value, own: Value, image_user: &str) -> Result<Security, String> {
    let containers = json!([{"name": "app", "securityContext": own}]);
    let pod = pod(json!({"securityContext": shared, "containers": containers}));
    of_first(pod, image_user)
}

fn of_first(pod: Pod, image_user: &str) -> Result<Security, String> {
    let facts = facts(pod);
    let (_, first) = facts.pod.containers().next().unwrap();
    security::of(&facts, first, image_user, "/profiles".as_ref())
}

#[test]
fn a_containers_context_overrides_the_pods() {
    let shared = json!({
        "runAsUser": 1, "runAsGroup": 2, "fsGroup": 3, "supplementalGroups": [4],
        "supplementalGroupsPolicy": "Strict", "seccompProfile": {"type": "RuntimeDefault"},
        "appArmorProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": {"user": "pod_u"},
    });
    let own = json!({
        "runAsUser": 9, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]}, "procMount": "Unmasked",
        "seLinuxOptions": {"type": "own_t", "role": ""},
    });
    let expected = Security {
        user: Some(9),
        group: Some(2),
        supplemental_groups: vec![3, 4],
        ignore_image_groups: true,
        add_capabilities: vec!["NET_RAW".into()],
        drop_capabilities: vec!["ALL".into()],
        privileged: false,
        read_only_root: true,
        no_new_privileges: true,
        seccomp: Seccomp::RuntimeDefault,
        unmasked_proc: true,
        apparmor: AppArmor::RuntimeDefault,
        selinux: Some(SeLinux { kind: Some("own_t".into()), ..SeLinux::default() }),
        oom_score_adj: 1000,
    };
    assert_eq!(of(shared, own, "").unwrap(), expected);
    let plain = Security { oom_score_adj: 1000, ..Security::default() };
    assert_eq!(of(json!({"seLinuxOptions": {}}), json!({}), "").unwrap(), plain);
}

#[test]
fn run_as_non_root_needs_a_user_that_is_known_not_to_be_root() {
    for (own, image_user, may_run) in [
        (json!({}), "1000", true),
        (json!({}), "1000:0", true),
        (json!({"runAsUser": 1}), "root", true),
        (json!({"runAsNonRoot": false}), "", true),
        (json!({}), "", false),
        (json!({}), "0:1000", false),
        (json!({}), "00", false),
        (json!({}), "nobody", false),
        (json!({}), "4294967296", false),
        (json!({"runAsUser": 0}), "1000", false),
    ] {
        let result = of(json!({"runAsNonRoot": true}), own.clone(), image_user);
        assert_eq!(result.is_ok(), may_run, "{own} with {image_user:?}: {result:?}");
    }
}

#[test]
fn an_id_that_would_wrap_around_is_an_error() {
    for id in [-1_i64, (1 << 32) - 1, 1 << 32] {
        assert!(of(json!({"runAsUser": id}), json!({}), "").is_err(), "{id}");
    }
}

#[test]
fn a_seccomp_profile_is_taken_from_the_nodes_folder_and_nowhere_else() {
    let local = |name: &str| {
        let profile = json!({"seccompProfile": {"type": "Localhost", "localhostProfile": name}});
        of(profile, json!({}), "").map(|security| security.seccomp)
    };
    assert_eq!(local("team/a.json"), Ok(Seccomp::Localhost("/profiles/team/a.json".into())));
    for name in ["", "/etc/a.json", "../a.json", "team/../../a.json"] {
        assert!(local(name).is_err(), "{name}");
    }
}

#[test]
fn an_apparmor_annotation_comes_between_the_containers_field_and_the_pods() {
    let field = |kind| json!({"appArmorProfile": {"type": kind, "localhostProfile": "field"}});
    for (own, annotation, expected) in [
        (field("Localhost"), "unconfined", Some(AppArmor::Localhost("field".into()))),
        (json!({}), "localhost/noted", Some(AppArmor::Localhost("noted".into()))),
        (json!({}), "runtime/default", Some(AppArmor::RuntimeDefault)),
        (json!({}), "", Some(AppArmor::Unconfined)),
        (json!({}), "localhost/", None),
        (json!({}), "strict", None),
    ] {
        let containers = json!([{"name": "app", "securityContext": own}]);
        let mut pod =
            pod(json!({"securityContext": field("Unconfined"), "containers": containers}));
        let key = "container.apparmor.security.beta.kubernetes.io/app";
        pod.metadata.annotations = Some([(key.into(), annotation.into())].into());
        assert_eq!(
            of_first(pod, "").ok().map(|security| security.apparmor),
            expected,
            "{annotation}"
        );
    }
}

#[test]
fn containers_that_have_requested_less_are_killed_sooner() {
    let asking = |memory| json!({"name": "app", "resources": {"requests": {"memory": memory}}});
    let whole = json!({"cpu": "1", "memory": "1Mi"});
    let guaranteed = json!({"name": "app", "resources": {"requests": whole, "limits": whole}});
    let sidecar = json!({"name": "side", "restartPolicy": "Always"});
    for (spec, score) in [
        (json!({}), 1000),
        (json!({"containers": [asking("1")]}), 999),
        (json!({"containers": [asking("256Mi")]}), 750),
        (json!({"containers": [asking("256Mi")], "initContainers": [sidecar]}), 750),
        (json!({"containers": [asking("1Pi")]}), 3),
        (json!({"containers": [guaranteed]}), -997),
        (json!({"priorityClassName": "system-node-critical"}), -997),
    ] {
        assert_eq!(of_first(pod(spec.clone()), "").unwrap().oom_score_adj, score, "{spec}");
    }
}
