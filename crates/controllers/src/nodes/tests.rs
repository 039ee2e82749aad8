use std::collections::BTreeMap;

use objects::patch::{Patch as Edit, Type};
use objects::ranges::PODS;
use objects::schema::Schema;
use serde_json::{Value, json};

use super::*;
use crate::control::{Change, Patch};

const GRACE: Duration = Duration::from_secs(40);
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// A controller, and the objects that it writes to, on a paused clock.
struct World {
    controller: Nodes,
    objects: BTreeMap<Target, Value>,
    touched: BTreeSet<Target>,
    alarms: BTreeMap<Target, Timestamp>,
    now: Timestamp,
}

fn ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True"}]})
}

impl World {
    /// Ready nodes, each with one pod of its own name that stays `stay` seconds on a lost node.
    fn new(names: &[&str], stay: i64) -> Self {
        let (objects, touched, alarms, now) = Default::default();
        let mut world = Self { controller: Nodes::new(GRACE, PODS), objects, touched, alarms, now };
        world.restart();
        for name in names {
            world.add_node(name, json!({}));
            let toleration =
                json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": stay});
            world.add_pod(name, name, json!([toleration]));
        }
        world
    }

    fn restart(&mut self) {
        self.controller = Nodes::new(GRACE, PODS);
        self.alarms.clear();
        let (pods, nodes): (Vec<_>, Vec<_>) =
            self.objects.values().cloned().partition(|object| object["kind"] == "Pod");
        let old_leases = nodes.iter().map(|node| (Key::of(node), "long ago".to_owned())).collect();
        for news in [
            News::Node(Update::listing(&nodes, |node| Some(Node::read(node)))),
            News::Lease(Update::All(old_leases)),
            News::Pod(Update::outlined(&Pod::outline(), &pods, Pod::read)),
        ] {
            self.controller.observe(news, &mut self.touched);
        }
        self.settle();
    }

    fn add_node(&mut self, name: &str, spec: Value) {
        let metadata = json!({"name": name, "uid": name});
        let node = json!({"kind": "Node", "metadata": metadata, "spec": spec, "status": ready()});
        self.store(Target::Node(name.into()), Some(node));
        self.settle();
    }

    fn add_pod(&mut self, name: &str, node: &str, tolerations: Value) {
        let spec = json!({"nodeName": node, "tolerations": tolerations});
        let pod =
            json!({"kind": "Pod", "metadata": {"name": name}, "spec": spec, "status": ready()});
        self.store(Target::Pod(Key::new("", name)), Some(pod));
        self.settle();
    }

    fn store(&mut self, target: Target, object: Option<Value>) {
        let news = match &target {
            Target::Node(name) => {
                News::Node(Update::One(Key::new("", name), object.as_ref().map(Node::read)))
            }
            Target::Pod(key) => {
                let pod = object.as_ref().and_then(|pod| Pod::read(&Pod::outline().trim(pod)));
                News::Pod(Update::One(key.clone(), pod))
            }
        };
        self.controller.observe(news, &mut self.touched);
        match object {
            Some(object) => self.objects.insert(target, object),
            None => self.objects.remove(&target),
        };
    }

    fn patch(&mut self, target: &Target, patch: &Value) {
        let mut object = self.objects[target].clone();
        let schema = Schema::builtin("", "v1", object.text("/kind")).unwrap();
        let patch = Edit::parse(Type::Strategic, patch.to_string().as_bytes()).unwrap();
        patch.apply(&mut object, &schema).unwrap();
        self.store(target.clone(), Some(object));
    }

    fn edit_node(&mut self, name: &str, patch: Value) {
        self.patch(&Target::Node(name.into()), &patch);
        self.settle();
    }

    fn settle(&mut self) {
        while let Some(target) = self.touched.pop_first() {
            let plan = self.controller.plan(&target, self.now);
            self.alarms.remove(&target);
            self.alarms.extend(plan.wake.map(|wake| (target.clone(), wake)));
            if let (Target::Pod(key), Some(_)) = (&target, plan.actions().next()) {
                let node = &self.controller.pods.get(key).unwrap().node;
                let node = self.controller.nodes.get(&Key::new("", node)).unwrap();
                assert!(node.troubles_pods(), "{key} would not have been watched");
            }
            for write in plan.actions() {
                match &write.change {
                    Change::Patch(Patch::Merge(patch))
                    | Change::Status(Patch::Strategic(patch)) => {
                        self.patch(&target, patch);
                    }
                    Change::Delete { .. } => self.store(target.clone(), None),
                    other => panic!("unexpected {other:?}"),
                }
            }
        }
    }

    /// Lets time pass in one go, and rings the alarms.
    async fn jump(&mut self, seconds: u64) {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        self.now += Duration::from_secs(seconds);
        let due = self.alarms.iter().filter(|(_, wake)| **wake <= self.now);
        self.touched.extend(due.map(|(target, _)| target.clone()));
        self.settle();
    }

    /// Lets time pass while the `live` nodes renew their Leases, each in its own second of ten.
    async fn pass(&mut self, seconds: u64, live: &[&str]) {
        for _ in 0..seconds {
            self.jump(1).await;
            let is_due =
                |name: &&&str| (self.now.as_second() + 3 * i64::from(name.as_bytes()[0])) % 10 == 0;
            for name in live.iter().filter(is_due) {
                let renewal = Update::One(Key::new("", name), Some(self.now.to_string()));
                self.controller.observe(News::Lease(renewal), &mut self.touched);
            }
            self.settle();
        }
    }

    fn node(&self, name: &str) -> &Value {
        &self.objects[&Target::Node(name.into())]
    }

    /// A node's taints as `KEY:EFFECT`, without the keys' common prefix.
    fn taints(&self, name: &str) -> Vec<String> {
        let taints = self.node(name).items("/spec/taints").iter();
        let key = |taint: &Value| taint.text("/key").replace("node.kubernetes.io/", "");
        taints.map(|taint| format!("{}:{}", key(taint), taint.text("/effect"))).collect()
    }

    /// The pods' names, in capitals for those that are Ready.
    fn pods(&self) -> String {
        let pods = self.objects.values().filter(|object| object["kind"] == "Pod");
        let name = |pod: &Value| {
            if pod.condition_holds("Ready") { pod.name().to_uppercase() } else { pod.name().into() }
        };
        pods.map(name).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn silent_node_is_tainted_and_loses_its_pods_when_their_toleration_runs_out() {
    let mut world = World::new(&["a", "b"], 300);
    world.add_pod("c", "a", json!([{"key": UNREACHABLE, "operator": "Exists"}]));
    world.add_pod("d", "a", json!([]));
    world.pass(39, &["b"]).await;
    assert_eq!((world.pods(), world.taints("a")), ("ABCD".into(), vec![]));
    world.pass(21, &["b"]).await;
    assert_eq!(world.node("a").condition("Ready").unwrap()["status"], "Unknown");
    assert_eq!(world.taints("a"), ["unreachable:NoSchedule", "unreachable:NoExecute"]);
    assert_eq!(world.pods(), "aBc");
    world.pass(275, &["b"]).await;
    assert_eq!(world.pods(), "aBc");
    world.pass(25, &["b"]).await;
    assert_eq!((world.pods(), world.taints("b")), ("Bc".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn node_that_returns_in_time_keeps_its_pods_and_loses_its_taints() {
    let mut world = World::new(&["a", "b"], 300);
    world.pass(300, &["b"]).await;
    world.edit_node("a", json!({"status": ready()}));
    world.pass(600, &["a", "b"]).await;
    assert_eq!((world.pods(), world.taints("a")), ("aB".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn status_heartbeats_count_as_leases_do() {
    let mut world = World::new(&["a", "b"], 0);
    for beat in 0..10 {
        let conditions = json!([{"type": "Ready", "lastHeartbeatTime": beat.to_string()}]);
        world.edit_node("a", json!({"status": {"conditions": conditions}}));
        world.pass(30, &["b"]).await;
    }
    assert_eq!(world.pods(), "AB");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_evicted_when_all_nodes_fall_silent_nor_while_they_return() {
    let mut world = World::new(&["a", "b", "c"], 0);
    world.pass(100, &["a", "b", "c"]).await;
    world.pass(1000, &[]).await;
    assert_eq!(
        (world.pods(), world.taints("a")),
        ("abc".into(), vec!["unreachable:NoSchedule".into()])
    );

    world.edit_node("a", json!({"status": ready()}));
    world.pass(35, &["a"]).await;
    world.edit_node("b", json!({"status": ready()}));
    assert_eq!(world.pods(), "abc");
    world.pass(20, &["a", "b"]).await;
    assert_eq!(world.pods(), "ab", "the node that stays away is lost after all");
}

#[tokio::test(start_paused = true)]
async fn eviction_from_a_lost_node_is_held_while_no_other_is_heard() {
    let mut world = World::new(&["a", "b"], 300);
    world.pass(200, &["b"]).await;
    world.pass(1000, &[]).await;
    assert_eq!(world.pods(), "ab");
}

#[tokio::test(start_paused = true)]
async fn suspension_of_the_process_counts_against_no_node() {
    let mut world = World::new(&["a", "b"], 0);
    world.pass(100, &["a", "b"]).await;
    world.jump(3600).await;
    world.pass(15, &["b"]).await;
    world.pass(100, &["a", "b"]).await;
    assert_eq!((world.pods(), world.taints("a")), ("AB".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn restart_gives_even_a_tainted_node_its_grace_again() {
    let mut world = World::new(&["a", "b"], 30);
    world.pass(60, &["b"]).await;
    tokio::time::advance(Duration::from_secs(3600)).await;
    world.restart();
    world.pass(65, &["b"]).await;
    assert_eq!((world.pods(), world.taints("a").len()), ("aB".into(), 2));
    world.pass(20, &["b"]).await;
    assert_eq!(world.pods(), "B");
}

#[tokio::test(start_paused = true)]
async fn node_that_says_it_is_not_ready_is_cleared_only_if_another_is_ready() {
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    for (names, left) in [(&["a"][..], "A"), (&["a", "b"], "B")] {
        let mut world = World::new(names, 0);
        world.pass(100, names).await;
        world.edit_node("a", not_ready.clone());
        assert_eq!(world.taints("a"), ["not-ready:NoSchedule"]);
        world.pass(100, names).await;
        assert_eq!(world.pods(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn administrators_taint_evicts_whatever_is_heard_until_it_is_lifted() {
    let mut world = World::new(&["a"], 20);
    world.add_pod("b", "a", json!([]));
    world.add_pod(
        "c",
        "a",
        json!([{"key": "k", "operator": "Exists", "tolerationSeconds": i64::MAX}]),
    );
    let tainted = json!({"spec": {"taints": [{"key": "k", "effect": "NoExecute"}]}});
    for _ in 0..2 {
        world.edit_node("a", tainted.clone());
        world.pass(15, &["a"]).await;
        world.edit_node("a", json!({"spec": {"taints": []}}));
    }
    assert_eq!(world.pods(), "AC");
    world.edit_node("a", tainted);
    world.pass(20, &[]).await;
    assert_eq!(world.pods(), "C");
}

#[tokio::test(start_paused = true)]
async fn cordons_and_conditions_are_mirrored_as_taints_beside_others() {
    let mut world = World::new(&[], 0);
    let taints = ["k", "node.kubernetes.io/not-ready"]
        .map(|key| json!({"key": key, "effect": "NoSchedule"}));
    world.add_node("a", json!({"taints": taints}));
    let expected = ["k:NoSchedule", "disk-pressure:NoSchedule", "unschedulable:NoSchedule"];
    for (holds, status, count) in [(true, "True", 3), (false, "False", 1)] {
        let status = json!({"conditions": [{"type": "DiskPressure", "status": status}]});
        world.edit_node("a", json!({"spec": {"unschedulable": holds}, "status": status}));
        assert_eq!(world.taints("a"), expected[..count]);
    }
}

#[tokio::test(start_paused = true)]
async fn ranges_avoid_those_of_any_size_and_are_used_again_when_a_node_goes() {
    let mut world = World::new(&[], 0);
    let given =
        ["10.244.0.64/26", "10.244.2.0/23", "10.244.5.0/24", "10.244.6.0/23", "10.244.8.0/21"];
    let large = ["10.244.16.0/20", "10.244.32.0/19", "10.244.64.0/18", "10.244.128.0/17"];
    for range in given.into_iter().chain(large) {
        world.add_node(range, json!({"podCIDRs": ["fd00::/64", range]}));
    }
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| world.add_node(name, json!({})));
    let ranges = names.map(|name| world.node(name).text("/spec/podCIDR"));
    assert_eq!(ranges, ["10.244.1.0/24", "10.244.4.0/24", ""]);

    world.restart();
    world.store(Target::Node("a".into()), None);
    world.settle();
    assert_eq!(world.node("c").at("/spec/podCIDRs"), &json!(["10.244.1.0/24"]));
}

#[test]
fn range_is_held_from_the_moment_it_is_chosen() {
    let mut ranges = Ranges::within(PODS);
    let [first, other, again] = ["a", "b", "a"].map(|node| ranges.reserve(node).unwrap());
    assert!(first == again && first != other);
}

#[test]
fn a_wider_range_serves_more_nodes_and_keeps_the_ranges_that_they_have() {
    let mut ranges = Ranges::within("10.244.0.0/15".parse().unwrap());
    ranges.note("old", &["10.244.0.0/24".into()]);
    let given = BTreeSet::from_iter((0..512).filter_map(|node| ranges.reserve(&node.to_string())));
    let ends = [given.first(), given.last()].map(|range| range.unwrap().to_string());
    assert_eq!(given.len(), 511);
    assert_eq!(ends, ["10.244.1.0/24", "10.245.255.0/24"]);
}
