use std::fs;

use serde_json::{Value, json};
use testkit::cluster::NODE;
use testkit::{need, wait};

use super::{IDLE, Node};

const ENDING: &str = "/containerStatuses/0/state/terminated";

/// A pod that runs once, whose container has these fields.
fn once(app: Value) -> Value {
    json!({"restartPolicy": "Never", "app": app})
}

#[test]
fn a_container_is_held_to_its_limits_and_its_status_says_how_it_ended() {
    let node = need!(Node::start_with(&["--housekeeping-interval=1", "--pod-max-pids=24"]));
    let limit = |name: &str, most: &str| json!({"resources": {"limits": {name: most}}});
    let hungry = node.run("hungry", "exec tail /dev/zero", once(limit("memory", "16Mi")));
    let forking = node.run("forking", "for i in `seq 40`; do sleep 100 & done", once(json!({})));
    let fill = |path: &str, size: &str| format!("head -c {size} /dev/zero >{path}; {IDLE}");
    let layer = node.run("layer", &fill("/file", "3000k"), once(limit("ephemeral-storage", "2Mi")));
    let hosts =
        node.run("hosts", &fill("/etc/hosts", "3000k"), once(limit("ephemeral-storage", "2Mi")));
    let cached = |name, size| {
        let mut spec = once(json!({"volumeMounts": [{"name": "cache", "mountPath": "/cache"}]}));
        spec["volumes"] = json!([{"name": "cache", "emptyDir": {"sizeLimit": "1Mi"}}]);
        node.run(name, &fill("/cache/file", size), spec)
    };
    let (modest, greedy) = (cached("modest", "500k"), cached("greedy", "2000k"));
    let unprivileged =
        json!({"securityContext": {"runAsUser": 1000, "readOnlyRootFilesystem": true}});
    let wordy = node.run("wordy", "seq 5000 >/dev/termination-log", once(unprivileged));
    let fallback = json!({"terminationMessagePolicy": "FallbackToLogsOnError"});
    let mute = node.run("mute", "echo out of luck; exit 1", once(fallback));

    hungry.wait_for(&format!("{ENDING}/reason"), "OOMKilled");
    forking.wait_for_log("can't fork");
    for (pod, culprit) in [
        (layer, "container \"app\" took"),
        (greedy, "emptyDir \"cache\" took"),
        (hosts, "the pod took"),
    ] {
        let status = pod.wait_for("/reason", "Evicted");
        assert_eq!(status["phase"], "Failed");
        assert!(status["message"].as_str().unwrap().starts_with(culprit), "{status}");
    }
    modest.wait_for("/containerStatuses/0/ready", true);
    let status = wordy.wait_for("/phase", "Succeeded");
    let message = status.pointer(ENDING).unwrap()["message"].as_str().unwrap();
    assert_eq!((message.len(), message.ends_with("4999\n5000\n")), (4096, true));
    mute.wait_for(&format!("{ENDING}/message"), "out of luck\n");
}

#[test]
fn a_pod_that_names_the_node_but_does_not_fit_fails_with_stocks_reason() {
    let node = need!(Node::start_with(&["--max-pods=1"]));
    let run = |name, mut spec: Value| {
        spec["nodeName"] = NODE.into();
        node.run(name, IDLE, spec)
    };
    for (name, spec, reason) in [
        ("large", json!({"app": {"resources": {"requests": {"cpu": "9000"}}}}), "OutOfcpu"),
        ("choosy", json!({"nodeSelector": {"disk": "fast"}}), "NodeAffinity"),
    ] {
        let status = run(name, spec).wait_for("/reason", reason);
        assert_eq!(
            (&status["phase"], &status["containerStatuses"]),
            (&json!("Failed"), &Value::Null)
        );
    }
    let first = run("first", json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
    first.wait_for("/phase", "Running");
    run("second", json!({})).wait_for_message("OutOfpods", "the node rejected the pod");
    first.delete(0);
    run("third", json!({})).wait_for("/phase", "Running");
}

/// Built-in only: under containerd a log is rotated at intervals, and not at an exact size.
#[test]
fn logs_are_where_shippers_look_are_rotated_and_go_with_the_pod() {
    let flags = ["--container-log-max-size=4Ki", "--container-log-max-files=3"];
    let node = need!(Node::start_with(&flags));
    let pod = node.run("talk", "seq 1000; echo end", once(json!({})));
    let kept = pod.output();
    assert!(
        kept.ends_with("999\n1000\nend\n") && (200..300).contains(&kept.lines().count()),
        "{kept}"
    );

    let list = |folder| Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    let links = node.cluster.scratch().join("log/containers");
    let [link] = &list(links.clone())[..] else { panic!("not one link") };
    let name = link.file_name().unwrap().to_str().unwrap();
    assert!(regex::Regex::new(r"^talk_default_app-[0-9a-f]{64}\.log$").unwrap().is_match(name));
    assert_eq!(fs::read_link(link).unwrap(), pod.log_folder.join("app/0.log"));
    assert!(fs::read_to_string(link).unwrap().ends_with("Z stdout F end\n"));
    assert_eq!(list(pod.log_folder.join("app")).len(), 3);

    pod.delete(30);
    wait::until("the logs to go", || !pod.log_folder.exists() && list(links.clone()).is_empty());
}

testkit::also_on_containerd!(
    a_container_is_held_to_its_limits_and_its_status_says_how_it_ended,
    a_pod_that_names_the_node_but_does_not_fit_fails_with_stocks_reason,
);
