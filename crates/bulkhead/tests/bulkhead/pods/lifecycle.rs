use std::fs;

use serde_json::json;
use testkit::need;

use super::{Node, STAY};

#[test]
fn containers_start_in_order_and_a_sidecar_is_stopped_when_the_job_is_done() {
    let node = need!(Node::start());
    let mounts = json!([{"name": "work", "mountPath": "/work"}]);
    let init = node.container("init", "echo init >/work/order", json!({"volumeMounts": mounts}));
    let sidecar = json!({"volumeMounts": mounts, "restartPolicy": "Always"});
    let sidecar = node.container("side", &format!("echo side >>/work/order; {STAY}"), sidecar);
    let script = "until grep -q side /work/order; do sleep 0.1; done; cat /work/order; hostname";
    let spec = json!({
        "restartPolicy": "Never",
        "initContainers": [init, sidecar],
        "volumes": [{"name": "work", "emptyDir": {}}],
        "app": {"volumeMounts": mounts},
    });
    let pod = node.run("job", script, spec);

    assert_eq!(pod.output(), "init\nside\njob\n");
    assert!(!pod.folder.join("volumes").exists());
    for reason in ["Pulling", "Pulled", "Created", "Started", "Killing"] {
        pod.wait_for_event(reason, 1);
    }
    pod.delete(30);
    pod.wait_until_gone();
}

#[test]
fn a_crashing_container_backs_off_and_keeps_its_previous_log() {
    let node = need!(Node::start());
    let spec = json!({
        "volumes": [{"name": "work", "emptyDir": {}}],
        "app": {"volumeMounts": [{"name": "work", "mountPath": "/work"}]},
    });
    let script = format!(
        "echo >>/work/runs; n=`wc -l </work/runs`; echo run $n; [ $n = 3 ] || exit 7; {STAY}"
    );
    let pod = node.run("crash", &script, spec);

    pod.wait_for_event("BackOff", 1);
    let status = pod.wait_for("/containerStatuses/0/restartCount", 2);
    assert_eq!(status["containerStatuses"][0]["lastState"]["terminated"]["exitCode"], 7);
    pod.wait_for_log("run 3");
    assert_eq!(pod.logs("previous=true"), "run 2\n");
    pod.wait_for_event("Started", 3);
    assert_eq!(fs::read_dir(pod.log_folder.join("app")).unwrap().count(), 2);
}

#[test]
fn a_command_that_cannot_start_fails_the_pod_and_says_why() {
    let node = need!(Node::start());
    let init = json!({"name": "init", "image": node.busybox.image, "command": ["/absent"]});
    let pod = node.run("typo", "true", json!({"restartPolicy": "Never", "initContainers": [init]}));
    let status = pod.wait_for("/phase", "Failed");
    assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["reason"], "StartError");
    assert!(pod.wait_for_event("Failed", 1).contains("/absent"));
}

#[test]
fn deletion_signals_first_and_kills_when_the_grace_is_cut_short() {
    let node = need!(Node::start());
    let script = "trap 'echo signalled' TERM; echo up; while :; do sleep 0.1; done";
    for (name, shortened) in [("shortened", 1), ("forced", 0)] {
        let pod = node.run(name, script, json!({}));
        pod.wait_for_log("up");
        pod.delete(3600);
        pod.wait_for_log("signalled");
        pod.wait_for("/containerStatuses/0/started", true);
        pod.delete(shortened);
        pod.wait_until_gone();
    }
}

#[test]
fn logs_can_be_followed_to_the_end_and_cut_to_size() {
    let node = need!(Node::start());
    let pod = node.run(
        "talk",
        "echo one; echo two; sleep 1; echo three",
        json!({"restartPolicy": "Never"}),
    );
    pod.wait_for_log("one");
    assert_eq!(pod.logs("follow=true"), "one\ntwo\nthree\n");
    assert_eq!(pod.logs("tailLines=1"), "three\n");
    assert_eq!(pod.logs("limitBytes=5&sinceSeconds=3600"), "one\nt");
    assert_eq!(pod.logs("sinceTime=2999-01-01T00:00:00Z"), "");
    assert!(pod.logs("timestamps=true").ends_with("Z three\n"));
    assert_eq!(node.admin.get(&format!("{}/log?previous=true", pod.path)).status, 400);
}

#[test]
fn a_security_context_is_enforced_or_the_pod_does_not_start() {
    let node = need!(Node::start());
    let script = "id -u; id -G; touch /tmp/file 2>/dev/null || echo read-only; grep NoNewPrivs /proc/1/status";
    let confined = json!({
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000},
        "app": {"securityContext": {"readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false}},
    });
    let output = node.run("confined", script, confined).output();
    assert_eq!(output, "1000\n2000 3000\nread-only\nNoNewPrivs:\t1\n");

    let root = node.run("root", "true", json!({"securityContext": {"runAsNonRoot": true}}));
    root.wait_until_waiting("CreateContainerConfigError");

    let refused = node.run("refused", "true", json!({"os": {"name": "windows"}}));
    assert_eq!(refused.wait_until_waiting("Unsupported")["phase"], "Pending");
    assert!(refused.wait_for_event("Unsupported", 1).contains("spec.os"));
    refused.delete(30);
    refused.wait_until_gone();
}

testkit::also_on_containerd!(
    containers_start_in_order_and_a_sidecar_is_stopped_when_the_job_is_done,
    a_crashing_container_backs_off_and_keeps_its_previous_log,
    a_command_that_cannot_start_fails_the_pod_and_says_why,
    deletion_signals_first_and_kills_when_the_grace_is_cut_short,
    logs_can_be_followed_to_the_end_and_cut_to_size,
    a_security_context_is_enforced_or_the_pod_does_not_start,
);
