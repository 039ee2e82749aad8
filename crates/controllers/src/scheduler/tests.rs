mod claims;
mod neighbours;

use objects::meta::Meta;
use objects::placement::REQUIRED;
use serde_json::{Value, json};

use super::*;
use crate::control::{Planner, Update};

fn merge(base: &mut Value, changes: Value) {
    match changes {
        Value::Object(fields) if base.is_object() => {
            fields.into_iter().for_each(|(key, it)| merge(&mut base[key], it))
        }
        other => *base = other,
    }
}

fn node(name: &str, changes: Value) -> Value {
    let mut node = json!({
        "metadata": {"name": name, "labels": {"host": name, "zone": "east", "cores": "2"}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "allocatable": {"cpu": "2", "memory": "1Gi", "pods": "3"},
        },
    });
    merge(&mut node, changes);
    node
}

fn pod(name: &str, spec: Value) -> Value {
    let labels = json!({"app": "web"});
    json!({"metadata": {"namespace": "shop", "name": name, "uid": name, "labels": labels}, "spec": spec})
}

fn with(mut object: Value, changes: Value) -> Value {
    merge(&mut object, changes);
    object
}

fn requesting(requests: Value) -> Value {
    json!({"containers": [{"resources": {"requests": requests}}]})
}

fn on(node: &str, spec: Value) -> Value {
    pod("placed", with(spec, json!({"nodeName": node})))
}

fn cluster(nodes: &[Value], pods: &[Value]) -> Cluster {
    let mut cluster = Cluster::default();
    let namespaces =
        ["shop", "bank"].map(|name| json!({"metadata": {"name": name, "labels": {"trade": name}}}));
    cluster.observe(News::Namespace(Update::listing(&namespaces, |it| Some(Labels::of(it)))));
    cluster.observe(News::Pod(Update::outlined(&Pod::outline(), pods, Pod::read)));
    assert!(cluster.plan(usize::MAX).is_empty(), "it planned without knowing the nodes");
    cluster.observe(News::Node(Update::listing(nodes, |node| Some(Node::read(node)))));
    cluster
}

fn tell(cluster: &mut Cluster, pod: &Value) -> bool {
    cluster.observe(News::Pod(Update::One(Key::of(pod), Pod::read(&Pod::outline().trim(pod)))))
}

/// Carries the plan out, and describes it: "POD on NODE", or the message.
fn settle(cluster: &mut Cluster) -> Vec<String> {
    let described = cluster.plan(usize::MAX).into_iter().map(|(key, action)| {
        let text = match &action.verdict {
            Verdict::Bind { node } => format!("{} on {node}", key.name),
            Verdict::Select { node, .. } => format!("{} selects {node}", key.name),
            Verdict::Unschedulable { message, .. } => message.clone(),
        };
        cluster.record(key, action);
        text
    });
    let described = described.collect();
    assert!(cluster.plan(usize::MAX).is_empty(), "it would act twice");
    described
}

/// Checks pod `spec` against one node, where `None` means that it fits.
#[track_caller]
fn assert_misfit(changes: Value, placed: &[Value], spec: Value, why: Option<&str>) {
    let pods = [placed, &[pod("p", spec)]].concat();
    let expected = why.map_or("p on a".into(), |why| format!("0/1 nodes are available: 1 {why}."));
    assert_eq!(settle(&mut cluster(&[node("a", changes)], &pods)), [expected], "{pods:?}");
}

#[test]
fn taints_readiness_and_cordons_keep_out_pods_that_do_not_tolerate_them() {
    let taint =
        |effect| json!({"spec": {"taints": [{"key": "k", "value": "v", "effect": effect}]}});
    let (unready, cordoned) =
        (json!({"status": {"conditions": []}}), json!({"spec": {"unschedulable": true}}));
    let tainted = Some("with untolerated taint k");
    let usual =
        json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    let cases = [
        (taint("NoSchedule"), json!({"key": "other", "operator": "Exists"}), tainted),
        (taint("NoSchedule"), json!({"key": "k", "value": "w"}), tainted),
        (taint("NoExecute"), json!({"key": "k", "value": "v", "effect": "NoSchedule"}), tainted),
        (taint("NoSchedule"), json!({"key": "k", "value": "v"}), None),
        (taint("NoExecute"), json!({"operator": "Exists"}), None),
        (taint("PreferNoSchedule"), usual.clone(), None),
        (unready, usual.clone(), Some("not ready")),
        (cordoned.clone(), usual, Some("cordoned")),
        (cordoned, json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}), None),
    ];
    for (node, toleration, why) in cases {
        assert_misfit(node, &[], json!({"tolerations": [toleration]}), why);
    }
}

#[test]
fn a_node_must_meet_the_selector_and_one_required_term() {
    let any =
        |terms| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let test =
        |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
    let label = |key, operator, value| json!({"matchExpressions": test(key, operator, value)});
    let name = |operator, value| json!({"matchFields": test("metadata.name", operator, value)});
    let cases = [
        (json!({"nodeSelector": {"zone": "east"}}), true),
        (json!({"nodeSelector": {"zone": "east", "disk": "ssd"}}), false),
        (any(json!([label("zone", "In", "west"), label("cores", "Gt", "1")])), true),
        (any(json!([label("zone", "NotIn", "east"), label("cores", "Lt", "2")])), false),
        (any(json!([label("zone", "Resembles", "east")])), false),
        (any(json!([name("In", "a")])), true),
        (any(json!([name("NotIn", "a"), name("In", "b")])), false),
        (any(json!([with(name("In", "a"), label("zone", "In", "west"))])), false),
        (with(any(json!([name("In", "a")])), json!({"nodeSelector": {"zone": "west"}})), false),
        (any(json!([{}])), false),
        (any(json!([])), false),
    ];
    for (spec, fits) in cases {
        let why = (!fits).then_some("outside the pod's node selector or affinity");
        assert_misfit(json!({}), &[], spec, why);
    }
}

#[test]
fn requests_must_fit_beside_those_of_unfinished_pods() {
    let running = on("a", requesting(json!({"cpu": "1500m"})));
    let finished = with(running.clone(), json!({"status": {"phase": "Succeeded"}}));
    let leaving =
        with(running.clone(), json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}));
    let both = "Insufficient cpu, 1 Insufficient memory";
    let cases = [
        (&running, json!({"cpu": "500m", "memory": "1Gi", "example.com/gpu": "0"}), None),
        (&running, json!({"cpu": "501m"}), Some("Insufficient cpu")),
        (&running, json!({"cpu": "1", "memory": "8Ei"}), Some(both)),
        (&running, json!({"example.com/gpu": "1"}), Some("Insufficient example.com/gpu")),
        (&leaving, json!({"cpu": "1"}), Some("Insufficient cpu")),
        (&finished, json!({"cpu": "2"}), None),
    ];
    for (placed, requests, why) in cases {
        assert_misfit(json!({}), std::slice::from_ref(placed), requesting(requests), why);
    }
    let small = json!({"status": {"allocatable": {"pods": "1"}}});
    assert_misfit(small, &[running], json!({}), Some("Insufficient pods"));
}

#[test]
fn a_host_port_is_given_out_once_for_each_protocol_and_address() {
    let listening = |port| json!({"containers": [{"ports": [port]}]});
    let placed = [on("a", listening(json!({"hostPort": 80, "hostIP": "10.0.0.1"})))];
    let cases = [
        (json!({"hostPort": 80}), true),
        (json!({"hostPort": 80, "hostIP": "0.0.0.0"}), true),
        (json!({"hostPort": 80, "hostIP": "10.0.0.1", "protocol": "TCP"}), true),
        (json!({"hostPort": 80, "hostIP": "10.0.0.2"}), false),
        (json!({"hostPort": 80, "protocol": "UDP"}), false),
        (json!({"containerPort": 80}), false),
    ];
    for (port, taken) in cases {
        let why = taken.then_some("with host port 80 in use");
        assert_misfit(json!({}), &placed, listening(port), why);
    }
}

#[test]
fn a_placed_pods_anti_affinity_keeps_others_away() {
    let away = "0/2 nodes are available: 2 ruled out by another pod's anti-affinity.";
    let cases = [
        (json!({"topologyKey": "host"}), "p on b"),
        (json!({}), away),
        (json!({"namespaces": ["other"], "namespaceSelector": {}}), away),
        (json!({"namespaces": ["other"]}), "p on b"),
        (json!({"labelSelector": {"matchLabels": {"app": "db"}}}), "p on b"),
    ];
    for (changes, expected) in cases {
        let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}});
        let spec = json!({"affinity": {"podAntiAffinity": {REQUIRED: [with(term, changes)]}}});
        let nodes = [node("a", json!({})), node("b", json!({}))];
        assert_eq!(settle(&mut cluster(&nodes, &[on("a", spec), pod("p", json!({}))])), [expected]);
    }
}

#[test]
fn hard_constraints_that_are_not_evaluated_leave_the_pod_waiting() {
    let pods = [pod("p", json!({"resourceClaims": [{}]}))];
    let outcome = settle(&mut cluster(&[node("a", json!({}))], &pods));
    assert!(outcome[0].contains("resource claims"), "{outcome:?}");
}

#[test]
fn pods_that_are_gated_leaving_or_anothers_are_left_alone() {
    let pods = [
        pod("gated", json!({"schedulingGates": [{"name": "wait"}]})),
        pod("foreign", json!({"schedulerName": "other"})),
        with(
            pod("p", json!({})),
            json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
        ),
    ];
    let mut cluster = cluster(&[node("a", json!({}))], &pods);
    assert_eq!(settle(&mut cluster), [""; 0]);
    tell(&mut cluster, &pod("gated", json!({"schedulerName": NAME})));
    assert_eq!(settle(&mut cluster), ["gated on a"]);
}

#[test]
fn scarce_room_goes_by_priority_and_then_by_age() {
    let pods =
        [("new", 0, 2025), ("old", 0, 2024), ("urgent", 9, 2026)].map(|(name, rank, year)| {
            let spec = with(requesting(json!({"cpu": "1"})), json!({"priority": rank}));
            let created = format!("{year}-01-01T00:00:00Z");
            with(pod(name, spec), json!({"metadata": {"creationTimestamp": created}}))
        });
    let expected = ["urgent on a", "old on a", "0/1 nodes are available: 1 Insufficient cpu."];
    assert_eq!(settle(&mut cluster(&[node("a", json!({}))], &pods)), expected);
}

#[test]
fn pods_spread_by_load_unless_a_preference_says_otherwise() {
    let discouraging = json!({"spec": {"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}});
    let nodes = [node("a", json!({})), node("b", json!({})), node("c", discouraging)];
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": ["a"]}]});
    let fond = json!({"affinity": {"nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}],
    }}});
    let big = requesting(json!({"cpu": "2"}));
    let pods = [pod("1", big), pod("2", json!({})), pod("3", fond), pod("4", json!({}))];
    assert_eq!(settle(&mut cluster(&nodes, &pods)), ["1 on a", "2 on b", "3 on a", "4 on b"]);
}

#[test]
fn a_pod_just_bound_holds_its_room_through_stale_news_until_it_goes() {
    let [first, second] = ["1", "2"].map(|name| pod(name, requesting(json!({"cpu": "2"}))));
    let mut cluster = cluster(&[node("a", json!({}))], std::slice::from_ref(&first));
    assert_eq!(settle(&mut cluster), ["1 on a"]);
    assert!(!tell(&mut cluster, &first));
    cluster.observe(News::Pod(Update::listing(&[first.clone(), second.clone()], Pod::read)));
    assert_eq!(settle(&mut cluster), ["0/1 nodes are available: 1 Insufficient cpu."]);
    assert!(!tell(&mut cluster, &with(first.clone(), json!({"spec": {"nodeName": "a"}}))));

    tell(&mut cluster, &with(first, json!({"metadata": {"uid": "namesake"}})));
    assert_eq!(settle(&mut cluster), ["1 on a"]);
    cluster.observe(News::Pod(Update::listing(&[second], Pod::read)));
    assert_eq!(settle(&mut cluster), ["2 on a"]);
}

#[test]
fn a_reason_is_reported_again_only_when_it_changes() {
    let message = "0/0 nodes are available: none has joined the cluster.";
    let condition = json!({"type": "PodScheduled", "status": "False", "message": message});
    let marked = with(pod("p", json!({})), json!({"status": {"conditions": [condition]}}));
    let mut cluster = cluster(&[], &[marked]);
    assert!(cluster.plan(usize::MAX).is_empty());

    let node = node("a", json!({"spec": {"unschedulable": true}}));
    cluster.observe(News::Node(Update::One(Key::new("", node.name()), Some(Node::read(&node)))));
    let message = "0/1 nodes are available: 1 cordoned.".into();
    assert_eq!(
        cluster.plan(usize::MAX)[0].1.verdict,
        Verdict::Unschedulable { message, first: false }
    );
}
