//! The conditions in a workload's status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::control::{Change, Key, Setback, Write};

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

/// The API keeps whole seconds, so a finer time would never equal what was stored.
pub(super) fn in_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The time `seconds` after `start`, or the end of time.
pub(super) fn after(start: Timestamp, seconds: i64) -> Timestamp {
    Timestamp::from_second(start.as_second().saturating_add(seconds)).unwrap_or(Timestamp::MAX)
}

/// For each owner whose last plan could not create or delete a child: the reason, and the error.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<Key, (&'static str, String)>);

impl Refusals {
    pub(super) fn note(&mut self, owner: &Key, setback: Option<&Setback<Write>>) {
        let Some(Setback { action, failure }) = setback else { return self.forget(owner) };
        let reason = match action.change {
            _ if failure.is_lost_race() => return,
            Change::Create(_) => "FailedCreate",
            Change::Delete { .. } => "FailedDelete",
            Change::Patch(_) | Change::Status(_) => return,
        };
        self.0.insert(owner.clone(), (reason, failure.to_string()));
    }

    pub(super) fn get(&self, owner: &Key) -> Option<(&'static str, &str)> {
        self.0.get(owner).map(|(reason, message)| (*reason, &**message))
    }

    pub(super) fn forget(&mut self, owner: &Key) {
        self.0.remove(owner);
    }
}
