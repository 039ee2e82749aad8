//! Keeps a pod's status on the server true, and completes its deletion.
//!
//! It runs beside the worker, so that an absent server never holds a container up.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod as PodObject;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use super::Pod;
use super::status::{self, Reporter};
use super::worker::{Snapshot, Standing};
use crate::agent::Agent;
use crate::api::{self, Path};
use crate::backoff::Backoff;

/// The pause after the server has said no. A change to the pod cuts it short.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// Reports every change until the worker goes.
pub(super) async fn report(agent: Arc<Agent>, mut snapshots: watch::Receiver<Option<Snapshot>>) {
    let mut reporting = Reporting { agent, written: None, has_deleted: false };
    let (mut backoff, mut has_paced) = (Backoff::default(), false);
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        if let Some(Snapshot { pod, state, .. }) = &snapshot
            && state.history().is_rejected()
            && !pod.has_finished()
            && !std::mem::replace(&mut has_paced, true)
        {
            let pause = reporting.agent.ledger.lock().pace_rejection(pod, Instant::now());
            let deleted =
                snapshots.wait_for(|it| it.as_ref().is_some_and(|it| it.pod.is_deleted()));
            let _ = tokio::time::timeout(pause, deleted).await;
            continue;
        }
        if let Some(snapshot) = snapshot
            && let Err(error) = reporting.send(&snapshot).await
        {
            if error.is_transient() {
                backoff.wait().await;
                continue;
            }
            // These say that the pod is gone or replaced, which the watch is about to confirm.
            let gone = [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND, StatusCode::CONFLICT];
            if !gone.into_iter().any(|code| error.is(code)) {
                let pod = &snapshot.pod;
                warn!("cannot report on pod {}/{}: {error}", pod.namespace(), pod.name());
            }
            if let Ok(Err(_)) = tokio::time::timeout(AFTER_REFUSAL, snapshots.changed()).await {
                return;
            }
            continue;
        }
        backoff.clear();
        if snapshots.changed().await.is_err() {
            return;
        }
    }
}

struct Reporting {
    agent: Arc<Agent>,
    /// The answer to the last patch, until the watch has caught up with it.
    written: Option<Pod>,
    has_deleted: bool,
}

impl Reporting {
    async fn send(
        &mut self,
        Snapshot { pod, standing, state }: &Snapshot,
    ) -> Result<(), api::Error> {
        // A pod from a checkpoint has no status to go by.
        if *standing != Standing::Listed {
            return Ok(());
        }
        let Agent { client, machine, runtime, .. } = &*self.agent;
        let path = Path::within::<PodObject>(pod.namespace()).join(pod.name());
        self.written.take_if(|written| written.revision() <= pod.revision());
        let known = self.written.as_ref().unwrap_or(pod);
        let reporter = Reporter { machine, runtime: runtime.name(), now: Timestamp::now() };
        let mut status = status::of(known, state, reporter);
        while let Some(patch) = status::patch(&known.status, &status) {
            // A uid cannot be changed, so this fails on another pod of the same name.
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": patch});
            match client.patch(&path.join("status"), &patch).await {
                // An address that the node may not report must not hold back the rest.
                Err(error)
                    if error.is(StatusCode::FORBIDDEN) && status.pod_ip != known.status.pod_ip =>
                {
                    status.pod_ip.clone_from(&known.status.pod_ip);
                    status.pod_ips.clone_from(&known.status.pod_ips);
                }
                written => {
                    self.written = Some(written?);
                    break;
                }
            }
        }
        if state.is_released() && pod.is_deleted() && !self.has_deleted {
            let options = json!({
                "apiVersion": "v1",
                "kind": "DeleteOptions",
                "gracePeriodSeconds": 0,
                "preconditions": {"uid": pod.uid()},
            });
            client.delete(&path, &options).await?;
            self.has_deleted = true;
        }
        Ok(())
    }
}
