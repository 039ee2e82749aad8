//! Deletes a finished Job once its `ttlSecondsAfterFinished` have passed.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::seconds::after;
use crate::control::{self, Action, Api, Cache, Failure, Key, Plan, Reconciler, Resource, Update};
use crate::{Controller, Rule};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "ttl-after-finished-controller",
    rules: &[Rule::new(&["list", "watch", "delete"], Resource::JOBS)],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    control::reconcile(&api, Expiries::default(), api.watch(Resource::JOBS, "", Expiry::read))
        .await;
}

#[derive(Clone, PartialEq)]
struct Expiry {
    job: Key,
    /// With it, a Job whose time was extended at the last moment is not deleted.
    version: String,
    time: Timestamp,
}

impl Expiry {
    fn read(job: &Value) -> Option<Self> {
        let seconds =
            job.integer("/spec/ttlSecondsAfterFinished").filter(|_| !job.is_terminating())?;
        let end = ["Complete", "Failed"].into_iter().find(|kind| job.condition_holds(kind))?;
        let time = after(job.condition(end)?.time("/lastTransitionTime")?, seconds);
        Some(Self { job: Key::of(job), version: job.resource_version().into(), time })
    }
}

impl Action for Expiry {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let unchanged = json!({"resourceVersion": self.version});
        let options = json!({"preconditions": unchanged, "propagationPolicy": "Foreground"});
        api.delete_with(Resource::JOBS, &self.job, options).await.map(drop)
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "delete expired Job {}", self.job)
    }
}

#[derive(Default)]
struct Expiries(Cache<Expiry>);

impl Reconciler for Expiries {
    type Key = Key;
    type News = Update<Expiry>;
    type Action = Expiry;

    fn observe(&mut self, news: Update<Expiry>, touched: &mut BTreeSet<Key>) {
        control::observe_each(&mut self.0, news, touched);
    }

    fn is_ready(&self) -> bool {
        self.0.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Expiry> {
        let mut plan = Plan::default();
        match self.0.get(key) {
            Some(expiry) if expiry.time <= now => plan.then([expiry.clone()]),
            Some(expiry) => plan.wake_at(expiry.time),
            None => {}
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::testing::*;

    #[test]
    fn only_a_finished_job_expires_and_only_when_its_time_is_up() {
        let job = |kind: &str, seconds: Option<i64>| {
            let end = json!({"type": kind, "status": "True", "lastTransitionTime": time(NOW - 5)});
            let job = owner(Resource::JOBS, json!({"ttlSecondsAfterFinished": seconds}));
            with(job, [("/status/conditions", json!([end]))])
        };
        assert!(Expiry::read(&job("FailureTarget", Some(0))).is_none());
        assert!(Expiry::read(&job("Complete", None)).is_none());
        for (kind, seconds, deletions, wake) in
            [("Failed", 5, 1, None), ("Complete", 6, 0, Some(NOW + 1))]
        {
            let news = Update::listing(&[job(kind, Some(seconds))], Expiry::read);
            let plan = plan_after(&mut Expiries::default(), [news]);
            assert_eq!((plan.actions().count(), plan.wake), (deletions, wake.map(time)));
        }
    }
}
