use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::{fs, path};

use serde_json::{Value, json};
use testkit::cluster::{NODE, traces};
use testkit::process::{Process, Signal};
use testkit::{need, wait};

use super::{Node, STAY};

impl Node {
    /// An agent that does not end with the server, and its standard input.
    pub(super) fn separate_agent(&self) -> (Process, PipeWriter) {
        let (input, orders) = io::pipe().unwrap();
        (Process::spawn(self.cluster.agent_command().stdin(input)), orders)
    }

    /// Runs a pod that adds its Secret to `shared/runs` on each start, and exits on `shared/exit`.
    fn run_remote_controlled(&self, name: &str) -> path::PathBuf {
        let (shared, mut spec) = self.sharing(name);
        self.create_secret(name, "run\n");
        let secret = json!({"name": "secret", "secret": {"secretName": name}});
        spec["volumes"].as_array_mut().unwrap().push(secret);
        spec["app"]["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "secret", "mountPath": "/secret"}));
        let script = "trap 'exit 0' TERM; cat /secret/key >>/shared/runs; echo up; \
                      until rm /shared/exit 2>/dev/null; do sleep 0.1; done; exit 1";
        self.run(name, script, spec).wait_for_log("up");
        shared
    }
}

fn wait_for_runs(shared: &path::Path, runs: &str) {
    wait::until(runs, || fs::read_to_string(shared.join("runs")).unwrap() == runs);
}

#[test]
fn a_deleted_node_registers_again_and_its_lease_follows() {
    let node = need!(Node::start());
    let first = node.wait_until_ready();
    assert_eq!(first["metadata"]["labels"]["kubernetes.io/hostname"], NODE);
    assert_eq!(first["status"]["allocatable"]["pods"], "110");

    node.admin.delete(&format!("/api/v1/nodes/{NODE}")).ok();
    let uid = node.wait_until_ready()["metadata"]["uid"].take();
    assert_ne!(uid, first["metadata"]["uid"]);
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{NODE}");
    let is_owned = |lease: &Value| lease["metadata"]["ownerReferences"][0]["uid"] == uid;
    node.admin.wait_for(&lease, "owned by the new Node", is_owned);
}

#[test]
fn a_new_agent_adopts_what_runs_and_removes_what_was_deleted_meanwhile() {
    let mut node = need!(Node::start());
    let shared = node.run_remote_controlled("kept");
    fs::write(shared.join("exit"), "").unwrap();
    let before = node.pod("kept").wait_for("/containerStatuses/0/restartCount", 1);
    node.run("deleted", STAY, json!({})).wait_for("/phase", "Running");
    node.run("finished", "echo once", json!({"restartPolicy": "OnFailure"})).output();

    node.restart(Signal::TERM, &["--no-node"]);
    let deleted = node.pod("deleted");
    deleted.delete(0);
    node.update_secret("kept", "updated\n");
    let _agent = node.separate_agent();

    deleted.wait_until_gone();
    let kept = node.pod("kept");
    let key = kept.folder.join("volumes/secret/key");
    wait::until("the update", || fs::read_to_string(&key).is_ok_and(|text| text == "updated\n"));
    kept.wait_for_log("up");
    assert_eq!(
        kept.wait_for("/phase", "Running")["containerStatuses"],
        before["containerStatuses"]
    );
    assert_eq!(node.pod("finished").output(), "once\n");
    wait_for_runs(&shared, "run\nrun\n");
}

#[test]
fn with_the_server_gone_a_container_is_restarted_with_its_secret_and_can_be_stopped() {
    let mut node = need!(Node::start());
    node.restart(Signal::TERM, &["--no-node"]);
    let (mut agent, mut orders) = node.separate_agent();
    let shared = node.run_remote_controlled("lonely");

    node.cluster.stop(Signal::KILL);
    fs::write(shared.join("exit"), "").unwrap();
    wait_for_runs(&shared, "run\nrun\n");
    node.up(&["--no-node"]);
    node.pod("lonely").wait_for("/containerStatuses/0/restartCount", 1);
    node.pod("lonely").wait_for_log("up");

    node.cluster.stop(Signal::KILL);
    assert!(!traces::mounts_under(node.cluster.scratch()).is_empty());
    orders.write_all(b"stop\n").unwrap();
    assert_eq!(agent.finish().code, Some(0));
    assert_eq!(traces::mounts_under(node.cluster.scratch()), Vec::<path::PathBuf>::new());
}

#[test]
fn pods_stopped_by_ctrl_c_run_again_as_after_a_reboot() {
    let mut node = need!(Node::start());
    let shared = node.run_remote_controlled("service");
    let script = format!("trap 'exit 0' TERM; echo up; {STAY}");
    node.run("job", &script, json!({"restartPolicy": "OnFailure"})).wait_for_log("up");

    node.restart(Signal::INT, &[]);
    wait_for_runs(&shared, "run\nrun\n");
    for name in ["service", "job"] {
        let status = node.pod(name).wait_for("/containerStatuses/0/restartCount", 1);
        assert_eq!(status["containerStatuses"][0]["lastState"]["terminated"]["reason"], "Unknown");
    }
}

/// Under containerd a container has containerd's limits.
#[test]
fn an_agent_apart_from_up_also_gives_containers_its_hard_limit_on_open_files() {
    let mut node = need!(Node::start());
    node.restart(Signal::TERM, &["--no-node"]);
    let (agent, mut limited) = (node.cluster.agent_command(), Command::new("sh"));
    limited.args(["-c", r#"ulimit -n 900 && ulimit -Sn 300 && exec "$0" "$@""#]);
    let (input, _orders) = io::pipe().unwrap();
    let _agent =
        Process::spawn(limited.arg(agent.get_program()).args(agent.get_args()).stdin(input));
    let script = "echo $(ulimit -Sn) of $(ulimit -Hn)";
    node.run("limits", script, json!({"restartPolicy": "Never"})).wait_for_log("900 of 900");
}

testkit::also_on_containerd!(
    a_deleted_node_registers_again_and_its_lease_follows,
    a_new_agent_adopts_what_runs_and_removes_what_was_deleted_meanwhile,
    with_the_server_gone_a_container_is_restarted_with_its_secret_and_can_be_stopped,
    pods_stopped_by_ctrl_c_run_again_as_after_a_reboot,
);
