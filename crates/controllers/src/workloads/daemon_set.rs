//! Keeps one pod of a DaemonSet on each node that it fits.
//!
//! [`model`] has the projections, and [`placement`] decides node by node.

mod model;
mod placement;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children::{daemon_set, revision};

use self::model::{DaemonSet, Node};
use self::placement::{Placement, Restarts};
use super::BURST;
use super::family::{self, Children};
use super::history::{self, History, Revision, RevisionState};
use super::pod::{self, Availability, Pod, PodState};
use crate::control::{self, Api, Cache, Demand, Key, Plan, Reconciler, Resource, Update, Write};
use crate::{Controller, Rule};

const SETS: Resource = Resource::DAEMON_SETS;

pub(crate) const CONTROLLER: Controller = Controller {
    name: "daemon-set-controller",
    rules: &[
        Rule::new(&["get", "list", "watch"], SETS),
        Rule::new(&["patch"], SETS).subresource("status"),
        Rule::new(&["list", "watch"], Resource::NODES),
        pod::RULE,
        history::RULE,
    ],
    events: Some("daemonset-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let (demand, sets) = Demand::raised_by(&api, SETS, model::daemon_set, |_| true);
    let revisions = api.watch(Resource::REVISIONS, "", |it| Some(history::read(SETS, it)));
    let others = stream::select_all([
        api.watch(Resource::NODES, "", |node| Some(Node::read(node))).map(News::Node).boxed(),
        pod::watch(&api, SETS).map(News::Pod).boxed(),
        revisions.map(News::Revision).boxed(),
    ]);
    let news = stream::select(sets.map(News::Set), demand.then(others.boxed()));
    control::reconcile(&api, Daemons::new(), news.boxed()).await;
}

enum News {
    Set(Update<DaemonSet>),
    Node(Update<Node>),
    Pod(Update<Pod>),
    Revision(Update<Revision>),
}

struct Daemons {
    sets: Cache<DaemonSet>,
    nodes: Cache<Node>,
    pods: Children<PodState>,
    revisions: Children<RevisionState>,
    restarts: BTreeMap<Key, Restarts>,
}

impl Daemons {
    fn new() -> Self {
        Self {
            sets: Cache::default(),
            nodes: Cache::default(),
            pods: Children::new(Resource::PODS),
            revisions: Children::new(Resource::REVISIONS),
            restarts: BTreeMap::new(),
        }
    }

    fn try_plan(&mut self, key: &Key, now: Timestamp) -> Result<Plan, Plan> {
        let Some(set) = self.sets.get(key) else {
            self.restarts.remove(key);
            return Ok(Plan::default());
        };
        let pods = self.pods.claim(set, |_| true)?;
        let history = History::of(set, set.template, &set.blueprint, &self.revisions)?;
        let hash = history.latest.label(revision::LABEL).unwrap_or_default();
        let available = Availability { min_ready_seconds: set.spec.min_ready_seconds, now };
        let restarts = self.restarts.entry(key.clone()).or_default();
        let Placement { mut plan, create, delete, status } =
            Placement::of(set, hash, available, &self.nodes, &pods, restarts);

        if !set.is_terminating {
            let deletions = delete.iter().take(BURST).map(|pod| pod.delete(Resource::PODS));
            plan.then(deletions.map(|write| write.on_behalf_of(&set.subject)));
            let document = LazyCell::new(|| set.blueprint.open());
            plan.slow_start(create.iter().take(BURST).map(|node| {
                let pod = daemon_set::pod(&document, node, hash);
                Write::create(Resource::PODS, pod).on_behalf_of(&set.subject)
            }));
            plan.then(history.trim(set.spec.revision_history_limit, |old| {
                pods.iter().any(|pod| pod.label(revision::LABEL) == old.label(revision::LABEL))
            }));
        }
        available.await_next(&pods, &mut plan);
        plan.regardless(set.status_write(&set.status, &status));
        Ok(plan)
    }
}

impl Reconciler for Daemons {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Set(update) => family::observe(&mut self.sets, update, touched),
            News::Pod(update) => self.pods.observe(update, &self.sets, touched),
            News::Revision(update) => self.revisions.observe(update, &self.sets, touched),
            News::Node(update) => self.nodes.apply(update, |_, old, new| {
                let differs =
                    |set: &DaemonSet| old.map(|it| set.fit(it)) != new.map(|it| set.fit(it));
                let concerned = self.sets.iter().filter(|(_, set)| differs(set));
                touched.extend(concerned.map(|(key, _)| key.clone()));
            }),
        }
    }

    fn is_ready(&self) -> bool {
        let children = self.pods.all.is_listed() && self.revisions.all.is_listed();
        self.sets.is_listed() && self.nodes.is_listed() && children
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        self.try_plan(key, now).unwrap_or_else(|first| first)
    }
}
