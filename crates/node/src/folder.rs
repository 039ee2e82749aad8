//! The agent's data folder.
//!
//! ```text
//! lock                          held by the one agent that uses the folder
//! places.json                   where its agents have put things outside it
//! format                        the version of all that follows
//! runtime/                      images and containers
//! network/cluster.json          Services, endpoints and peers, for a start with no server
//! network/pods/UID.json         a pod's address and host ports, and how it was connected
//! pods/UID/history.json         the runs of the pod's containers
//! pods/UID/checkpoint.json      the pod and its ConfigMaps, for a reboot with no server
//! pods/UID/etc/                 its hosts, hostname and resolv.conf
//! pods/UID/messages/NAME        a container's termination message
//! pods/UID/volumes/NAME         a folder, a file system in memory, or the way to a claim's data
//! pods/UID/subpaths/NAME.INDEX  a bind mount of part of a volume
//! volumes/id.json               what tells this store of volumes from any other
//! volumes/NAME/data/            a claim's data
//! volumes/NAME/claim.json       the claim that had it last
//! ```

pub(crate) mod format;
pub(crate) mod record;

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use objects::names;
use runtime::remove_tree;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::Error;
use crate::volumes::mount;
use crate::volumes::store::Store;

pub(crate) const LOCK: &str = "lock";

/// How long a predecessor may take to exit. It may be stopping its pods.
const PREDECESSOR: Duration = Duration::from_secs(5);

/// The data folder, locked for as long as this value lives.
#[derive(Debug)]
pub struct DataFolder {
    root: PathBuf,
    volumes: Store,
    _lock: File,
}

impl DataFolder {
    /// Makes the folder if need be, and locks it.
    pub async fn open(path: &Path) -> Result<Self, Error> {
        let unusable = |cause| Error::Folder { path: path.to_owned(), cause };
        fs::create_dir_all(path).map_err(unusable)?;
        let root = path.canonicalize().map_err(unusable)?;
        let lock = File::options().append(true).create(true).open(root.join(LOCK));
        let lock = lock.map_err(unusable)?;
        // Whoever can open the file can hold the lock.
        lock.set_permissions(Permissions::from_mode(0o600)).map_err(unusable)?;
        let give_up = Instant::now() + PREDECESSOR;
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(unusable(cause)),
                _ if Instant::now() >= give_up => return Err(Error::InUse { path: root }),
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        format::claim(&root).map_err(unusable)?;
        make_private(&root.join("pods")).map_err(unusable)?;
        let volumes = Store::open(root.join("volumes")).map_err(unusable)?;
        Ok(Self { root, volumes, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.root
    }

    pub(crate) fn volumes(&self) -> &Store {
        &self.volumes
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        self.root.join("runtime")
    }

    /// The folder of a pod, which need not exist yet.
    pub fn pod(&self, uid: &str) -> io::Result<PodFolder> {
        Ok(PodFolder { root: child(&self.root.join("pods"), uid)?, turn: Arc::default() })
    }

    /// The uids of the pods that have a folder.
    pub(crate) fn pods(&self) -> io::Result<Vec<String>> {
        let folders = entries(&self.root.join("pods"))?;
        Ok(folders.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }
}

/// All that one pod has on the node, apart from its containers.
#[derive(Clone, Debug)]
pub struct PodFolder {
    root: PathBuf,
    turn: Arc<Mutex<()>>,
}

impl PodFolder {
    /// Does blocking work on the folder, after all that was begun before.
    ///
    /// Work outlives a caller that is cancelled; taking turns keeps it from racing the clean-up.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (folder, turn) = (self.clone(), self.turn.clone().lock_owned().await);
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&folder)
        })
        .await?
    }

    /// Waits for the work that has begun.
    pub(crate) async fn settled(&self) {
        drop(self.turn.lock().await);
    }

    pub(crate) fn history(&self) -> PathBuf {
        self.root.join("history.json")
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.root.join("checkpoint.json")
    }

    pub(crate) fn etc(&self) -> PathBuf {
        self.root.join("etc")
    }

    pub(crate) fn termination_message(&self, container: &str) -> io::Result<PathBuf> {
        child(&self.root.join("messages"), container)
    }

    pub(crate) fn volumes(&self) -> PathBuf {
        self.root.join("volumes")
    }

    /// Where a volume is kept.
    pub fn volume(&self, name: &str) -> io::Result<PathBuf> {
        child(&self.volumes(), name)
    }

    /// Where the subPath of a container's `index`th volume mount is bound.
    pub fn sub_path(&self, container: &str, index: usize) -> io::Result<PathBuf> {
        Ok(child(&self.root.join("subpaths"), container)?.with_extension(index.to_string()))
    }

    /// Undoes every mount, which wipes what was kept in memory. Leaves what a reboot would.
    ///
    /// One that fails does not keep the others, which may hold Secrets, from going.
    pub fn unmount(&self) -> io::Result<()> {
        let binds = entries(&self.root.join("subpaths"))?;
        let volumes = entries(&self.volumes())?;
        let unbound = binds.iter().map(|bound| mount::remove_bind(bound));
        let wiped = volumes.iter().map(|volume| mount::wipe(volume));
        try_all(unbound.chain(wiped))
    }

    /// Removes the volumes, and keeps the history.
    pub fn release(&self) -> io::Result<()> {
        self.unmount()?;
        remove_tree(&self.volumes())
    }

    /// Removes everything.
    pub fn remove(&self) -> io::Result<()> {
        self.unmount()?;
        remove_tree(&self.root)
    }
}

/// Joins a name that came from the server, which is not trusted to have checked it.
pub(crate) fn child(parent: &Path, name: &str) -> io::Result<PathBuf> {
    match names::dns_label(name) {
        Ok(()) => Ok(parent.join(name)),
        Err(rule) => Err(io::Error::other(format!("{name:?} cannot name a folder: {rule}"))),
    }
}

/// The modes inside volumes are the pod's choice, so it is this folder that keeps other users out.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    chown(path, Some(rustix::process::geteuid().as_raw()), None)?;
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// The paths in a folder. One that does not exist has none.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    absent_is_fine(
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    )
}

pub(crate) fn absent_is_fine<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

/// Takes every step, and returns the first failure.
pub(crate) fn try_all(steps: impl Iterator<Item = io::Result<()>>) -> io::Result<()> {
    steps.collect::<Vec<_>>().into_iter().collect()
}

/// Replaces a file that holds no secret, all at once.
pub(crate) fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    let draft = path.with_added_extension("new");
    fs::write(&draft, contents)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    fs::rename(draft, path)
}
