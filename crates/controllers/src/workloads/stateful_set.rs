//! Keeps a StatefulSet's numbered pods, in order, each with its claims.
//!
//! [`model`] has the projections, [`order`] says which pods come and go next, and [`claims`] what
//! their claims need.

mod claims;
mod model;
mod order;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children::{revision, stateful_set};

use self::claims::{Claim, Claims};
use self::model::{StatefulSet, Status};
use super::family::{self, Children};
use super::history::{self, History, Revision, RevisionState};
use super::pod::{self, Availability, Pod, PodState, count};
use crate::control::{self, Api, Cache, Demand, Key, Plan, Reconciler, Resource, Update, Write};
use crate::{Controller, Rule};

const SETS: Resource = Resource::STATEFUL_SETS;

pub(crate) const CONTROLLER: Controller = Controller {
    name: "statefulset-controller",
    rules: &[
        Rule::new(&["get", "list", "watch"], SETS),
        Rule::new(&["patch"], SETS).subresource("status"),
        Rule::new(&["list", "watch", "create", "patch"], Resource::CLAIMS),
        pod::RULE,
        history::RULE,
    ],
    events: Some("statefulset-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let (demand, sets) = Demand::raised_by(&api, SETS, model::stateful_set, |_| true);
    let revisions = api.watch(Resource::REVISIONS, "", |it| Some(history::read(SETS, it)));
    let claims = api.watch_metadata(Resource::CLAIMS, "", |claim| Some(Claim::read(claim)));
    let others = stream::select_all([
        pod::watch(&api, SETS).map(News::Pod).boxed(),
        revisions.map(News::Revision).boxed(),
        claims.map(News::Claim).boxed(),
    ]);
    let news = stream::select(sets.map(News::Set), demand.then(others.boxed()));
    control::reconcile(&api, StatefulSets::new(), news.boxed()).await;
}

enum News {
    Set(Update<StatefulSet>),
    Pod(Update<Pod>),
    Revision(Update<Revision>),
    Claim(Update<Claim>),
}

struct StatefulSets {
    sets: Cache<StatefulSet>,
    pods: Children<PodState>,
    revisions: Children<RevisionState>,
    claims: Cache<Claim>,
}

impl StatefulSets {
    fn new() -> Self {
        Self {
            sets: Cache::default(),
            pods: Children::new(Resource::PODS),
            revisions: Children::new(Resource::REVISIONS),
            claims: Cache::default(),
        }
    }

    fn try_plan(&self, set: &StatefulSet, now: Timestamp) -> Result<Plan, Plan> {
        let ordinal = |pod: &Pod| stateful_set::ordinal(&set.subject.key.name, &pod.key.name);
        let pods = self.pods.claim(set, |pod| ordinal(pod).is_some())?;
        let history = History::of(set, set.template, &set.blueprint, &self.revisions)?;
        let (current, update) = (history.named(&set.status.current_revision), history.latest);
        let available = Availability { min_ready_seconds: set.spec.min_ready_seconds, now };

        let mut plan = Plan::default();
        if !set.is_terminating {
            let by_ordinal =
                BTreeMap::from_iter(pods.iter().filter_map(|&it| Some((ordinal(it)?, it))));
            let claims = Claims { set, all: &self.claims };
            plan.then(by_ordinal.iter().flat_map(|(ordinal, pod)| claims.retention(*ordinal, pod)));
            let mut moves = order::next(set, &by_ordinal, &update.key.name, available);
            let deletions = moves.delete.iter().map(|pod| pod.delete(Resource::PODS));
            plan.then(deletions.map(|write| write.on_behalf_of(&set.subject)));

            moves.create.retain(|ordinal| !claims.are_leaving(*ordinal));
            let document = LazyCell::new(|| set.blueprint.open());
            // Claims are made only for a pod that is missing, so no pod may get ahead of its own.
            if !plan.slow_start(moves.create.iter().flat_map(|it| claims.missing(&document, *it))) {
                moves.create.clear();
            }
            plan.slow_start(moves.create.iter().map(|&ordinal| {
                let from = if set.holds_back(ordinal) { current } else { update };
                let pod =
                    stateful_set::pod(&document, ordinal, &from.key.name, &from.template.open());
                Write::create(Resource::PODS, pod).on_behalf_of(&set.subject)
            }));
            plan.then(history.trim(set.spec.revision_history_limit, |old| {
                old.key == current.key || pods.iter().any(|pod| is_from(pod, &old.key.name))
            }));
        }
        available.await_next(&pods, &mut plan);
        let status = status(set, &pods, &current.key.name, &update.key.name, available);
        plan.regardless(set.status_write(&set.status, &status));
        Ok(plan)
    }
}

fn is_from(pod: &Pod, revision: &str) -> bool {
    pod.label(revision::LABEL) == Some(revision)
}

fn status(
    set: &StatefulSet,
    pods: &[&Pod],
    current: &str,
    update: &str,
    available: Availability,
) -> Status {
    let from = |revision| count(pods, |pod| !pod.is_terminating && is_from(pod, revision));
    let (replicas, ready) = (count(pods, |_| true), count(pods, |pod| pod.is_ready()));
    let is_rolled_out =
        [replicas, ready, from(update)] == [set.ordinals.end - set.ordinals.start; 3];
    let current = if is_rolled_out { update } else { current };
    Status {
        observed_generation: set.generation,
        replicas,
        ready_replicas: ready,
        available_replicas: count(pods, |pod| available.of(pod)),
        current_replicas: from(current),
        updated_replicas: from(update),
        current_revision: current.into(),
        update_revision: update.into(),
    }
}

impl Reconciler for StatefulSets {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Set(update) => family::observe(&mut self.sets, update, touched),
            News::Pod(update) => self.pods.observe(update, &self.sets, touched),
            News::Revision(update) => self.revisions.observe(update, &self.sets, touched),
            News::Claim(update) => self.claims.apply(update, |claim, _, _| {
                let sets = self.sets.in_namespace(&claim.namespace).map(|(key, _)| key);
                touched.extend(sets.filter(|set| claim.name.contains(&*set.name)).cloned());
            }),
        }
    }

    fn is_ready(&self) -> bool {
        let children = self.pods.all.is_listed() && self.revisions.all.is_listed();
        self.sets.is_listed() && self.claims.is_listed() && children
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let plan = |set| self.try_plan(set, now).unwrap_or_else(|first| first);
        self.sets.get(key).map(plan).unwrap_or_default()
    }
}
