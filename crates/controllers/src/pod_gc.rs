//! Removes the pods that no node will ever see to their end, and the oldest of too many ended ones.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{
    self, Action, Api, Cache, Failure, Index, Key, Outline, Patch, Plan, Reconciler, Resource,
    Update,
};
use crate::shared::Text;
use crate::{Controller, Rule, Settings};

/// How many ended pods the cluster keeps.
const MOST_FINISHED: usize = 12_500;
/// An administrator's word that a node is off, and runs nothing.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub(crate) const CONTROLLER: Controller = Controller {
    name: "pod-garbage-collector",
    rules: &[
        Rule::new(&["get", "list", "watch"], Resource::NODES),
        Rule::new(&["list", "watch", "delete"], Resource::PODS),
        Rule::new(&["patch"], Resource::PODS).subresource("status"),
    ],
    events: None,
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, settings: Settings) {
    let nodes = api.watch(Resource::NODES, "", |node| Some(Node::read(node)));
    let pods = api.watch_outline(Resource::PODS, "", &Pod::outline(), |pod| Some(Pod::read(pod)));
    let news = stream::select(nodes.map(News::Node), pods.map(News::Pod)).boxed();
    let collector = Collector::new(settings.node_grace, MOST_FINISHED);
    control::reconcile(&api, collector, news).await;
}

enum News {
    Node(Update<Node>),
    Pod(Update<Pod>),
}

#[derive(PartialEq)]
struct Node {
    is_out_of_service: bool,
}

impl Node {
    fn read(node: &Value) -> Self {
        let is_marked = node.items("/spec/taints").iter().any(|it| it["key"] == OUT_OF_SERVICE);
        Self { is_out_of_service: is_marked && !node.condition_holds("Ready") }
    }
}

#[derive(PartialEq)]
struct Pod {
    uid: Text,
    node: Text,
    created: Option<Timestamp>,
    is_finished: bool,
    /// The seconds that it was given to stop, once it has been deleted.
    grace: Option<i64>,
}

impl Pod {
    fn outline() -> Outline {
        Outline::of(&[
            "/metadata/creationTimestamp",
            "/metadata/deletionGracePeriodSeconds",
            "/metadata/deletionTimestamp",
            "/spec/nodeName",
            "/status/phase",
        ])
    }

    fn read(pod: &Value) -> Self {
        let grace = pod.integer("/metadata/deletionGracePeriodSeconds").unwrap_or(0);
        Self {
            uid: pod.uid().into(),
            node: pod.text("/spec/nodeName").into(),
            created: pod.time("/metadata/creationTimestamp"),
            is_finished: objects::pod::is_finished(pod),
            grace: pod.is_terminating().then_some(grace),
        }
    }

    /// Its place among the ended pods that are kept, unless it is not one.
    fn rank(&self, key: &Key) -> Option<(Option<Timestamp>, Key)> {
        (self.is_finished && self.grace.is_none()).then(|| (self.created, key.clone()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Pod(Key),
    /// The ended pods beyond the limit.
    Surplus,
}

struct Collector {
    nodes: Cache<Node>,
    pods: Cache<Pod>,
    tenants: Index<Text>,
    finished: BTreeSet<(Option<Timestamp>, Key)>,
    /// Since when each pod's node has been missing.
    orphaned: HashMap<Key, Timestamp>,
    /// How long a missing node has to register, or to register again.
    quarantine: Duration,
    most_finished: usize,
}

impl Collector {
    fn new(quarantine: Duration, most_finished: usize) -> Self {
        let (nodes, pods, tenants, finished, orphaned) = Default::default();
        Self { nodes, pods, tenants, finished, orphaned, quarantine, most_finished }
    }

    fn plan_pod(&mut self, key: &Key, now: Timestamp) -> Plan<Removal> {
        let (mut plan, orphaned) = (Plan::default(), self.orphaned.remove(key));
        // Only finalizers hold a pod that has ended and has no grace left.
        let Some(pod) = self.pods.get(key).filter(|pod| !pod.is_finished || pod.grace != Some(0))
        else {
            return plan;
        };
        let node = self.nodes.get(&Key::new("", &pod.node));
        if pod.node.is_empty() || node.is_some_and(|node| node.is_out_of_service) {
            plan.then(pod.grace.map(|_| Removal::of(key, pod)));
        } else if node.is_none() {
            let since = *self.orphaned.entry(key.clone()).or_insert(orphaned.unwrap_or(now));
            if now >= since + self.quarantine {
                plan.then([Removal {
                    missing_node: Some(pod.node.clone()),
                    ..Removal::of(key, pod)
                }]);
            } else {
                plan.wake_at(since + self.quarantine);
            }
        }
        plan
    }
}

impl Reconciler for Collector {
    type Key = Target;
    type News = News;
    type Action = Removal;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Target>) {
        match news {
            News::Node(update) => self.nodes.apply(update, |key, _, _| {
                touched.extend(self.tenants.get(&key.name).cloned().map(Target::Pod));
            }),
            News::Pod(update) => self.pods.apply(update, |key, old, new| {
                let node = |pod: &Pod| pod.node.clone();
                self.tenants.refile(key, old.map(node), new.map(node));
                if old.map(|old| &old.uid) != new.map(|new| &new.uid) {
                    self.orphaned.remove(key);
                }
                if let Some(rank) = old.and_then(|old| old.rank(key)) {
                    self.finished.remove(&rank);
                }
                self.finished.extend(new.and_then(|new| new.rank(key)));
                touched.extend([Target::Pod(key.clone()), Target::Surplus]);
            }),
        }
    }

    fn is_ready(&self) -> bool {
        self.nodes.is_listed() && self.pods.is_listed()
    }

    fn plan(&mut self, target: &Target, now: Timestamp) -> Plan<Removal> {
        match target {
            Target::Pod(key) => self.plan_pod(key, now),
            Target::Surplus => {
                let surplus = self.finished.len().saturating_sub(self.most_finished);
                let oldest = self.finished.iter().take(surplus);
                oldest.filter_map(|(_, key)| Some(Removal::of(key, self.pods.get(key)?))).collect()
            }
        }
    }
}

/// Deletes a pod without waiting for a node.
#[derive(Debug, PartialEq)]
struct Removal {
    key: Key,
    uid: Text,
    /// Whether to mark it as failed first, which is what a Job that holds it waits for.
    fails: bool,
    /// The server is asked to confirm this, since a watch that is broken shows no new nodes.
    missing_node: Option<Text>,
}

impl Removal {
    fn of(key: &Key, pod: &Pod) -> Self {
        Self { key: key.clone(), uid: pod.uid.clone(), fails: !pod.is_finished, missing_node: None }
    }
}

impl Action for Removal {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let mut status = json!({"phase": "Failed"});
        if let Some(node) = &self.missing_node {
            if api.get_metadata(Resource::NODES, &Key::new("", node)).await?.is_some() {
                return Ok(());
            }
            status["conditions"] = json!([{
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "DeletionByPodGC",
                "message": "The pod's node no longer exists.",
                "lastTransitionTime": format!("{:.0}", Timestamp::now()),
            }]);
        }
        if self.fails {
            let patch = Patch::Strategic(json!({"metadata": {"uid": self.uid}, "status": status}));
            api.patch(Resource::PODS, &self.key, Some("status"), &patch).await?;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}});
        api.delete_with(Resource::PODS, &self.key, options).await.map(drop)
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "remove Pod {}", self.key)
    }
}
