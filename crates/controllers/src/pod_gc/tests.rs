use objects::edit::Edit;

use super::*;

fn pod(name: &str, node: &str, phase: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"nodeName": node}, "status": {"phase": phase}})
}

fn deleted(mut pod: Value, grace: i64) -> Value {
    pod.set("/metadata/deletionTimestamp", "2025-01-01T00:00:00Z");
    pod.set("/metadata/deletionGracePeriodSeconds", grace);
    pod
}

/// A collector that keeps two ended pods, and knows the nodes `up`, `marked` and `off`.
fn collector(pods: &[Value]) -> Collector {
    let nodes = [
        ("up", "k", "Unknown"),
        ("marked", OUT_OF_SERVICE, "True"),
        ("off", OUT_OF_SERVICE, "Unknown"),
    ];
    let nodes = nodes.map(|(name, taint, ready)| {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        json!({"metadata": {"name": name}, "spec": {"taints": [{"key": taint}]}, "status": status})
    });
    let (mut collector, touched) =
        (Collector::new(Duration::from_secs(40), 2), &mut BTreeSet::new());
    collector.observe(News::Node(Update::listing(&nodes, |node| Some(Node::read(node)))), touched);
    collector.observe(
        News::Pod(Update::outlined(&Pod::outline(), pods, |pod| Some(Pod::read(pod)))),
        touched,
    );
    collector
}

fn removed(collector: &mut Collector, second: i64) -> Vec<String> {
    let pods = collector.pods.iter().map(|(key, _)| Target::Pod(key.clone()));
    let targets = Vec::from_iter(pods.chain([Target::Surplus]));
    let now = Timestamp::from_second(second).unwrap();
    let plans = Vec::from_iter(targets.iter().map(|target| collector.plan(target, now)));
    plans.iter().flat_map(Plan::actions).map(|removal| removal.key.name.to_string()).collect()
}

#[test]
fn pod_of_a_missing_node_goes_after_a_quarantine_that_the_nodes_return_ends() {
    let pods =
        [pod("a", "gone", "Running"), pod("b", "back", "Running"), pod("c", "up", "Running")];
    let collector = &mut collector(&pods);
    assert_eq!([removed(collector, 0), removed(collector, 39)], [[""; 0]; 2]);
    let back = Update::One(Key::new("", "back"), Some(Node::read(&json!({}))));
    let touched = &mut BTreeSet::new();
    collector.observe(News::Node(back), touched);
    assert!(touched.contains(&Target::Pod(Key::new("", "b"))));
    assert_eq!(removed(collector, 40), ["a"]);
}

#[test]
fn deleted_pod_goes_only_if_no_node_can_be_running_it() {
    let pods = [
        deleted(pod("held", "", "Failed"), 0),
        deleted(pod("on-marked", "marked", "Running"), 30),
        deleted(pod("on-off", "off", "Running"), 30),
        deleted(pod("on-silent", "up", "Running"), 30),
        deleted(pod("unscheduled", "", "Pending"), 0),
        pod("waiting", "", "Pending"),
        pod("wanted", "off", "Running"),
    ];
    assert_eq!(removed(&mut collector(&pods), 0), ["on-off", "unscheduled"]);
}

#[test]
fn oldest_ended_pods_beyond_the_limit_go() {
    let pods = [
        ("a", "Failed", 2023),
        ("b", "Succeeded", 2021),
        ("c", "Running", 2020),
        ("d", "Failed", 2022),
    ];
    let pods = pods.map(|(name, phase, year)| {
        let mut pod = pod(name, "up", phase);
        pod.set("/metadata/creationTimestamp", format!("{year}-01-01T00:00:00Z"));
        pod
    });
    assert_eq!(removed(&mut collector(&pods), 0), ["b"]);
    assert_eq!(removed(&mut collector(&pods[..3]), 0), [""; 0]);
}
