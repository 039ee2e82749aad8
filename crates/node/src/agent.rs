//! What all parts of a running agent share.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use runtime::{Container, Runtime, Sandbox};
use tokio_util::task::TaskTracker;

use crate::Settings;
use crate::api::Client;
use crate::events::Recorder;
use crate::folder::{DataFolder, PodFolder};
use crate::ledger::Ledger;
use crate::logs::Logs;
use crate::machine::Machine;
use crate::network::Network;
use crate::sources::Watches;
use crate::sources::budget::Budget;

pub(crate) struct Agent {
    pub(crate) settings: Settings,
    pub(crate) client: Client,
    pub(crate) machine: Arc<Machine>,
    pub(crate) folder: DataFolder,
    pub(crate) logs: Logs,
    /// What it [claims](Logs::claim) its pods' logs with.
    pub(crate) log_mark: String,
    pub(crate) runtime: Box<dyn Runtime>,
    pub(crate) network: Network,
    pub(crate) sources: Watches,
    pub(crate) secret_memory: Budget,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) events: Recorder,
    /// The actions of all workers, which end a moment after the worker that began them.
    pub(crate) actions: TaskTracker,
}

impl Agent {
    /// What the runtime has of one pod.
    pub(crate) async fn holdings(
        &self,
        uid: &str,
    ) -> runtime::Result<(Vec<Sandbox>, Vec<Container>)> {
        let sandboxes = self.sandboxes(uid).await?;
        let mut containers = self.runtime.containers().await?;
        containers
            .retain(|container| sandboxes.iter().any(|sandbox| sandbox.id == container.sandbox));
        Ok((sandboxes, containers))
    }

    /// Disconnects and removes a pod's sandboxes, killing whatever still runs in them.
    pub(crate) async fn remove_sandboxes(&self, uid: &str) -> runtime::Result<()> {
        let sandboxes = self.sandboxes(uid).await?;
        let failed = |cause| runtime::Error::System { action: "disconnect the pod".into(), cause };
        self.network.disconnect(uid, &sandboxes).await.map_err(failed)?;
        for sandbox in sandboxes {
            self.runtime.remove_sandbox(&sandbox.id).await?;
        }
        Ok(())
    }

    /// Removes a pod's logs and then its folder, by which a later agent would find them.
    pub(crate) async fn remove_files(&self, uid: &str, folder: &PodFolder) -> io::Result<()> {
        let (logs, uid) = (self.logs.clone(), uid.to_owned());
        let remove = move |folder: &PodFolder| {
            folder.unmount()?;
            logs.remove(&uid)?;
            folder.remove()
        };
        folder.work(remove).await
    }

    async fn sandboxes(&self, uid: &str) -> runtime::Result<Vec<Sandbox>> {
        let mut sandboxes = self.runtime.sandboxes().await?;
        sandboxes.retain(|sandbox| sandbox.spec.pod.uid == uid);
        Ok(sandboxes)
    }
}
