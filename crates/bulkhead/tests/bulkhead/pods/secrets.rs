use std::path::PathBuf;

use serde_json::json;
use testkit::{need, wait};

use super::{Node, STAY, files_holding, mounting, variable};
use crate::fixtures::assert_says;

#[test]
fn a_missing_secret_holds_the_pod_until_it_appears() {
    let node = need!(Node::start());
    let by_volume = node.run("volume", &format!("cat /secret/key; echo; {STAY}"), mounting("late"));
    let spec = json!({"app": {"env": variable("late")}});
    let by_variable = node.run("variable", &format!("echo $VALUE; {STAY}"), spec);
    assert!(by_volume.wait_for_event("FailedMount", 1).contains("secret \"late\" not found"));
    by_variable.wait_until_waiting("CreateContainerConfigError");

    node.create_secret("late", "arrived");
    by_volume.wait_for_log("arrived");
    by_variable.wait_for_log("arrived");
}

#[test]
fn an_update_reaches_a_running_pod_and_a_later_pod_never_sees_the_old_value() {
    let node = need!(Node::start());
    node.create_secret("db", "first\n");
    let script = "trap 'exit 0' TERM; while :; do cat /secret/key; sleep 0.1; done";
    let running = node.run("running", script, mounting("db"));
    running.wait_for_log("first");
    for name in ["second", "third", "fourth"] {
        node.update_secret("db", &format!("{name}\n"));
        let mut spec = mounting("db");
        spec["restartPolicy"] = "Never".into();
        assert_eq!(node.run(name, "cat /secret/key", spec).output(), format!("{name}\n"));
        running.wait_for_log(name);
    }
    assert_eq!(running.wait_for("/phase", "Running")["containerStatuses"][0]["restartCount"], 0);
}

/// Built-in only: containerd writes variables and arguments to its disk.
#[test]
fn a_secret_in_a_volume_a_variable_and_an_argument_is_nowhere_on_the_disk() {
    let mut node = need!(Node::start());
    let value = "correct-horse-battery-staple";
    node.create_secret("db", value);
    let mut spec = mounting("db");
    spec["app"]["env"] = variable("db");
    // The agent expands `$(VALUE)`, which puts the value among the arguments too.
    let check = "[ $(VALUE) = $VALUE ] && [ `cat /secret/key` = $VALUE ] && ! touch /secret/new";
    let pod = node.run("reader", &format!("{check} && echo as-it-should-be; {STAY}"), spec);
    pod.wait_for_log("as-it-should-be");

    let (data, volume) = (node.cluster.scratch(), pod.folder.join("volumes/secret"));
    assert_eq!(files_holding(&volume, value).len(), 1);
    // The scan takes in the logs and the checkpoint.
    assert_says(
        &format!("{:?}", files_holding(data, "as-it-should-be")),
        &["0.log", "checkpoint.json"],
    );
    for form in [value, "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5LXN0YXBsZQ"] {
        assert_eq!(files_holding(data, form), Vec::<PathBuf>::new());
    }
    pod.delete(30);
    pod.wait_until_gone();
    let up = node.cluster.process();
    assert!(!(up.stdout() + &up.stderr()).contains(value));
}

#[test]
fn the_projected_token_is_refreshed_and_is_good_while_its_pod_lives() {
    let node = need!(Node::start_with(&["--token-refresh=1"]));
    let script =
        "cd /var/run/secrets/kubernetes.io/serviceaccount; cat token; echo; cat namespace; echo";
    let watch = "t=`cat token`; while [ `cat token` = $t ]; do sleep 0.2; done; cat token; echo";
    let spec = json!({"securityContext": {"runAsUser": 1000}});
    let pod = node.run("caller", &format!("{script}; head -n1 ca.crt; {watch}; {STAY}"), spec);
    pod.wait_for_log("\ndefault\n-----BEGIN CERTIFICATE-----\n");
    let log = wait::until_some("another token", || {
        Some(pod.logs("")).filter(|log| log.lines().count() == 4)
    });
    let callers = [0, 3].map(|line| node.admin.with_token(log.lines().nth(line).unwrap()));
    let answers = || callers.each_ref().map(|caller| caller.get("/api").status);
    assert_eq!(answers(), [200; 2]);
    pod.delete(30);
    pod.wait_until_gone();
    assert_eq!(answers(), [401; 2]);
}

#[test]
fn a_sub_path_is_mounted_unless_a_container_has_pointed_it_elsewhere() {
    let node = need!(Node::start());
    node.create_secret("db", "part\n");
    let work = json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]});
    let script = format!(
        "echo here >/work/inside; ln -s {} /work/outside",
        node.cluster.scratch().display()
    );
    let spec = |sub_path: &str| {
        json!({
            "restartPolicy": "Never",
            "initContainers": [node.container("init", &script, work.clone())],
            "volumes": [{"name": "work"}, {"name": "secret", "secret": {"secretName": "db"}}],
            "app": {"volumeMounts": [
                {"name": "secret", "mountPath": "/etc/key", "subPath": "key"},
                {"name": "work", "mountPath": "/part", "subPath": sub_path},
            ]},
        })
    };
    assert_eq!(node.run("inside", "cat /etc/key /part", spec("inside")).output(), "part\nhere\n");
    let outside = node.run("outside", "ls /part", spec("outside"));
    assert!(outside.wait_for_event("Failed", 1).contains("leads out of the volume"));
}

/// Built-in only: containerd writes the command to its disk and its log.
#[test]
fn a_secret_in_a_command_that_cannot_run_is_in_no_status_and_no_file() {
    let node = need!(Node::start());
    let value = "correct-horse-battery-staple";
    node.create_secret("db", value);
    let mut init = node.container("init", "", json!({"env": variable("db")}));
    init["command"] = json!(["login -p$(VALUE)"]);
    let pod = node.run("typo", "true", json!({"restartPolicy": "Never", "initContainers": [init]}));
    assert!(pod.wait_for_event("Failed", 1).contains("login -p$(VALUE)"));
    assert!(!pod.wait_for("/phase", "Failed").to_string().contains(value));
    assert_eq!(files_holding(&node.cluster.data_dir(), value), Vec::<PathBuf>::new());
}

#[test]
fn volumes_can_be_mounted_inside_a_secret_volume() {
    let node = need!(Node::start());
    node.create_secret("db", "found\n");
    let mut spec = mounting("db");
    spec["restartPolicy"] = "Never".into();
    spec["volumes"].as_array_mut().unwrap().push(json!({"name": "work"}));
    spec["app"]["volumeMounts"].as_array_mut().unwrap().extend([
        json!({"name": "work", "mountPath": "/secret/a/work"}),
        json!({"name": "secret", "mountPath": "/secret/copy", "subPath": "key"}),
    ]);
    let script = "cd /secret; cp key a/work/ && cat a/work/key copy && ! touch a/new 2>&-";
    assert_eq!(node.run("nested", script, spec).output(), "found\nfound\n");
}

testkit::also_on_containerd!(
    a_missing_secret_holds_the_pod_until_it_appears,
    an_update_reaches_a_running_pod_and_a_later_pod_never_sees_the_old_value,
    the_projected_token_is_refreshed_and_is_good_while_its_pod_lives,
    a_sub_path_is_mounted_unless_a_container_has_pointed_it_elsewhere,
    volumes_can_be_mounted_inside_a_secret_volume,
);
