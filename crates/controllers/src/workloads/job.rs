//! Runs a Job's pods until enough have succeeded, or too many have failed.
//!
//! [`model`] has the projections, and [`policy`] the rules that a Job may set. A [`Run`] is one Job
//! with its pods: [`tally`] counts those that have ended, [`verdict`] says whether that decides the
//! Job, and [`staffing`] which pods to start and stop.

mod indexes;
mod model;
mod policy;
mod staffing;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children::job::FINALIZER;
use serde_json::json;

use self::model::{Job, Pod, PodState};
use self::tally::Tally;
use super::family::Children;
use super::pod::{self, count};
use super::seconds::{after, in_seconds};
use crate::control::{
    self, Api, Cache, Change, Key, Patch, Plan, Reconciler, Resource, Update, Write,
};
use crate::{Controller, Rule};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "job-controller",
    rules: &[
        Rule::new(&["get", "list", "watch"], Resource::JOBS),
        Rule::new(&["patch"], Resource::JOBS).subresource("status"),
        pod::RULE,
    ],
    events: Some("job-controller"),
    start: |api, _| Box::pin(run(api)),
};

/// Pods are watched even where there is no Job: those of a deleted one may still be held.
async fn run(api: Api) {
    let jobs = api.watch(Resource::JOBS, "", model::job).map(News::Job);
    let pods =
        api.watch_outline(Resource::PODS, "", &model::pod_outline(), model::pod).map(News::Pod);
    control::reconcile(&api, Jobs::new(), stream::select(jobs, pods).boxed()).await;
}

enum News {
    Job(Update<Job>),
    Pod(Update<Pod>),
}

struct Jobs {
    jobs: Cache<Job>,
    pods: Children<PodState>,
}

impl Jobs {
    fn new() -> Self {
        Self { jobs: Cache::default(), pods: Children::new(Resource::PODS) }
    }
}

impl Reconciler for Jobs {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Job(update) => control::observe_each(&mut self.jobs, update, touched),
            News::Pod(update) => self.pods.observe(update, &self.jobs, touched),
        }
    }

    fn is_ready(&self) -> bool {
        self.jobs.is_listed() && self.pods.all.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let job = self.jobs.get(key);
        if job.is_some_and(|job| job.is_managed_elsewhere) {
            return Plan::default();
        }
        let running = job.filter(|job| !job.is_terminating && !job.status.is_finished());
        let mut plan =
            running.map_or_else(Plan::default, |job| match self.pods.claim(job, |_| true) {
                Ok(pods) => Run { job, pods, now }.plan(),
                Err(claiming) => claiming,
            });
        let is_abandoned =
            |pod: &&Pod| pod.is_held && !running.is_some_and(|it| pod.belongs_to(it));
        plan.regardless(self.pods.filed_under(key).filter(is_abandoned).map(let_go));
        plan
    }
}

/// Removes the finalizer that keeps a pod until it has been counted.
fn let_go(pod: &Pod) -> Write {
    let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
    pod.patch(Resource::PODS, patch)
}

/// A Job that has not finished, and its pods.
struct Run<'a> {
    job: &'a Job,
    pods: Vec<&'a Pod>,
    now: Timestamp,
}

impl<'a> Run<'a> {
    fn active(&self) -> Vec<&'a Pod> {
        self.pods.iter().copied().filter(|pod| !pod.is_terminating && !pod.has_ended()).collect()
    }

    fn plan(&self) -> Plan {
        let (job, active, mut plan) = (self.job, self.active(), Plan::default());
        let Tally { mut status, counted, completed, failed, retries } = self.tally();
        status.active = count(&active, |_| true);
        status.ready = Some(count(&active, |pod| pod.common.is_ready()));
        status.terminating = Some(count(&self.pods, |pod| pod.is_terminating && !pod.has_ended()));
        if !job.spec.suspend {
            status.start_time.get_or_insert(in_seconds(self.now));
        }
        let event = self.judge(&mut status, &completed, &failed);

        // A pod is let go only once the stored status has counted it.
        if status != job.status {
            let patch = json!({"metadata": {"resourceVersion": job.version}, "status": status});
            let write =
                Write::new(Resource::JOBS, &job.subject.key, Change::Status(Patch::Merge(patch)));
            plan.then([event.into_iter().fold(write, Write::noting)]);
        }
        plan.then(counted.into_iter().map(let_go));
        if status.is_decided() {
            // Those of a Job that fails stay held, and so count as failures.
            let is_failure = status.conditions.holding(verdict::FAILING).is_some();
            self.dismiss(&active, !is_failure, &mut plan);
        } else if job.spec.suspend {
            self.dismiss(&active, true, &mut plan);
        } else {
            self.staff(&status, &completed.union(&failed), &retries, &mut plan);
            if let Some((start, seconds)) = status.start_time.zip(job.spec.active_deadline_seconds)
            {
                plan.wake_at(after(start, seconds));
            }
        }
        plan
    }
}
