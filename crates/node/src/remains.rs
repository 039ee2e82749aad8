//! What an agent that has ended leaves on its machine, and how that is removed with no server.
//!
//! The data folder leads to all of it, by the runtime's and the network's records and by its
//! [`places`]. So the folder's files are for the caller to delete, once [`Remains::clear`] is done.

pub mod mounts;
pub(crate) mod places;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use objects::meta::Meta;
use runtime::shim;
use serde_json::Value;

use self::places::Places;
use crate::clean_up::{self, Failure};
use crate::folder::{LOCK, entries, format, record, try_all};
use crate::logs::Logs;
use crate::network::Network;

/// The folders through which pods are found, and so stopped.
pub const RECORDS: [&str; 3] = ["runtime", "network", "pods"];

/// The folders in which the agent, its runtime and its pods mount things.
const MOUNTED_IN: [&str; 2] = ["runtime", "pods"];

/// An agent's folder, which no agent can use while this value lives.
pub struct Remains {
    root: PathBuf,
    places: Places,
    _lock: File,
}

/// What there is to remove.
pub struct Inventory {
    /// How many pods have files, and so perhaps containers.
    pub pods: usize,
    /// Each local volume's folder, and the `NAMESPACE/NAME` of its last claim if that is known.
    pub volumes: Vec<(PathBuf, Option<String>)>,
    /// The folders that hold the pods' logs, among others'.
    pub log_roots: Vec<PathBuf>,
    /// Whether the machine has a pod network, and that is this node's.
    pub has_network: bool,
    /// Where the folder was of which this is a copy. All that is outside both is the original's.
    pub original: Option<PathBuf>,
}

impl Remains {
    /// Whether an agent has used `folder`.
    pub fn are_in(folder: &Path) -> bool {
        folder.join(LOCK).symlink_metadata().is_ok_and(|found| found.is_file())
    }

    /// Locks an agent's folder, given by its canonical path. `None` if an agent is running there.
    pub fn lock(root: &Path) -> io::Result<Option<Self>> {
        format::is_marked(root)?;
        let lock = File::open(root.join(LOCK))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { root: root.into(), places: Places::of(root), _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Whether [`clear`](Self::clear) undoes a mount at this path.
    pub fn owns_mount(&self, point: &Path) -> bool {
        let within =
            |name: &&str| point.parent().is_some_and(|it| it.starts_with(self.root.join(name)));
        MOUNTED_IN.iter().any(within)
    }

    /// The path that the folder was moved from, if its pods can be found only from there.
    pub fn stranded_at(&self) -> io::Result<Option<&Path>> {
        let Some(former) = self.places.former_path(&self.root) else { return Ok(None) };
        let is_tied = runtime::is_tied_to_its_path(&self.root.join("runtime"));
        Ok(is_tied.map_err(io::Error::other)?.then_some(former))
    }

    /// Changes nothing.
    pub async fn survey(&self) -> io::Result<Inventory> {
        let original = self.places.original_of(&self.root).map(Path::to_owned);
        let store = self.root.join("volumes");
        let mut folders = if store.is_symlink() { Vec::new() } else { entries(&store)? };
        folders.retain(|folder| folder.symlink_metadata().is_ok_and(|found| found.is_dir()));
        folders.sort();
        let with_claim = |folder: PathBuf| {
            let claim = record::load::<Value>(&folder.join("claim.json"));
            (folder, claim.map(|it| format!("{}/{}", it.text("/namespace"), it.text("/name"))))
        };
        let is_own = original.is_none();
        Ok(Inventory {
            pods: self.pods()?.len(),
            volumes: folders.into_iter().map(with_claim).collect(),
            log_roots: self.places.log_roots.iter().filter(|_| is_own).cloned().collect(),
            has_network: Network::is_held_by(self.places.own_path(&self.root)).await? == Some(true),
            original,
        })
    }

    /// Removes the containers with their shims and cgroups, the network, the mounts and the logs.
    /// What fails can be tried again, since the records stay.
    pub async fn clear(&self, shim: shim::Command) -> Result<(), Failure> {
        // A copy's records name the original's cgroups, addresses and logs.
        if self.places.original_of(&self.root).is_none() {
            self.stop_pods(shim).await?;
            self.remove_logs()?;
        }
        Ok(MOUNTED_IN.iter().try_for_each(|name| mounts::detach_below(&self.root.join(name)))?)
    }

    async fn stop_pods(&self, shim: shim::Command) -> Result<(), Failure> {
        let network = Network::left_in(&self.root, self.places.own_path(&self.root)).await?;
        let runtime = runtime::reopen(&self.root.join("runtime"), shim).await?;
        let mut sandboxes = Vec::new();
        if let Some(runtime) = &runtime {
            clean_up::stop(&**runtime, &runtime.containers().await.unwrap_or_default()).await;
            sandboxes = runtime.sandboxes().await.unwrap_or_default();
        }
        let mut steps = Vec::new();
        for uid in network.pods() {
            steps.push(network.disconnect(&uid, &sandboxes).await);
        }
        // The runtime's plugins still need the bridge and their configuration.
        if let Some(runtime) = &runtime {
            runtime.tear_down().await?;
        }
        steps.push(network.remove(&self.places.cni_folders).await);
        Ok(try_all(steps.into_iter())?)
    }

    fn remove_logs(&self) -> Result<(), Failure> {
        let (pods, mark) = (self.pods()?, self.places.mark());
        for logs in self.places.log_roots.iter().filter_map(|root| Logs::find(root)) {
            let mut own = pods.iter().filter(|uid| !logs.is_anothers(uid, &mark));
            own.try_for_each(|uid| logs.remove(uid))?;
        }
        Ok(())
    }

    fn pods(&self) -> io::Result<Vec<String>> {
        let folders = entries(&self.root.join("pods"))?;
        Ok(folders.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }
}
