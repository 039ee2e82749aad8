//! What is different on containerd, as `docs/containerd.md` has it.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use testkit::cluster::NODE;
use testkit::containerd::{self, Containerd};
use testkit::process::Signal;
use testkit::{need, wait};

use super::{IDLE, Node, files_holding, mounting, variable};
use crate::fixtures::assert_says;

impl Node {
    fn on_containerd(flags: &[&str]) -> Option<Self> {
        containerd::for_next_cluster()?;
        Self::start_with(flags)
    }

    fn containerd(&self) -> &Containerd {
        self.cluster.containerd().unwrap()
    }

    /// The names of the files that hold `text`: the agent's, then containerd's on disk and in memory.
    fn holders(&self, text: &str) -> [Vec<String>; 3] {
        let name = |file: &PathBuf| file.file_name().unwrap().display().to_string();
        [self.cluster.scratch().into(), self.containerd().root(), self.containerd().state()]
            .map(|folder| files_holding(&folder, text).iter().map(name).collect())
    }
}

#[test]
fn containerd_writes_down_variables_and_commands_but_no_volume_and_no_token() {
    let mut node = need!(Node::on_containerd(&[]));
    for name in ["volume", "variable", "command"] {
        node.create_secret(name, &format!("{name}-horse"));
    }
    let mut spec = mounting("volume");
    spec["app"]["env"] = variable("variable");
    let pod = node.run("reader", &format!("test -s /secret/key && echo started; {IDLE}"), spec);
    let mut init = node.container("init", "", json!({"env": variable("command")}));
    init["command"] = json!(["login -p$(VALUE)"]);
    let typo =
        node.run("typo", "true", json!({"restartPolicy": "Never", "initContainers": [init]}));

    pod.wait_for_log("started");
    // The second begins every token.
    for kept_out in ["volume-horse", "eyJhbGciOi"] {
        let [_, on_disk, in_memory] = node.holders(kept_out);
        assert_eq!([on_disk, in_memory], [[""; 0]; 2]);
        assert!(!node.containerd().log().contains(kept_out));
    }
    assert_eq!(node.holders("volume-horse")[0], [""; 0]);
    assert_eq!(node.holders("variable-horse"), [&[][..], &["meta.db"], &["config.json"]]);
    assert!(!node.containerd().log().contains("variable-horse"));

    assert_says(&typo.wait_for_event("Failed", 1), &["login -p$(VALUE)", "not found"]);
    assert!(!typo.wait_for("/phase", "Failed").to_string().contains("command-horse"));
    assert_eq!(node.holders("command-horse")[0], [""; 0]);
    assert!(node.containerd().log().contains("command-horse"));

    pod.delete(30);
    pod.wait_until_gone();
    assert_eq!(node.holders("variable-horse")[2], [""; 0]);
    assert!(!node.cluster.process().stderr().contains("-horse"));
}

#[test]
fn a_pod_is_confined_as_it_asks_or_does_not_start_and_says_why() {
    let profiles = tempfile::tempdir().unwrap();
    let mut rule = json!({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"});
    for name in ["no-mkdir", "docker"] {
        let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]});
        fs::write(profiles.path().join(name), profile.to_string()).unwrap();
        rule["includes"] = json!({"caps": ["CAP_SYS_ADMIN"]});
    }
    let flags = ["--seccomp-profile-root", profiles.path().to_str().unwrap()];
    let node = need!(Node::on_containerd(&flags));
    let local = |name| json!({"type": "Localhost", "localhostProfile": name});

    let context = json!({
        "runAsGroup": 2000,
        "sysctls": [{"name": "net/ipv4/tcp_fin_timeout", "value": "17"}],
        "seccompProfile": local("no-mkdir"),
    });
    let spec = json!({"restartPolicy": "Never", "shareProcessNamespace": true, "securityContext": context});
    let script = "echo `id -u`:`id -g`; cat /proc/sys/net/ipv4/tcp_fin_timeout /proc/1/comm; \
        grep CapBnd /proc/self/status; grep -c ' /proc/sys proc ro,' /proc/mounts; \
        grep -c ' /sys/firmware ' /proc/mounts; mkdir /tmp/a 2>&- || echo filtered";
    let confined = node.run("confined", script, spec);
    let spec = json!({"restartPolicy": "Never", "app": {"securityContext": {"privileged": true}}});
    let privileged = node.run("privileged", "mount -t tmpfs own /tmp && echo mounted", spec);

    let own_users = node.run("own-users", "true", json!({"hostUsers": false}));
    let mut held = vec![
        ("apparmor", json!({"appArmorProfile": local("absent")}), "apparmor"),
        ("seccomp", json!({"seccompProfile": local("absent")}), "absent\" cannot be used"),
        ("docker", json!({"seccompProfile": local("docker")}), "ignores `name`, `includes`"),
        ("selinux", json!({"seLinuxOptions": {"type": "absent_t"}}), "selinux"),
    ];
    let version = node.wait_until_ready()["status"]["nodeInfo"]["containerRuntimeVersion"].take();
    assert_says(version.as_str().unwrap(), &["containerd://"]);
    if version.as_str().unwrap().starts_with("containerd://1.") {
        held.push((
            "groups",
            json!({"supplementalGroupsPolicy": "Strict"}),
            "ignores supplemental",
        ));
    }
    let run =
        |(name, context, why)| (node.run(name, "true", json!({"securityContext": context})), why);
    let held: Vec<(_, &str)> = held.into_iter().map(run).collect();

    // The capabilities are the built-in runtime's, without MKNOD and NET_RAW.
    assert_eq!(confined.output(), "0:2000\n17\nsleep\nCapBnd:\t00000000a00405fb\n1\n1\nfiltered\n");
    assert_eq!(privileged.output(), "mounted\n");
    own_users.wait_for_message("FailedCreatePodSandBox", "hostUsers: false needs the built-in");
    own_users.wait_for("/phase", "Pending");
    for (pod, why) in held {
        let status = pod.wait_until_waiting("CreateContainerError");
        let message = &status["containerStatuses"][0]["state"]["waiting"]["message"];
        assert_says(&message.as_str().unwrap().to_lowercase(), &[why]);
    }
}

#[test]
fn a_log_is_rotated_in_time_loses_no_line_and_goes_with_the_pod() {
    let flags = [
        "--container-log-max-size=4Ki",
        "--container-log-max-files=3",
        "--housekeeping-interval=1",
    ];
    let node = need!(Node::on_containerd(&flags));
    let (shared, spec) = node.sharing("turns");
    let script = format!(
        "for n in 1 2 3; do seq ${{n}}000 ${{n}}999; until [ -e /shared/$n ]; do sleep 0.1; done; done; echo end; {IDLE}"
    );
    let pod = node.run("talk", &script, spec);
    let current = pod.log_folder.join("app/0.log");
    for turn in 1..=3 {
        pod.wait_for_log(&format!("{turn}999\n"));
        wait::until("a rotation", || current.metadata().is_ok_and(|log| log.len() < 4 << 10));
        fs::write(shared.join(turn.to_string()), "").unwrap();
    }
    pod.wait_for_log("end");

    let log = pod.logs("");
    let numbers = Vec::from_iter(log.lines().map_while(|line| line.parse::<u32>().ok()));
    assert!(numbers[0] > 1000 && numbers.iter().copied().eq(numbers[0]..4000), "{log}");
    assert_eq!(fs::read_dir(pod.log_folder.join("app")).unwrap().count(), 3);
    let links = || fs::read_dir(node.cluster.scratch().join("log/containers")).unwrap();
    assert_eq!(fs::read_link(links().next().unwrap().unwrap().path()).unwrap(), current);
    pod.delete(30);
    wait::until("the logs to go", || !pod.log_folder.exists() && links().count() == 0);
}

#[test]
fn pods_outlive_containerd_and_the_node_changes_runtime_only_once_they_are_stopped() {
    let mut node = need!(Node::on_containerd(&["--housekeeping-interval=1"]));
    let (shared, spec) = node.sharing("steady");
    let script =
        "trap 'exit 0' TERM; echo up; until rm /shared/exit 2>&-; do sleep 0.1; done; exit 7";
    let pod = node.run("steady", script, spec);
    let before = pod.wait_for("/containerStatuses/0/ready", true);
    let id = before["containerStatuses"][0]["containerID"].as_str().unwrap();
    assert!(id.starts_with("containerd://"), "{id}");

    node.containerd().restart(|| {
        let is_down = |node: &Value| node["status"]["conditions"][0]["status"] == "False";
        let down = node.admin.wait_for(&format!("/api/v1/nodes/{NODE}"), "NotReady", is_down);
        assert_says(&down.to_string(), &["the container runtime does not answer"]);
    });
    node.wait_until_ready();
    fs::write(shared.join("exit"), "").unwrap();
    let status = pod.wait_for("/containerStatuses/0/restartCount", 1);
    let ended = &status["containerStatuses"][0]["lastState"]["terminated"];
    assert_eq!((&ended["exitCode"], &ended["containerID"]), (&json!(7), &json!(id)));

    // The same socket by another name stands for another runtime.
    let other = node.cluster.scratch().join("other.sock");
    std::os::unix::fs::symlink(node.containerd().socket(), &other).unwrap();
    let flags = ["--cri-endpoint", other.to_str().unwrap()];
    node.restart(Signal::TERM, &flags);
    node.cluster.process().wait_for_line("pods may still run under another runtime");
    node.restart(Signal::TERM, &[]);
    node.run("later", "true", json!({"restartPolicy": "Never"})).output();
    node.cluster.stop(Signal::INT);
    assert_eq!(node.containerd().ctr(&["containers", "list", "--quiet"]), "");
    node.up(&flags);
    node.pod("steady").wait_for("/containerStatuses/0/restartCount", 2);
    node.cluster.stop(Signal::INT);
}
