//! The conditions in a workload's status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::seconds::in_seconds;

/// A list of conditions. Those of other writers pass through unchanged.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub(super) struct Conditions(Vec<Condition>);

/// The last two times belong to Deployments and to Jobs.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub(super) r#type: String,
    pub(super) status: String,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) last_transition_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_update_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_probe_time: Option<Timestamp>,
}

impl Condition {
    pub(super) fn new(
        kind: &str,
        status: &str,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> Self {
        let [r#type, status, reason, message] = [kind, status, reason, message].map(String::from);
        let last_transition_time = Some(in_seconds(now));
        Self { r#type, status, reason, message, last_transition_time, ..Self::default() }
    }
}

impl Conditions {
    pub(super) fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == kind)
    }

    /// The condition of this type, if it is true.
    pub(super) fn holding(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.status == "True")
    }

    /// Sets a condition, unless it has that status and reason already.
    pub(super) fn set(&mut self, new: Condition) {
        let is_same = |old: &Condition| (&old.status, &old.reason) == (&new.status, &new.reason);
        if !self.get(&new.r#type).is_some_and(is_same) {
            self.renew(new);
        }
    }

    /// Replaces a condition, and keeps the time of its transition if there was none.
    pub(super) fn renew(&mut self, mut new: Condition) {
        let Some(old) = self.0.iter_mut().find(|old| old.r#type == new.r#type) else {
            return self.0.push(new);
        };
        if old.status == new.status {
            new.last_transition_time = old.last_transition_time;
        }
        *old = new;
    }

    pub(super) fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.r#type != kind);
    }
}
