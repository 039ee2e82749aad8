//! What the controller keeps of a budget, and how it writes the status.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde_json::{Value, json};

use super::BUDGETS;
use crate::amount::{Amount, Round};
use crate::control::{Change, Key, Patch, Subject, Write};
use crate::labels::Labels;

const CONDITION: &str = "DisruptionAllowed";

#[derive(PartialEq)]
pub(super) struct Budget {
    uid: String,
    resource_version: String,
    generation: i64,
    selector: Option<LabelSelector>,
    pub(super) limit: Limit,
    /// When the server granted each eviction that has not been seen to take effect.
    pub(super) disrupted: BTreeMap<String, Timestamp>,
    is_observed: bool,
    counts: Counts,
    condition: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Counts {
    expected: i64,
    desired: i64,
    healthy: i64,
    allowed: i64,
}

impl Limit {
    /// How many pods must stay healthy.
    pub(super) fn healthy_of(self, expected: i64) -> i64 {
        match self {
            Self::MinAvailable(amount) => amount.of(expected, Round::Up),
            Self::MaxUnavailable(amount) => (expected - amount.of(expected, Round::Up)).max(0),
            Self::None => 0,
        }
    }
}

impl Counts {
    pub(super) fn new(expected: i64, desired: i64, healthy: i64) -> Self {
        // Where no pods are expected, the first to appear must not be free for the taking.
        let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };
        Self { expected, desired, healthy, allowed }
    }
}

impl Budget {
    pub(super) fn read(budget: &Value) -> Self {
        let [least, most] =
            ["/spec/minAvailable", "/spec/maxUnavailable"].map(|at| Amount::read(budget.at(at)));
        let count = |field: &str| budget["status"][field].as_i64().unwrap_or(0);
        let generation = budget.integer("/metadata/generation").unwrap_or(0);
        let disrupted = budget.entries("/status/disruptedPods");
        Self {
            uid: budget.uid().into(),
            resource_version: budget.resource_version().into(),
            generation,
            selector: LabelSelector::from_value(budget.at("/spec/selector")).ok(),
            limit: most
                .map(Limit::MaxUnavailable)
                .or(least.map(Limit::MinAvailable))
                .unwrap_or(Limit::None),
            disrupted: disrupted
                .map(|(pod, time)| (pod.clone(), time.time("").unwrap_or_default()))
                .collect(),
            is_observed: count("observedGeneration") == generation,
            counts: Counts {
                expected: count("expectedPods"),
                desired: count("desiredHealthy"),
                healthy: count("currentHealthy"),
                allowed: count("disruptionsAllowed"),
            },
            condition: budget.condition(CONDITION).cloned().unwrap_or_default(),
        }
    }

    pub(super) fn covers(&self, pod: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| pod.satisfy(selector))
    }

    pub(super) fn subject(&self, key: &Key) -> Subject {
        Subject::new(BUDGETS, key, &self.uid)
    }

    /// The write, if any is needed, after which the status shows `counts` and only these pods as
    /// `disrupted`. A budget that cannot be counted allows nothing.
    pub(super) fn correct_status(
        &self,
        key: &Key,
        counts: Result<Counts, String>,
        disrupted: &BTreeSet<&str>,
        now: Timestamp,
    ) -> Option<Write> {
        let (counts, status, reason, message) = match counts {
            Ok(counts) if counts.allowed > 0 => (counts, "True", "SufficientPods", String::new()),
            Ok(counts) => (counts, "False", "InsufficientPods", String::new()),
            Err(why) => (Counts { allowed: 0, ..self.counts }, "False", "SyncFailed", why),
        };
        let shown = ["/status", "/reason", "/message"].map(|field| self.condition.text(field));
        if (self.is_observed, self.counts, shown) == (true, counts, [status, reason, &message])
            && self.disrupted.len() == disrupted.len()
        {
            return None;
        }
        let since = self.condition.time("/lastTransitionTime").filter(|_| shown[0] == status);
        let settled = self.disrupted.keys().filter(|pod| !disrupted.contains(pod.as_str()));
        // With the version, an eviction that the server has granted meanwhile is not handed back.
        let patch = json!({
            "metadata": {"resourceVersion": self.resource_version},
            "status": {
                "observedGeneration": self.generation,
                "expectedPods": counts.expected,
                "desiredHealthy": counts.desired,
                "currentHealthy": counts.healthy,
                "disruptionsAllowed": counts.allowed,
                "disruptedPods": Value::from_iter(settled.map(|pod| (pod, Value::Null))),
                "conditions": [{
                    "type": CONDITION,
                    "status": status,
                    "reason": reason,
                    "message": message,
                    "observedGeneration": self.generation,
                    "lastTransitionTime": format!("{:.0}", since.unwrap_or(now)),
                }],
            },
        });
        Some(Write::new(BUDGETS, key, Change::Status(Patch::Strategic(patch))))
    }
}
