//! The Secrets and ConfigMaps that a worker gives to its pod.

use std::time::Duration;

use super::Pod;
use super::checkpoint::Checkpoint;
use crate::agent::Agent;
use crate::sources::budget::{Allowance, Sizes};
use crate::sources::{Contents, Subscriptions};

/// How often a Secret that did not fit is tried again, since another pod may have made room.
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Inputs {
    /// Held only while the pod has a use for its sources.
    subscriptions: Option<Subscriptions>,
    /// What the server last said.
    read: Option<Contents>,
    /// That, as far as it fits the node's budget.
    pub(super) given: Contents,
    /// Why some of it does not.
    pub(super) shortage: Option<String>,
    pub(super) allowance: Allowance,
}

impl Inputs {
    pub(super) fn new(agent: &Agent, held: Sizes) -> Self {
        let allowance = Allowance::new(&agent.secret_memory, held);
        Self {
            subscriptions: None,
            read: None,
            given: Contents::default(),
            shortage: None,
            allowance,
        }
    }

    pub(super) fn are_read(&self) -> bool {
        self.read.is_some()
    }

    pub(super) fn subscribe(&mut self, agent: &Agent, pod: &Pod) {
        self.subscriptions.get_or_insert_with(|| agent.sources.subscribe(pod));
    }

    /// Lets go of the values. The allowance stays, as do the volumes.
    pub(super) fn forget(&mut self) {
        (self.subscriptions, self.read, self.shortage) = (None, None, None);
        self.given = Contents::default();
    }

    /// Waits for something to [`take`](Self::take). `None` while the pod has no use for any.
    pub(super) async fn next(&self) -> Option<Contents> {
        let changed = self.subscriptions.as_ref()?.other_than(self.read.as_ref());
        if self.shortage.is_none() {
            return Some(changed.await);
        }
        tokio::time::timeout(RETRY, changed).await.ok().or_else(|| self.read.clone())
    }

    /// Returns whether anything has changed.
    pub(super) fn take(
        &mut self,
        pod: &Pod,
        read: Contents,
        stand_in: Option<&Checkpoint>,
    ) -> bool {
        let mut given = read.clone();
        if let Some(checkpoint) = stand_in {
            checkpoint.complete(&mut given);
        }
        self.shortage = self.allowance.fit(pod, &mut given, &self.given);
        let has_changed = self.read.as_ref() != Some(&read) || given != self.given;
        (self.read, self.given) = (Some(read), given);
        has_changed
    }
}
