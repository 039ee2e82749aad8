//! Looks after Nodes: notices those that fall silent, taints them, clears them of pods, and gives
//! each a range of pod addresses.
//!
//! [`liveness`] judges heartbeats by the controller's own [`clock`]. [`node`] and [`pod`] are the
//! projections, with the writes to each, and [`ranges`] hands out addresses.

mod clock;
mod liveness;
mod node;
mod pod;
mod ranges;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use objects::meta::Meta;

use self::clock::Clock;
use self::liveness::Liveness;
use self::node::{Node, Readiness};
use self::pod::Pod;
use self::ranges::Ranges;
use crate::control::{
    self, Api, Cache, Demand, Index, Key, Plan, Reconciler, Resource, Update, Write,
};
use crate::shared::Text;
use crate::{Controller, Rule, Settings};

const NAME: &str = "node-controller";
const LEASES: Resource = Resource::v1("coordination.k8s.io", "Lease", "leases");

pub(crate) const CONTROLLER: Controller = Controller {
    name: NAME,
    rules: &[
        Rule::new(&["list", "watch"], LEASES),
        Rule::new(&["list", "watch", "patch"], Resource::NODES),
        Rule::new(&["patch"], Resource::NODES).subresource("status"),
        Rule::new(&["list", "watch", "delete"], Resource::PODS),
        Rule::new(&["patch"], Resource::PODS).subresource("status"),
    ],
    events: Some(NAME),
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, settings: Settings) {
    let renewal = |lease: &serde_json::Value| Some(lease.text("/spec/renewTime").to_owned());
    let demand = Demand::default();
    let pods =
        demand.clone().then(api.watch_outline(Resource::PODS, "", &Pod::outline(), Pod::read));
    let node = move |node: &serde_json::Value| {
        let node = Node::read(node);
        if node.troubles_pods() {
            demand.raise();
        }
        Some(node)
    };
    let news = stream::select_all([
        api.watch(LEASES, "metadata.namespace=kube-node-lease", renewal).map(News::Lease).boxed(),
        api.watch(Resource::NODES, "", node).map(News::Node).boxed(),
        pods.map(News::Pod).boxed(),
    ]);
    control::reconcile(&api, Nodes::new(settings.node_grace, settings.pod_range), news.boxed())
        .await;
}

enum News {
    /// The time that a node has written. Only that it changes matters, as a node's clock may be off.
    Lease(Update<String>),
    Node(Update<Node>),
    Pod(Update<Pod>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Node(String),
    Pod(Key),
}

struct Nodes {
    leases: Cache<String>,
    nodes: Cache<Node>,
    pods: Cache<Pod>,
    tenants: Index<Text>,
    clock: Clock,
    liveness: Liveness,
    ranges: Ranges,
    /// Since when each pod has been under a taint that it tolerates only for a while.
    exposed: HashMap<Key, Duration>,
}

impl Nodes {
    fn new(grace: Duration, pod_range: Ipv4Net) -> Self {
        let (leases, nodes, pods, tenants, exposed) = Default::default();
        let ranges = Ranges::within(pod_range);
        let (clock, liveness) = (Clock::new(grace / 4), Liveness::new(grace));
        Self { leases, nodes, pods, tenants, clock, liveness, ranges, exposed }
    }

    /// Returns the nodes that have given a sign of life.
    fn observe_nodes(
        &mut self,
        update: Update<Node>,
        touched: &mut BTreeSet<Target>,
    ) -> Vec<String> {
        let (now, mut heard) = (self.clock.now(), Vec::new());
        self.nodes.apply(update, |Key { name, .. }, old, new| {
            touched.insert(Target::Node(name.to_string()));
            if old.map(Node::bearing_on_pods) != new.map(Node::bearing_on_pods) {
                touched.extend(self.tenants.get(name).cloned().map(Target::Pod));
            }
            if old.map(|old| &old.uid) != new.map(|new| &new.uid) {
                self.liveness.forget(name);
                touched.extend(self.ranges.release(name).map(Target::Node));
            } else if old.zip(new).is_some_and(|(old, new)| new.has_reported_since(old)) {
                heard.push(name.to_string());
            }
            if let Some(new) = new {
                self.liveness.track(name, new.readiness, now);
                self.ranges.note(name, &new.ranges);
            }
        });
        heard
    }

    fn plan_node(&mut self, name: &str, now: Timestamp) -> Plan {
        let key = Key::new("", name);
        let Some(node) = self.nodes.get(&key) else { return Plan::default() };
        let mut plan = Plan::default();
        match self.liveness.grace_left(name, self.clock.now()) {
            _ if node.readiness == Readiness::Unknown => {}
            Some(left) => plan.wake_at(self.clock.alarm(now, left)),
            None => return Plan::from_iter([node.mark_silent(&key, now)]),
        }
        let range = node.ranges.is_empty().then(|| self.ranges.reserve(name));
        if range == Some(None) {
            let message = format!(
                "No pod range is left in {}; delete unused Nodes, or widen --pod-range",
                self.ranges.all
            );
            plan.note(node.subject(&key).warning("CIDRNotAvailable", message));
        }
        plan.then(node.correct_spec(&key, range.flatten(), self.liveness.is_lost(name), now));
        plan
    }

    fn plan_pod(&mut self, key: &Key, now: Timestamp) -> Plan {
        let (mut plan, exposed) = (Plan::default(), self.exposed.remove(key));
        let Some(pod) = self.pods.get(key) else { return plan };
        let Some(node) = self.nodes.get(&Key::new("", &pod.node)) else { return plan };
        let time = self.clock.now();
        // A node that is heard from speaks for its pods itself.
        if pod.is_ready && node.readiness == Readiness::Unknown {
            match self.liveness.grace_left(&pod.node, time) {
                Some(left) => plan.wake_at(self.clock.alarm(now, left)),
                None => plan.then([pod.mark_unready(key, now)]),
            }
        }
        let taints = node.evicting_taints(self.liveness.may_clear(&pod.node, time));
        if let Some(stay) = pod.allowed_stay(taints) {
            let since = *self.exposed.entry(key.clone()).or_insert(exposed.unwrap_or(time));
            match stay.checked_sub(time - since).filter(|left| !left.is_zero()) {
                Some(left) => plan.wake_at(self.clock.alarm(now, left)),
                None => pod.evict(key, now).into_iter().for_each(|write| plan.then([write])),
            }
        }
        plan
    }
}

impl Reconciler for Nodes {
    type Key = Target;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Target>) {
        let mut heard = Vec::new();
        match news {
            // The first list may be any age.
            News::Lease(update) if !self.leases.is_listed() => _ = self.leases.update(update),
            News::Lease(update) => {
                self.leases
                    .apply(update, |key, _, new| heard.extend(new.map(|_| key.name.to_string())));
            }
            News::Node(update) => heard = self.observe_nodes(update, touched),
            News::Pod(update) => self.pods.apply(update, |key, old, new| {
                let node = |pod: &Pod| pod.node.clone();
                self.tenants.refile(key, old.map(node), new.map(node));
                if old.map(|old| &old.uid) != new.map(|new| &new.uid) {
                    self.exposed.remove(key);
                }
                touched.insert(Target::Pod(key.clone()));
            }),
        }
        for name in heard {
            for lost in self.liveness.hear(&name, self.clock.now()) {
                touched.extend(self.tenants.get(&*lost).cloned().map(Target::Pod));
                touched.insert(Target::Node(lost));
            }
            touched.insert(Target::Node(name));
        }
    }

    /// Pods are listed only once a node is in trouble, and their list touches them all.
    fn is_ready(&self) -> bool {
        self.leases.is_listed() && self.nodes.is_listed()
    }

    fn plan(&mut self, target: &Target, now: Timestamp) -> Plan {
        match target {
            Target::Node(name) => self.plan_node(name, now),
            Target::Pod(key) => self.plan_pod(key, now),
        }
    }
}
