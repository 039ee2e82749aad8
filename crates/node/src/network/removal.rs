//! The network that an agent has left, taken over only to be removed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use super::attachments::Attachments;
use super::kernel::{Kernel, bridge};
use super::{Network, Wiring, cni};
use crate::folder::try_all;

impl Network {
    /// Whether the agent of this data folder made the machine's bridge. `None` if there is none.
    pub(crate) async fn is_held_by(owner: Option<&Path>) -> io::Result<Option<bool>> {
        let Some(owner) = owner.map(Path::to_owned) else { return Ok(Some(false)) };
        Kernel::default().ask(async move |netlink| bridge::is_marked(netlink, &owner).await).await
    }

    /// Claims nothing. `owner` is the path at which `data` was in use, if no other has it now.
    pub(crate) async fn left_in(data: &Path, owner: Option<&Path>) -> io::Result<Self> {
        let folder = data.join("network");
        Ok(Self {
            wiring: Wiring::Bridge,
            // With no bridge, a table or a route that is still there is no other node's.
            is_ours: Self::is_held_by(owner).await?.unwrap_or(true),
            kernel: Kernel::default(),
            cluster: RwLock::default(),
            attachments: Mutex::new(Attachments::load(&folder)),
            changed: Notify::new(),
            subnet: watch::Sender::new(None),
            folder,
        })
    }

    /// As [`tear_down`](Self::tear_down), and withdraws the bridge from each of these folders.
    pub(crate) async fn remove(&self, cni_folders: &BTreeSet<PathBuf>) -> io::Result<()> {
        let offered = cni_folders.iter().filter(|_| self.is_ours);
        self.tear_down().await.and(try_all(offered.map(|folder| cni::withdraw_bridge(folder))))
    }
}
