use node::pod::admission::refusal;
use serde_json::json;

use crate::fixtures::{pod, pod_with_container};

#[test]
fn what_the_node_cannot_give_a_pod_is_refused_by_name() {
    let security = |context| json!({"securityContext": context});
    let volume = |kind: &str, source| json!({"volumes": [{"name": "v", kind: source}]});
    for (spec, field) in [
        (json!({"runtimeClassName": "gvisor"}), "spec.runtimeClassName"),
        (json!({"os": {"name": "windows"}}), "spec.os"),
        (json!({"resourceClaims": [{"name": "gpu"}]}), "spec.resourceClaims"),
        (json!({"resources": {"limits": {"memory": "1Gi"}}}), "spec.resources.limits"),
        (
            security(json!({"sysctls": [{"name": "kernel.sem", "value": "1"}]})),
            "sysctls{kernel.sem}",
        ),
        (volume("nfs", json!({"server": "s", "path": "/"})), "{v}.nfs"),
        (volume("csi", json!({"driver": "d"})), "{v}.csi"),
        (volume("emptyDir", json!({"medium": "HugePages"})), "{v}.emptyDir.medium"),
        (volume("projected", json!({"sources": [{"clusterTrustBundle": {}}]})), "TrustBundle"),
        (json!({"volumes": [{"name": "../up", "emptyDir": {}}]}), "{../up}.name"),
        (json!({"initContainers": [{"name": "a/b"}]}), "spec.initContainers{a/b}.name"),
    ] {
        let refusal = refusal(&pod(spec)).unwrap_or_default();
        assert!(refusal.contains(field), "{field}: {refusal:?}");
    }
}

#[test]
fn what_the_node_cannot_give_a_container_is_refused_by_name() {
    let security = |context| json!({"securityContext": context});
    let mount = |field: &str, value| json!({"volumeMounts": [{"name": "v", field: value}]});
    for (container, field) in [
        (security(json!({"procMount": "Unmasked"})), "procMount"),
        (mount("mountPropagation", "Bidirectional"), "mountPropagation"),
        (mount("recursiveReadOnly", "Enabled"), "recursiveReadOnly"),
        (json!({"volumeDevices": [{"name": "v"}]}), "volumeDevices"),
        (json!({"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}), "hugepages-2Mi"),
        (json!({"env": [{"name": "A", "valueFrom": {"fileKeyRef": {}}}]}), "fileKeyRef"),
    ] {
        let refusal = refusal(&pod_with_container(container)).unwrap_or_default();
        assert!(
            refusal.contains("containers{app}") && refusal.contains(field),
            "{field}: {refusal}"
        );
    }
}

#[test]
fn a_pod_may_set_safe_sysctls_and_unmask_proc_among_users_of_its_own() {
    let sysctls = ["net.ipv4.tcp_rmem", "kernel/shm_rmid_forced"]
        .map(|name| json!({"name": name, "value": "1"}));
    let containers = json!([{"name": "app", "securityContext": {"procMount": "Unmasked"}}]);
    let spec = json!({"hostUsers": false, "securityContext": {"sysctls": sysctls}, "containers": containers});
    assert_eq!(refusal(&pod(spec)), None);
}

#[test]
fn settings_that_ask_for_nothing_or_are_merely_not_acted_on_are_admitted() {
    let pod = pod(json!({
        "hostUsers": true,
        "os": {"name": "linux"},
        "securityContext": {
            "sysctls": [],
            "seLinuxOptions": {},
            "appArmorProfile": {"type": "Unconfined"},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}],
        "containers": [{
            "name": "app",
            "tty": true,
            "ports": [{"containerPort": 80, "hostPort": 80}],
            "livenessProbe": {"tcpSocket": {"port": 80}},
            "lifecycle": {"preStop": {"sleep": {"seconds": 1}}},
            "resources": {"limits": {"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"}},
            "volumeMounts": [{"name": "v", "mountPropagation": "None", "recursiveReadOnly": "IfPossible"}],
        }],
    }));
    assert_eq!(refusal(&pod), None);
}
