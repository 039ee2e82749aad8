//! Holds an open stream to its permit.

use std::future;

use jiff::Timestamp;

use super::alarms::{Alarm, Topic};
use super::{Access, Storage};
use crate::authentication::Caller;
use crate::authorization::Lease;
use crate::error::{ApiError, Result};

/// Wakes a stream whenever its caller may have lost the right to it.
pub(crate) struct Guard {
    pub(super) access: Access,
    pub(super) alarm: Alarm,
}

impl Access {
    pub(crate) fn guard(self) -> Guard {
        Guard { alarm: self.set_alarm(None), access: self }
    }

    pub(super) fn set_alarm(&self, events: Option<Topic>) -> Alarm {
        let caller = self.caller();
        caller.trail.streams();
        let node = caller.identity.as_node().or(caller.identity.host()).map(Topic::RightsOfNode);
        let anchors = caller.anchors.iter().map(|anchor| Topic::Gone(&anchor.uid));
        self.storage.alarms.set(anchors.chain([Topic::Rights]).chain(node).chain(events))
    }
}

impl Storage {
    /// Resolves when a credential that counts now is revoked, and never for one that does not.
    pub(crate) async fn revocation_of(&self, caller: &Caller) {
        if self.vouch_for(caller).is_err() {
            return future::pending().await;
        }
        self.lapse_of(caller).await;
    }

    /// Resolves once a credential does not count, be that now.
    pub(crate) async fn lapse_of(&self, caller: &Caller) {
        let alarm = self.alarms.set([Topic::Rights]);
        while self.vouch_for(caller).is_ok() {
            alarm.rung().await;
        }
    }
}

impl Guard {
    /// Checks the credential and the permit against the present. Call it before each send.
    pub(crate) fn confirm(&self) -> Result<()> {
        self.access.confirm().and_then(|()| self.access.check_fresh())
    }

    /// Waits until the stream must end, and says why.
    pub(crate) async fn revoked(&self) -> ApiError {
        loop {
            if let Err(error) = self.confirm() {
                return error;
            }
            self.woken().await;
        }
    }

    /// Waits for the alarm, for the credential to expire, or for the webhook to change its mind.
    pub(super) async fn woken(&self) {
        let expiry = async {
            let Some(expires) = self.access.caller().expires else {
                return future::pending().await;
            };
            tokio::time::sleep(
                Timestamp::now().duration_until(expires).try_into().unwrap_or_default(),
            )
            .await;
        };
        tokio::select! {
            () = self.alarm.rung() => {}
            () = expiry => {}
            () = Lease::any_withdrawn(&self.access.caller().leases) => {}
        }
    }
}
