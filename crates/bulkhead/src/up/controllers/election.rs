//! Lets one server at a time run the controllers: the one that holds a Lease.
//!
//! No clock is compared with another. A leader counts from before it asked for each renewal, and a
//! rival from when it first saw that renewal, so the leader's time always runs out first.

use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::account::NAMESPACE;
use crate::api::Api;

/// The service account under which a server stands for election.
pub(super) const ACCOUNT: &str = apiserver::ELECTION_ACCOUNT;
const LEASE: &str = "bulkhead-controllers";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/// To be bound in the Lease's namespace only.
pub(super) fn role() -> Value {
    let rule = |verbs, names| json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs, "resourceNames": names});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": format!("system:controller:{ACCOUNT}")},
        // RBAC cannot limit creation by name.
        "rules": [rule(json!(["get", "update"]), json!([LEASE])), rule(json!(["create"]), Value::Null)],
    })
}

pub(super) struct Candidate {
    api: Api,
    /// No other running candidate may have it, since a Lease in this name is resumed at once.
    identity: String,
    duration: Duration,
    /// The Lease as it was last read or written, and since when it has been so.
    seen: Option<(Value, Instant)>,
}

impl Candidate {
    /// A leader renews four times in each `duration`, and stops with a quarter of it to spare.
    pub(super) fn new(api: Api, identity: &str, duration: Duration) -> Self {
        Self { api, identity: identity.to_owned(), duration, seen: None }
    }

    /// Until `stop`, has the tasks that `start` returns run whenever this candidate leads.
    pub(super) async fn campaign(
        mut self,
        start: impl Fn() -> JoinSet<()>,
        stop: CancellationToken,
    ) {
        while let Some(won) = stop.run_until_cancelled(self.win()).await {
            let mut tasks = start();
            let lost = stop.run_until_cancelled(self.hold(won)).await;
            tasks.shutdown().await;
            match lost {
                Some(why) => tracing::warn!("the controllers have stopped, as {why}"),
                None => self.resign().await,
            }
        }
    }

    /// Returns when the successful attempt began.
    async fn win(&mut self) -> Instant {
        let mut is_told = false;
        loop {
            let began = Instant::now();
            match timeout(self.duration / 2, self.try_to_win()).await.unwrap_or(Ok(false)) {
                Ok(true) => return began,
                Err(error) if !is_told => {
                    tracing::warn!(
                        "the controllers wait for the Lease {NAMESPACE}/{LEASE}: {error}"
                    );
                    is_told = true;
                }
                Ok(false) | Err(_) => {}
            }
            sleep(self.duration / 10).await;
        }
    }

    /// Renews for as long as it can, and then says why it cannot.
    async fn hold(&mut self, mut renewed: Instant) -> String {
        let mut trouble = "the server did not answer".to_owned();
        let mut pause = self.duration / 4;
        loop {
            let deadline = renewed + self.duration * 3 / 4;
            let renewal = async {
                sleep(pause).await;
                (Instant::now(), self.try_to_win().await)
            };
            match timeout_at(deadline, renewal).await {
                Ok((began, Ok(true))) if began < deadline => {
                    (renewed, pause) = (began, self.duration / 4)
                }
                Ok((_, Ok(false))) => {
                    return format!("another server holds the Lease {NAMESPACE}/{LEASE}");
                }
                Ok((_, Err(error))) => (trouble, pause) = (error.to_string(), self.duration / 20),
                Ok(_) | Err(_) => {
                    return format!(
                        "the Lease {NAMESPACE}/{LEASE} was not renewed in time: {trouble}"
                    );
                }
            }
        }
    }

    /// Takes or renews the Lease, unless it is someone else's.
    async fn try_to_win(&mut self) -> Result<bool> {
        let (path, now) = (format!("{LEASES}/{LEASE}"), format!("{:.6}", Timestamp::now()));
        let answer = self.api.get(&path).await?;
        let exists = answer.status != StatusCode::NOT_FOUND;
        let mut lease =
            if exists { answer.into_object()? } else { json!({"metadata": {"name": LEASE}}) };
        if self.is_taken(exists.then_some(&lease)) {
            return Ok(false);
        }
        if lease.text("/spec/holderIdentity") != self.identity {
            let transitions = lease.integer("/spec/leaseTransitions").map_or(0, |count| count + 1);
            lease["spec"] = json!({"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions});
        }
        lease["spec"]["renewTime"] = now.into();
        lease["spec"]["leaseDurationSeconds"] = self.duration.as_secs().into();
        // Of several that have read the same version, only one can write.
        let answer = if exists {
            self.api.replace(&path, &lease).await?
        } else {
            self.api.create(LEASES, &lease).await?
        };
        self.seen = Some((answer.into_object()?, Instant::now()));
        Ok(true)
    }

    /// Whether another candidate may still be leading. Deleting its Lease does not stop it at once.
    fn is_taken(&mut self, lease: Option<&Value>) -> bool {
        let is_new = |lease: &&Value| self.seen.as_ref().is_none_or(|(seen, _)| seen != *lease);
        if let Some(lease) = lease.filter(is_new) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        self.seen.as_ref().is_some_and(|(lease, since)| {
            let seconds = lease.at("/spec/leaseDurationSeconds").as_u64();
            !["", &self.identity].contains(&lease.text("/spec/holderIdentity"))
                && since.elapsed() < seconds.map_or(self.duration, Duration::from_secs)
        })
    }

    /// Spares a successor the wait. If this fails, the Lease just runs out.
    async fn resign(&mut self) {
        let is_own = |(lease, _): &(Value, _)| lease.text("/spec/holderIdentity") == self.identity;
        let Some((mut lease, _)) = self.seen.take().filter(is_own) else { return };
        lease["spec"]["holderIdentity"] = Value::Null;
        _ = timeout(self.duration / 10, self.api.replace(&format!("{LEASES}/{LEASE}"), &lease))
            .await;
    }
}

#[cfg(test)]
mod tests;
