//! `kubectl top`, with real containers under a real agent.

use serde_json::json;
use testkit::cluster::{Cluster, NODE};
use testkit::{need, wait};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, assert_says};

const IDLE: &str = "trap 'exit 0' TERM; sleep 1000 & wait";

/// The number in a cell such as `12m` or `20Mi`.
fn amount(cell: &str) -> u64 {
    cell.trim_end_matches(|unit: char| !unit.is_ascii_digit()).parse().unwrap()
}

#[test]
fn kubectl_top_shows_what_the_node_and_each_container_use() {
    let busybox = need!(Busybox::in_isolation());
    let cluster = Cluster::start(BULKHEAD, &[]);
    let (admin, kubectl) = (cluster.admin(), need!(cluster.kubectl()));
    let container = |name: &str, script: &str| {
        let resources = json!({"limits": {"cpu": "50m"}});
        json!({"name": name, "image": busybox.image, "command": ["sh", "-c", script], "resources": resources})
    };
    let busy = container("busy", "trap 'exit 0' TERM; while :; do :; done");
    let hoard = format!("dd if=/dev/zero of=/dev/shm/hoard bs=1M count=20; {IDLE}");
    for (namespace, name, containers) in [
        ("default", "pair", vec![busy, container("large", &hoard)]),
        ("default", "quiet", vec![container("idle", IDLE)]),
        ("kube-public", "apart", vec![container("idle", IDLE)]),
    ] {
        let home = format!("/api/v1/namespaces/{namespace}");
        wait::until("its account", || admin.answers(&format!("{home}/serviceaccounts/default")));
        let metadata = json!({"name": name, "labels": {"app": name}});
        let pod = json!({"metadata": metadata, "spec": {"containers": containers}});
        admin.post(&format!("{home}/pods"), &pod).ok();
        cluster.wait_for_pod(namespace, name);
    }
    let top = |line: &str| -> Vec<Vec<String>> {
        let line = format!("top {line} --no-headers");
        let words = Vec::from_iter(line.split(' '));
        let row = |row: &str| row.split_whitespace().map(str::to_owned).collect();
        kubectl.ok(&words).lines().map(row).collect()
    };

    let rows = wait::until_some("the containers to be at work", || {
        let rows = top("pod pair --containers");
        (amount(&rows[0][2]) > 0 && amount(&rows[1][3]) >= 20).then_some(rows)
    });
    assert_eq!([&rows[0][1], &rows[1][1]], ["busy", "large"]);
    assert!(amount(&rows[0][2]) < 200 && amount(&rows[0][3]) < 20, "{rows:?}");
    for (line, column, names) in [
        ("pods", 0, &["pair", "quiet"][..]),
        ("pods --namespace=kube-public", 0, &["apart"]),
        ("pods --all-namespaces", 1, &["pair", "quiet", "apart"]),
        ("pods --selector=app=quiet", 0, &["quiet"]),
        ("pods --field-selector=metadata.name=pair", 0, &["pair"]),
        ("nodes --selector=kubernetes.io/os=linux", 0, &[NODE]),
    ] {
        assert_eq!(Vec::from_iter(top(line).iter().map(|row| &row[column])), names, "{line}");
    }
    let node = top(&format!("node {NODE}")).remove(0);
    assert!(amount(&node[1]) > 0 && amount(&node[3]) >= 20, "{node:?}");
    assert_says(&kubectl.run(&["top", "pod", "absent"]).stderr, &["NotFound"]);
    assert_says(&kubectl.run(&["top", "pods", "--as=ann"]).stderr, &["Forbidden"]);
    assert_says(&kubectl.ok(&["get", "podmetrics"]), &["MEMORY", "pair", "Ki"]);
}
