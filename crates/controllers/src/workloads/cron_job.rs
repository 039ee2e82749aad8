//! Makes a CronJob's Jobs when they are due, and deletes the old ones.

mod model;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children;
use objects::meta::Meta;

use self::model::{Concurrency, CronJob, Job, JobState, Outcome, Reference, Status};
use super::family::Children;
use super::seconds::after;
use crate::control::{self, Api, Cache, Demand, Key, Plan, Reconciler, Resource, Update, Write};
use crate::{Controller, Rule};

const JOBS: Resource = Resource::JOBS;

pub(crate) const CONTROLLER: Controller = Controller {
    name: "cronjob-controller",
    rules: &[
        Rule::new(&["list", "watch"], Resource::CRON_JOBS),
        Rule::new(&["patch"], Resource::CRON_JOBS).subresource("status"),
        Rule::new(&["list", "watch", "create", "delete"], JOBS),
    ],
    events: Some("cronjob-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let (demand, cron_jobs) =
        Demand::raised_by(&api, Resource::CRON_JOBS, model::cron_job, |_| true);
    let jobs = demand.then(api.watch(JOBS, "", model::job));
    let news = stream::select(cron_jobs.map(News::CronJob), jobs.map(News::Job));
    control::reconcile(&api, CronJobs::new(), news.boxed()).await;
}

enum News {
    CronJob(Update<CronJob>),
    Job(Update<Job>),
}

struct CronJobs {
    cron_jobs: Cache<CronJob>,
    jobs: Children<JobState>,
}

impl CronJobs {
    fn new() -> Self {
        Self { cron_jobs: Cache::default(), jobs: Children::new(JOBS) }
    }

    /// Starts the Job that is due, if it may start, and returns the time that it is for.
    fn start_due(
        &self,
        cron: &CronJob,
        last: Option<Timestamp>,
        running: &[&Job],
        now: Timestamp,
        plan: &mut Plan,
    ) -> Option<Timestamp> {
        let last = last.unwrap_or(cron.created);
        let due = cron.schedule.latest(last, now, &cron.zone);
        if let Some(next) = cron.schedule.next(due.unwrap_or(last), &cron.zone) {
            plan.wake_at(next);
        }
        let is_in_time = |due: &Timestamp| {
            cron.spec.starting_deadline_seconds.is_none_or(|it| now < after(after(*due, it), 1))
        };
        let due = due.filter(is_in_time)?;
        let job = children::job::scheduled(&cron.blueprint.open(), due);
        if self.jobs.all.get(&Key::of(&job)).is_some() {
            return Some(due);
        }
        match cron.spec.concurrency_policy {
            Concurrency::Forbid if !running.is_empty() => {
                let message =
                    format!("Job {} waits, since an earlier one is still running", job.name());
                plan.note(cron.subject.normal("JobAlreadyActive", message));
                return None;
            }
            Concurrency::Replace => {
                plan.then(running.iter().map(|job| job.delete(JOBS).on_behalf_of(&cron.subject)));
            }
            _ => {}
        }
        plan.then([Write::create(JOBS, job).on_behalf_of(&cron.subject)]);
        Some(due)
    }
}

impl Reconciler for CronJobs {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::CronJob(update) => control::observe_each(&mut self.cron_jobs, update, touched),
            News::Job(update) => self.jobs.observe(update, &self.cron_jobs, touched),
        }
    }

    fn is_ready(&self) -> bool {
        self.cron_jobs.is_listed() && self.jobs.all.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let Some(cron) = self.cron_jobs.get(key) else { return plan };
        let jobs = Vec::from_iter(self.jobs.filed_under(key).filter(|job| job.belongs_to(cron)));
        // One made by hand, as `kubectl create job --from` does, holds up no scheduled one.
        let is_running = |job: &&Job| job.outcome.is_none() && job.scheduled.is_some();
        let running = Vec::from_iter(jobs.iter().copied().filter(is_running));
        let latest =
            |of: fn(&Job) -> Option<Timestamp>| jobs.iter().filter_map(|job| of(job)).max();
        let mut status = Status {
            active: running.iter().map(|job| Reference::to(job)).collect(),
            last_schedule_time: cron.status.last_schedule_time.max(latest(|job| job.scheduled)),
            last_successful_time: cron.status.last_successful_time.max(latest(|job| job.completed)),
        };
        if !cron.spec.suspend && !cron.is_terminating {
            let started = self.start_due(cron, status.last_schedule_time, &running, now, &mut plan);
            status.last_schedule_time = status.last_schedule_time.max(started);
        }
        plan.then(cron.status_write(&cron.status, &status));

        for was in cron.status.active.iter().filter(|was| !status.active.contains(was)) {
            let outcome = jobs.iter().find(|job| job.uid == was.uid).and_then(|job| job.outcome);
            plan.note(match outcome {
                Some(outcome) => cron
                    .subject
                    .normal("SawCompletedJob", format!("Job {} is {outcome:?}", was.name)),
                None => cron.subject.normal("MissingJob", format!("Job {} is gone", was.name)),
            });
        }
        for (outcome, limit) in [
            (Outcome::Complete, cron.spec.successful_jobs_history_limit),
            (Outcome::Failed, cron.spec.failed_jobs_history_limit),
        ] {
            let ended =
                jobs.iter().filter(|job| job.outcome == Some(outcome) && !job.is_terminating);
            let mut ended = Vec::from_iter(ended);
            ended.sort_by_key(|job| job.seniority());
            let expired = ended.iter().rev().skip(limit);
            plan.then(expired.map(|job| job.delete(JOBS).on_behalf_of(&cron.subject)));
        }
        plan
    }
}
