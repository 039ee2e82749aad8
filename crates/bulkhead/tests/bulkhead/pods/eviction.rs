use rustix::fs::statvfs;
use rustix::mount::{MountFlags, mount, mount_remount};
use serde_json::{Value, json};
use testkit::cluster::NODE;
use testkit::need;
use testkit::process::Signal;

use super::{IDLE, Node, Pod};

impl Node {
    /// Runs a pod that has put so many MiB in an emptyDir.
    fn run_holding(&self, name: &str, mebibytes: u32, medium: &str, mut spec: Value) -> Pod<'_> {
        spec["volumes"] = json!([{"name": "hoard", "emptyDir": {"medium": medium}}]);
        spec["app"]["volumeMounts"] = json!([{"name": "hoard", "mountPath": "/hoard"}]);
        let script =
            format!("head -c {} /dev/zero >/hoard/file; echo full; {IDLE}", mebibytes << 20);
        let pod = self.run(name, &script, spec);
        pod.wait_for_log("full");
        pod
    }

    fn wait_for_condition(&self, kind: &str, status: &str) {
        self.admin.wait_for(&format!("/api/v1/nodes/{NODE}"), kind, |node| {
            has(&node["status"], kind, status)
        });
    }
}

fn has(status: &Value, kind: &str, holds: &str) -> bool {
    status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it["type"] == kind && it["status"] == holds)
}

#[test]
fn short_of_memory_the_node_evicts_in_stocks_order_and_spares_critical_pods() {
    let mut node = need!(Node::start());
    let within_its_request = json!({"app": {"resources": {"requests": {"memory": "200Mi"}}}});
    node.run_holding("entitled", 40, "Memory", within_its_request);
    node.run_holding("small", 0, "Memory", json!({}));
    node.run_holding("large", 20, "Memory", json!({}));
    node.run_holding("critical", 0, "Memory", json!({"priorityClassName": "system-node-critical"}));
    node.wait_for_condition("MemoryPressure", "False");

    node.restart(Signal::TERM, &["--eviction-hard=memory.available<99.999%"]);
    node.wait_for_condition("MemoryPressure", "True");
    let status = node.pod("entitled").wait_for("/reason", "Evicted");
    assert!(status["phase"] == "Failed" && has(&status, "DisruptionTarget", "True"), "{status}");
    let log = node.cluster.process().stderr();
    let evicted =
        log.split("evicting pod default/").skip(1).filter_map(|rest| rest.split(':').next());
    assert_eq!(Vec::from_iter(evicted), ["large", "small", "entitled"]);
    node.run("late", IDLE, json!({"nodeName": NODE})).wait_for_message("Evicted", "MemoryPressure");
    node.pod("critical").wait_for("/containerStatuses/0/ready", true);
}

#[test]
fn short_of_disk_the_node_evicts_until_there_is_room_and_then_takes_pods_again() {
    let mut node = need!(Node::start());
    node.cluster.stop(Signal::INT);
    let disk = node.cluster.data_dir().join("node");
    mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), c"mode=700,size=2g").unwrap();
    node.up(&["--eviction-hard=nodefs.available<8Mi", "--eviction-pressure-transition-period=3"]);
    let (small, large) =
        (node.run_holding("small", 1, "", json!({})), node.run_holding("large", 16, "", json!({})));

    let before = statvfs(&disk).unwrap();
    let used = (before.f_blocks - before.f_bfree) * before.f_frsize;
    let mut changes = node.admin.watch("/api/v1/nodes?watch=true");
    mount_remount(&disk, MountFlags::empty(), format!("size={}", used + (4 << 20))).unwrap();
    changes.find(|change| has(&change["object"]["status"], "DiskPressure", "True"));
    large.wait_for_message("Evicted", "low on ephemeral-storage");
    large.wait_for("/phase", "Failed");
    assert!(!large.log_folder.exists());

    node.wait_for_condition("DiskPressure", "False");
    node.run("later", IDLE, json!({})).wait_for("/phase", "Running");
    small.wait_for("/containerStatuses/0/ready", true);

    node.restart(Signal::TERM, &["--eviction-hard=nodefs.inodesFree<1P,pid.available<1P"]);
    node.wait_for_condition("PIDPressure", "True");
    node.wait_for_condition("DiskPressure", "True");
    node.pod("small").wait_for("/reason", "Evicted");
}

testkit::also_on_containerd!(
    short_of_memory_the_node_evicts_in_stocks_order_and_spares_critical_pods,
    short_of_disk_the_node_evicts_until_there_is_room_and_then_takes_pods_again,
);
