use std::fs;

use serde_json::json;
use testkit::need;

use super::Node;

/// Built-in only: `hostUsers: false` is refused on containerd.
#[test]
fn what_a_pod_asks_for_in_its_security_context_reaches_the_kernel() {
    let profiles = tempfile::tempdir().unwrap();
    let rules = json!([{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]);
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules});
    fs::write(profiles.path().join("no-mkdir.json"), profile.to_string()).unwrap();
    let node =
        need!(Node::start_with(&["--seccomp-profile-root", profiles.path().to_str().unwrap()]));
    node.create_secret("db", "value");

    let context = json!({
        "runAsUser": 1000,
        "fsGroup": 2000,
        "sysctls": [{"name": "net.ipv4.tcp_fin_timeout", "value": "17"}],
        "seccompProfile": {"type": "Localhost", "localhostProfile": "no-mkdir.json"},
    });
    let mounts =
        ["secret", "scratch"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let apart = json!({
        "restartPolicy": "Never",
        "hostUsers": false,
        "shareProcessNamespace": true,
        "securityContext": context,
        "volumes": [
            {"name": "secret", "secret": {"secretName": "db", "defaultMode": 0o400}},
            {"name": "scratch", "emptyDir": {}},
        ],
        "app": {"volumeMounts": mounts, "securityContext": {"procMount": "Unmasked"}},
    });
    let script = "awk '{print ($2 > 65535), $3}' /proc/self/uid_map; cp /secret/key /scratch; \
        echo $(cat /scratch/key) $(stat -Lc %u:%g /secret/key /scratch/key); \
        test -r /var/run/secrets/kubernetes.io/serviceaccount/token && echo token; \
        cat /proc/sys/net/ipv4/tcp_fin_timeout /proc/self/oom_score_adj /proc/1/comm; \
        grep -c ' /proc/' /proc/mounts; mkdir /tmp/a 2>&- || echo filtered";
    let apart = node.run("apart", script, apart);

    let absent = json!({"type": "Localhost", "localhostProfile": "absent"});
    let held = [
        ("apparmor", json!({"appArmorProfile": absent}), "AppArmor"),
        ("seccomp", json!({"seccompProfile": absent}), "absent\" cannot be used"),
        ("selinux", json!({"seLinuxOptions": {"type": "absent_t"}}), "SELinux"),
    ]
    .map(|(name, context, reason)| {
        (node.run(name, "true", json!({"securityContext": context})), reason)
    });

    let expected = "1 65536\nvalue 0:2000 1000:2000\ntoken\n17\n1000\nbulkhead-shim\n0\nfiltered\n";
    assert_eq!(apart.output(), expected);
    for (pod, reason) in held {
        let status = pod.wait_until_waiting("CreateContainerError");
        let message = &status["containerStatuses"][0]["state"]["waiting"]["message"];
        assert!(message.as_str().unwrap().contains(reason), "{message}");
    }
}
