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

use jiff::Timestamp;
use objects::children::{revision, stateful_set};

use self::claims::{Claim, Claims};
use self::model::{SetState, StatefulSet, Status};
use super::history::{self, History};
use super::lineage::{self, Lineage};
use super::pod::{self, Availability, Pod, count};
use crate::control::{self, Api, Cache, Key, Plan, Reconciler, Resource, Write};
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
    let claims = api.watch_metadata(Resource::CLAIMS, "", |claim| Some(Claim::read(claim)));
    let news = lineage::watch(&api, SETS, model::stateful_set, claims);
    control::reconcile(&api, StatefulSets::default(), news).await;
}

type News = lineage::News<SetState, Claim>;

#[derive(Default)]
struct StatefulSets {
    lineage: Lineage<SetState>,
    claims: Cache<Claim>,
}

impl StatefulSets {
    fn try_plan(&self, set: &StatefulSet, now: Timestamp) -> Result<Plan, Plan> {
        let ordinal = |pod: &Pod| stateful_set::ordinal(&set.subject.key.name, &pod.key.name);
        let pods = self.lineage.pods.claim(set, |pod| ordinal(pod).is_some())?;
        let history = History::of(set, set.template, &set.blueprint, &self.lineage.revisions)?;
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
        let Some(update) = self.lineage.observe(news, touched) else { return };
        self.claims.apply(update, |claim, _, _| {
            let sets = self.lineage.sets.in_namespace(&claim.namespace).map(|(key, _)| key);
            touched.extend(sets.filter(|set| claim.name.contains(&*set.name)).cloned());
        });
    }

    fn is_ready(&self) -> bool {
        self.lineage.is_listed() && self.claims.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let plan = |set| self.try_plan(set, now).unwrap_or_else(|first| first);
        self.lineage.sets.get(key).map(plan).unwrap_or_default()
    }
}
