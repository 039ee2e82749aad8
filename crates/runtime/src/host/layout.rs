//! Where things are in the data folder.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::tree::remove_tree;
use crate::{ContainerId, Error, Result, SandboxId, Step};

/// The data folder, by its canonical path.
#[derive(Clone)]
pub(crate) struct Layout(PathBuf);

impl Layout {
    /// Makes the folder if need be, and claims it for as long as the [`Claim`] lives.
    pub(crate) fn open(folder: &Path) -> Result<(Self, Claim)> {
        let prepare = || format!("prepare the folder {}", folder.display());
        let unfit = |reason| Error::Unavailable(format!("{} {reason}", folder.display()));
        fs::create_dir_all(folder).step(prepare())?;
        let layout = Self(folder.canonicalize().step(prepare())?);
        if layout.0.to_str().is_none() {
            return Err(unfit("is not a UTF-8 path: choose another data folder"));
        }
        if rustix::fs::statfs(folder).step(prepare())?.f_type == libc::OVERLAYFS_SUPER_MAGIC {
            return Err(unfit(
                "is on overlayfs, which cannot hold containers: choose a data folder on a volume",
            ));
        }
        // Layers hold setuid programs, which no other user may reach.
        chown(folder, Some(0), None).step(prepare())?;
        fs::set_permissions(folder, Permissions::from_mode(0o700)).step(prepare())?;
        let lock = File::open(folder).step(prepare())?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(unfit("is in use by another node: stop that one")),
            locked => locked.step(prepare()),
        }?;
        let claim = Claim(lock);
        layout.make_folders().step(prepare())?;
        Ok((layout, claim))
    }

    /// Whether the built-in engine has pods in a folder, which is left as it is.
    pub(crate) fn has_sandboxes(folder: &Path) -> bool {
        children(&Self(folder.to_owned()).sandboxes()).is_ok_and(|found| !found.is_empty())
    }

    fn make_folders(&self) -> io::Result<()> {
        remove_tree(&self.incoming())?;
        let images = [self.references(), self.images(), self.layers(), self.receipts()];
        let others = [self.incoming(), self.programs(), self.sandboxes(), self.containers()];
        images.iter().chain(&others).try_for_each(fs::create_dir_all)
    }

    /// A name that no other data folder on this machine has.
    pub(crate) fn unique_name(&self) -> io::Result<String> {
        let folder = fs::metadata(&self.0)?;
        Ok(format!("bulkhead-{:x}-{:x}", folder.dev(), folder.ino()))
    }

    /// Downloads and drafts; emptied at each start.
    pub(crate) fn incoming(&self) -> PathBuf {
        self.0.join("incoming")
    }

    pub(crate) fn references(&self) -> PathBuf {
        self.0.join("references")
    }

    pub(crate) fn images(&self) -> PathBuf {
        self.0.join("images")
    }

    pub(crate) fn layers(&self) -> PathBuf {
        self.0.join("layers")
    }

    pub(crate) fn receipts(&self) -> PathBuf {
        self.0.join("receipts")
    }

    pub(crate) fn programs(&self) -> PathBuf {
        self.0.join("programs")
    }

    pub(crate) fn sandboxes(&self) -> PathBuf {
        self.0.join("sandboxes")
    }

    pub(crate) fn containers(&self) -> PathBuf {
        self.0.join("containers")
    }

    /// `None` for an id that this engine cannot have given.
    pub(crate) fn sandbox(&self, id: &SandboxId) -> Option<PathBuf> {
        is_id(&id.0).then(|| self.sandboxes().join(&id.0))
    }

    /// `None` for an id that this engine cannot have given.
    pub(crate) fn container(&self, id: &ContainerId) -> Option<PathBuf> {
        is_id(&id.0).then(|| self.containers().join(&id.0))
    }
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Everything in a folder.
pub(crate) fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Keeps other engines out of the data folder.
pub(crate) struct Claim(File);

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing would not do while a child that is about to execute shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// The files in a container's folder.
pub(crate) mod container_file {
    /// Where its cgroup is. The engine writes this first.
    pub(crate) const CGROUP: &str = "cgroup.json";
    /// The container. The shim writes this just before the command runs.
    pub(crate) const RECORD: &str = "container.json";
    /// How it ended. The shim writes this last.
    pub(crate) const EXIT: &str = "exit.json";
    /// The pipe that the shim takes orders from.
    pub(crate) const CONTROL: &str = "control";
    /// The socket on which the shim takes further commands.
    pub(crate) const EXEC: &str = "exec";
    /// The socket on which the shim takes those who attach.
    pub(crate) const ATTACH: &str = "attach";
    /// Its writable layer.
    pub(crate) const UPPER: &str = "upper";
}

/// The mount points in a sandbox's folder.
pub(crate) mod sandbox_file {
    pub(crate) const NETWORK: &str = "net";
    pub(crate) const IPC: &str = "ipc";
    pub(crate) const UTS: &str = "uts";
    pub(crate) const PID: &str = "pid";
    pub(crate) const USER: &str = "user";
    pub(crate) const SHARED_MEMORY: &str = "shm";
    pub(crate) const ALL: [&str; 6] = [UTS, NETWORK, IPC, PID, USER, SHARED_MEMORY];
}
