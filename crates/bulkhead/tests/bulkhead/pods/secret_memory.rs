use std::fs;

use rustix::mount::{MountFlags, mount};
use serde_json::{Value, json};
use testkit::{need, wait};

use super::{IDLE, Node, Pod, mounting, variable};
use crate::fixtures::PODS;

const KIB: usize = 1024;

impl Pod<'_> {
    fn wait_for_secret(&self, length: usize) {
        let key = self.folder.join("volumes/secret/key");
        wait::until("the Secret's file", || {
            fs::read(&key).is_ok_and(|value| value.len() == length)
        });
    }
}

#[test]
fn secrets_must_fit_the_nodes_budget_when_a_pod_comes_and_when_they_grow() {
    let node = need!(Node::start_with(&["--secret-memory=100Ki"]));
    let status = node.wait_until_ready()["status"].take();
    let kibibytes = |list: &str| {
        status[list]["memory"].as_str().unwrap().trim_end_matches("Ki").parse::<u64>().unwrap()
    };
    assert_eq!(kibibytes("capacity") - kibibytes("allocatable"), 100);
    node.create_secret("growing", "small");
    node.create_secret("large", &"x".repeat(60 * KIB));
    let growing = node.run("growing", IDLE, mounting("growing"));
    let first = node.run("first", IDLE, mounting("large"));
    growing.wait_for("/phase", "Running");
    first.wait_for("/phase", "Running");

    for (name, spec) in
        [("volume", mounting("large")), ("variable", json!({"app": {"env": variable("large")}}))]
    {
        let pod = node.run(name, IDLE, spec);
        let status = pod.wait_for("/reason", "OutOfSecretMemory");
        assert_eq!(
            (&status["phase"], &status["containerStatuses"]),
            (&json!("Failed"), &Value::Null)
        );
        pod.wait_for_message(
            "OutOfSecretMemory",
            "secret \"large\" needs 60Ki, and less is left of the 100Ki",
        );
    }
    node.update_secret("growing", &"x".repeat(50 * KIB));
    growing.wait_for_message("OutOfSecretMemory", "keeps the value that it has");
    growing.wait_for_secret("small".len());
    first.delete(30);
    growing.wait_for_secret(50 * KIB);

    let labels = json!({"app": "replaced"});
    let mut template = node.busybox.pod("replaced", "large", "true");
    template = json!({"metadata": {"labels": labels}, "spec": template["spec"].take()});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let set = json!({"metadata": {"name": "replaced"}, "spec": spec});
    node.admin.post("/apis/apps/v1/namespaces/default/replicasets", &set).ok();
    let wait_until_some_are = |count, phase| {
        let path = format!("{PODS}?labelSelector=app&fieldSelector=status.phase={phase}");
        node.admin.wait_for(&path, phase, |list| list["items"].as_array().unwrap().len() >= count);
    };
    wait_until_some_are(2, "Failed");
    growing.delete(30);
    wait_until_some_are(1, "Running");
}

#[test]
fn a_secrets_files_count_towards_the_pods_memory_limit_on_tmpfs_and_on_ramfs() {
    let node = need!(Node::start());
    let copies =
        Vec::from_iter((0..24).map(|index| json!({"key": "key", "path": index.to_string()})));
    let run = |name, limit: &str| {
        let mut spec = mounting("large");
        spec["volumes"][0]["secret"]["items"] = json!(copies);
        spec["app"]["resources"] = json!({"limits": {"memory": limit}});
        spec["restartPolicy"] = "Never".into();
        node.run(name, "stat -fc %t /secret; cat /secret/* | wc -c", spec)
    };
    let [tight, roomy] = [run("tight", "8Mi"), run("roomy", "64Mi")];
    let [tight_ramfs, roomy_ramfs] = [run("tight-ramfs", "8Mi"), run("roomy-ramfs", "64Mi")];
    // The agent takes what it finds mounted, as it does after its own restart.
    for pod in [&tight_ramfs, &roomy_ramfs] {
        let volume = pod.folder.join("volumes/secret");
        fs::create_dir_all(&volume).unwrap();
        mount("ramfs", volume, "ramfs", MountFlags::empty(), None).unwrap();
    }
    node.create_secret("large", &"x".repeat(500_000));

    assert!(roomy.output().ends_with("\n12000000\n"));
    assert_eq!(roomy_ramfs.output(), "858458f6\n12000000\n");
    for pod in [tight, tight_ramfs] {
        pod.wait_for_message("FailedMount", "memory");
        pod.wait_for("/phase", "Pending");
    }
}

testkit::also_on_containerd!(
    secrets_must_fit_the_nodes_budget_when_a_pod_comes_and_when_they_grow,
    a_secrets_files_count_towards_the_pods_memory_limit_on_tmpfs_and_on_ramfs,
);
