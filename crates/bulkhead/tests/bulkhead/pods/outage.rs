//! A node whose server is away, or has lost writes.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use testkit::process::Signal;
use testkit::{need, wait};

use super::{DEFAULT, IDLE, Node, files_holding};
use crate::fixtures::{assert_says, client_command, succeed};

const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

impl Node {
    /// Runs a pod that adds its volume's `key` to `shared/runs` on each start, and fails its
    /// liveness probe on `shared/stuck`.
    fn run_recording(&self, name: &str, mut volume: Value) -> PathBuf {
        let (shared, mut spec) = self.sharing(name);
        volume["name"] = "given".into();
        spec["volumes"].as_array_mut().unwrap().push(volume);
        let app = &mut spec["app"];
        app["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "given", "mountPath": "/given"}));
        app["livenessProbe"] = json!({
            "exec": {"command": ["sh", "-c", "! rm /shared/stuck"]},
            "periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 60,
        });
        let script = format!(
            "(cat /given/key; [ -s {TOKEN} ] && echo -n +token; echo) >>/shared/runs; {IDLE}"
        );
        self.run(name, &script, spec).wait_for("/phase", "Running");
        shared
    }
}

fn wait_for_runs(shared: &Path, runs: &[&str]) {
    let read = || fs::read_to_string(shared.join("runs")).unwrap_or_default();
    wait::until(&format!("{runs:?}"), || read().lines().eq(runs.iter().copied()));
}

#[test]
fn with_no_server_pods_are_probed_adopted_and_started_again_after_a_reboot() {
    let mut node = need!(Node::start());
    node.create_secret("db", "correct-horse");
    let map = json!({"metadata": {"name": "settings"}, "data": {"key": "plain"}});
    node.admin.post(&format!("{DEFAULT}/configmaps"), &map).ok();
    let plain = node.run_recording("plain", json!({"configMap": {"name": "settings"}}));
    let secretive = node.run_recording("secretive", json!({"secret": {"secretName": "db"}}));
    let deleted = node.run_recording("deleted", json!({"configMap": {"name": "settings"}}));
    wait_for_runs(&plain, &["plain+token"]);
    wait_for_runs(&deleted, &["plain+token"]);
    wait_for_runs(&secretive, &["correct-horse+token"]);
    let newer = node.run_recording("newer", json!({"configMap": {"name": "settings"}}));
    wait_for_runs(&newer, &["plain+token"]);
    let [folder, of_newer] = ["plain", "newer"].map(|name| node.pod(name).folder);

    // The agent goes with the server, and the next one finds none.
    node.cluster.stop(Signal::TERM);
    let (mut agent, mut orders) = node.separate_agent();
    fs::write(secretive.join("stuck"), "").unwrap();
    wait_for_runs(&secretive, &["correct-horse+token"; 2]);
    wait_for_runs(&plain, &["plain+token"]);

    orders.write_all(b"stop\n").unwrap();
    agent.finish();
    assert_says(&fs::read_to_string(folder.join("checkpoint.json")).unwrap(), &["\"version\":1"]);
    // The second is the value in base64, and the third begins every token.
    for secret in ["correct-horse", "Y29ycmVjdC1ob3JzZQ", "eyJhbGciOi"] {
        assert_eq!(
            files_holding(&node.cluster.data_dir().join("node"), secret),
            Vec::<PathBuf>::new()
        );
    }
    fs::write(of_newer.join("checkpoint.json"), r#"{"version": 2, "record": []}"#).unwrap();
    let (mut agent, _orders) = node.separate_agent();
    agent.wait_for_line("it has version 2, and this agent reads 1");
    wait_for_runs(&plain, &["plain+token", "plain"]);
    wait_for_runs(&deleted, &["plain+token", "plain"]);
    let line = agent.wait_for_line("pod default/secretive waits for the server");
    assert_says(&line, &["secret \"db\" cannot be read"]);
    wait_for_runs(&secretive, &["correct-horse+token"; 2]);

    agent.signal(Signal::STOP);
    node.up(&["--no-node"]);
    let deleted = node.pod("deleted");
    deleted.delete(0);
    agent.signal(Signal::CONT);
    deleted.wait_until_gone();
    wait_for_runs(&secretive, &["correct-horse+token"; 3]);
    wait_for_runs(&newer, &["plain+token"; 2]);
    node.pod("plain").wait_for("/containerStatuses/0/restartCount", 1);
    wait::until("the token", || !files_holding_token(&folder).is_empty());
}

fn files_holding_token(folder: &Path) -> Vec<PathBuf> {
    let volumes = fs::read_dir(folder.join("volumes")).unwrap();
    volumes.map(|volume| volume.unwrap().path().join("token")).filter(|it| it.exists()).collect()
}

#[test]
fn a_server_that_has_lost_writes_brings_back_no_old_secret_and_ends_no_pod() {
    let mut node = need!(Node::start());
    node.create_secret("db", "old");
    node.cluster.stop(Signal::TERM);
    let (store, copy) =
        (node.cluster.data_dir().join("store"), node.cluster.scratch().join("copy"));
    assert!(Command::new("cp").arg("-a").args([&store, &copy]).status().unwrap().success());
    node.up(&["--no-node"]);
    let (mut agent, _orders) = node.separate_agent();
    for turn in 0..100 {
        node.update_secret("db", &turn.to_string());
    }
    let shared = node.run_recording("newer", json!({"secret": {"secretName": "db"}}));
    wait_for_runs(&shared, &["99+token"]);

    node.cluster.stop(Signal::TERM);
    fs::remove_dir_all(&store).and_then(|()| fs::rename(copy, store)).unwrap();
    node.up(&["--no-node"]);
    assert_says(&agent.wait_for_line("and this node has seen"), &["bulkhead restore"]);
    fs::write(shared.join("stuck"), "").unwrap();
    wait_for_runs(&shared, &["99+token"; 2]);
}

#[test]
fn a_live_agent_resumes_its_watches_after_a_restart_and_follows_a_restore() {
    let mut node = need!(Node::start());
    node.restart(Signal::TERM, &["--no-node"]);
    let _agent = node.separate_agent();
    node.create_secret("db", "saved");
    let shared = node.run_recording("kept", json!({"secret": {"secretName": "db"}}));
    let key = node.pod("kept").folder.join("volumes/given/key");
    let wait_for_value =
        |value: &str| wait::until(value, || fs::read_to_string(&key).is_ok_and(|it| it == value));
    succeed(&mut client_command(&node.cluster, &["backup", "saved"]));

    node.cluster.stop(Signal::TERM);
    let log = node.cluster.data_dir().join("audit/audit.log");
    fs::remove_file(&log).unwrap();
    node.up(&["--no-node", "--audit-all"]);
    node.update_secret("db", "later");
    wait_for_value("later");
    node.run("later", IDLE, json!({"automountServiceAccountToken": false}))
        .wait_for("/phase", "Running");
    let later = node.pod("later").folder;
    node.cluster.stop(Signal::TERM);
    let overflow = fs::read_to_string(log.with_file_name("overflow.log")).unwrap_or_default();
    let entries = fs::read_to_string(&log).unwrap() + &overflow;
    let entries = entries.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries = Vec::from_iter(entries.filter(|entry| {
        entry["user"]["username"].as_str().is_some_and(|name| name.starts_with("system:node:"))
    }));
    for resource in ["pods", "secrets"] {
        let first = (entries.iter().filter(|it| it["objectRef"]["resource"] == resource))
            .filter(|it| it["verb"] == "list" || it["verb"] == "watch")
            .min_by_key(|it| it["requestReceivedTimestamp"].as_str())
            .unwrap();
        assert_says(&first["requestURI"].to_string(), &["watch=true", "resourceVersion="]);
    }

    let mut restore = client_command(&node.cluster, &["restore", "saved", "--data-dir"]);
    succeed(restore.arg(node.cluster.data_dir()));
    node.up(&["--no-node"]);
    wait_for_value("saved");
    wait::until("the pod that the backup lacks to go", || !later.exists());
    wait_for_runs(&shared, &["saved+token"]);
}

testkit::also_on_containerd!(
    with_no_server_pods_are_probed_adopted_and_started_again_after_a_reboot,
    a_server_that_has_lost_writes_brings_back_no_old_secret_and_ends_no_pod,
    a_live_agent_resumes_its_watches_after_a_restart_and_follows_a_restore,
);
