//! A sandbox's folder: a record, and the mounts that keep its namespaces alive with no process.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use rustix::fs::statfs;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use serde::{Deserialize, Serialize};

use crate::host::cgroup::Cgroup;
use crate::host::control::LiveShim;
use crate::host::ids::IdRange;
use crate::host::layout::sandbox_file::{self, NETWORK, PID, SHARED_MEMORY, UTS};
use crate::host::layout::{Layout, children};
use crate::host::{namespaces, record};
use crate::{Error, Result, Sandbox, SandboxId, SandboxNetwork, SandboxSpec, Step, remove_tree};

const RECORD: &str = "sandbox.json";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: SandboxId,
    pub(super) spec: SandboxSpec,
    pub(super) created_at: Timestamp,
    pub(super) cgroup: Cgroup,
    pub(super) ids: Option<IdRange>,
    #[serde(skip)]
    pub(super) folder: PathBuf,
}

impl Record {
    pub(super) fn find(layout: &Layout, id: &SandboxId) -> Result<Self> {
        let found = layout.sandbox(id).map_or(Ok(None), |folder| Self::read(&folder));
        found
            .step("read the sandbox")?
            .ok_or_else(|| Error::NotFound(format!("sandbox {:?}", id.0)))
    }

    pub(super) fn read(folder: &Path) -> io::Result<Option<Self>> {
        let found = record::read(&folder.join(RECORD))?;
        Ok(found.map(|record| Self { folder: folder.to_owned(), ..record }))
    }

    /// Oldest first.
    pub(super) fn all(layout: &Layout) -> Result<Vec<Self>> {
        let folders = children(&layout.sandboxes()).step("list sandboxes")?;
        let found = folders.iter().filter_map(|folder| Self::read(folder).transpose());
        let mut records = found.collect::<io::Result<Vec<_>>>().step("read a sandbox")?;
        records.sort_by_key(|record| record.created_at);
        Ok(records)
    }

    pub(super) fn is_ready(&self) -> bool {
        // Every sandbox has this namespace, and its mounts come and go together.
        statfs(self.folder.join(UTS)).is_ok_and(|about| about.f_type == libc::NSFS_MAGIC)
            && (!self.spec.share_processes || matches!(LiveShim::find(&self.folder), Ok(Some(_))))
    }

    pub(super) fn observed(self) -> Sandbox {
        let ready = self.is_ready();
        let network = match self.spec.host_network {
            true => SandboxNetwork::Host,
            false => SandboxNetwork::Namespace(self.folder.join(NETWORK)),
        };
        Sandbox { id: self.id, spec: self.spec, created_at: self.created_at, ready, network }
    }

    /// Makes all of the sandbox that needs no process.
    pub(super) fn furnish(&self) -> io::Result<()> {
        fs::create_dir(&self.folder)?;
        self.cgroup.create()?;
        self.cgroup.limit(self.spec.resources)?;
        self.cgroup.of_volumes().create()?;
        namespaces::create(&self.folder, &self.spec, self.ids)?;
        if !self.spec.host_ipc {
            let (path, root) = (self.folder.join(SHARED_MEMORY), IdRange::on_node(self.ids, 0));
            let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
            let options = CString::new(format!("mode=1777,size=64m,uid={root},gid={root}"))?;
            fs::create_dir(&path)?;
            mount("shm", path, "tmpfs", flags, options.as_c_str())?;
        }
        Ok(())
    }

    /// Makes the sandbox exist, with the process namespace of its `reaper` if it has one.
    pub(super) fn publish(&self, reaper: Option<i32>) -> io::Result<()> {
        if let Some(pid) = reaper {
            namespaces::keep(Path::new(&format!("/proc/{pid}")), PID, &self.folder)?;
        }
        // A reaper that is still alive also shows that its id had not been reused.
        if !self.is_ready() {
            return Err(io::Error::other("the process that holds its process namespace has ended"));
        }
        record::write(&self.folder.join(RECORD), self)
    }
}

pub(super) fn exists(folder: &Path) -> bool {
    folder.join(RECORD).exists()
}

pub(super) fn remove(folder: &Path, cgroup: &Cgroup) -> io::Result<()> {
    cgroup.remove()?;
    for name in sandbox_file::ALL {
        match unmount(folder.join(name), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) | Err(Errno::INVAL | Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    remove_tree(folder)
}
