//! Keeps one pod of a DaemonSet on each node that it fits.
//!
//! [`model`] has the projections, and [`placement`] decides node by node.

mod model;
mod placement;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use objects::children::{daemon_set, revision};

use self::model::{DaemonSet, Node, SetState};
use self::placement::{Placement, Restarts};
use super::BURST;
use super::history::{self, History};
use super::lineage::{self, Lineage};
use super::pod::{self, Availability};
use crate::control::{self, Api, Cache, Key, Plan, Reconciler, Resource, Write};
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
    let nodes = api.watch(Resource::NODES, "", |node| Some(Node::read(node)));
    let news = lineage::watch(&api, SETS, model::daemon_set, nodes);
    control::reconcile(&api, Daemons::default(), news).await;
}

type News = lineage::News<SetState, Node>;

#[derive(Default)]
struct Daemons {
    lineage: Lineage<SetState>,
    nodes: Cache<Node>,
    restarts: BTreeMap<Key, Restarts>,
}

impl Daemons {
    fn try_plan(&mut self, key: &Key, now: Timestamp) -> Result<Plan, Plan> {
        let Some(set) = self.lineage.sets.get(key) else {
            self.restarts.remove(key);
            return Ok(Plan::default());
        };
        let pods = self.lineage.pods.claim(set, |_| true)?;
        let history = History::of(set, set.template, &set.blueprint, &self.lineage.revisions)?;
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
        let Some(update) = self.lineage.observe(news, touched) else { return };
        self.nodes.apply(update, |_, old, new| {
            let differs = |set: &DaemonSet| old.map(|it| set.fit(it)) != new.map(|it| set.fit(it));
            let concerned = self.lineage.sets.iter().filter(|(_, set)| differs(set));
            touched.extend(concerned.map(|(key, _)| key.clone()));
        });
    }

    fn is_ready(&self) -> bool {
        self.lineage.is_listed() && self.nodes.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        self.try_plan(key, now).unwrap_or_else(|first| first)
    }
}
