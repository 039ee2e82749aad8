//! Rotates logs, which the engine only writes.

use std::time::Duration;

use super::Engine;
use super::client::Answer;
use super::proto::{ContainerFilter, ContainerState, ReopenContainerLogRequest};
use crate::host::{blocking, if_present};
use crate::logs::files;
use crate::{ContainerId, LogFile, Result, Step};

/// Readers of the log wait this long at most.
const REOPENING: Duration = Duration::from_secs(10);

impl Engine {
    /// Fails only if the engine cannot list its containers.
    pub(super) async fn rotate_logs(&self) -> Result<()> {
        let all = self.list_containers(ContainerFilter::default()).await?;
        for each in all.into_iter().filter(|each| each.state == ContainerState::Running) {
            if let Err(error) = self.rotate(&each.id, each.notes.log).await {
                tracing::warn!(%error, container = %each.id, "a log was not rotated");
            }
        }
        Ok(())
    }

    async fn rotate(&self, id: &ContainerId, log: LogFile) -> Result<()> {
        let LogFile { path, max_bytes, max_files } = log;
        let size = if_present(path.metadata()).step("measure the log")?.map(|about| about.len());
        let is_full = size >= Some(max_bytes);
        // After a rotation that was cut short, the engine is still writing to the older file.
        let may_be_stale = size.unwrap_or(0) == 0 && path.with_added_extension("1").exists();
        if !is_full && !may_be_stale {
            return Ok(());
        }
        // A follower must not move on to the new file while the old one can still grow.
        let renew = move || {
            let locked = is_full.then(|| files::set_aside(&path, max_files)).transpose()?;
            files::append(&path).map(|_| locked)
        };
        let _locked = blocking(renew).await.step("set the log aside")?;
        let request = ReopenContainerLogRequest { container_id: id.0.clone() };
        self.client.call_within(REOPENING, request).await.to("reopen the log")
    }
}
