//! The folder in which a restore keeps what it replaces.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use store::Embedded;

use crate::up::DataFolder;

const PREFIX: &str = "replaced-";

/// A restore that has begun. Until it is finished, `up` refuses the data folder.
pub(super) struct Aside<'a> {
    folder: &'a DataFolder,
    path: PathBuf,
}

/// The embedded stores that may know of later revocations. A restore that was cut short may have
/// moved the one that does.
pub(super) fn stores(folder: &DataFolder) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path()).into_iter().flatten().flatten();
    let earlier = entries.filter(|entry| {
        folder.restoring().exists() && entry.file_name().to_string_lossy().starts_with(PREFIX)
    });
    let stores = earlier.map(|entry| entry.path().join("store")).chain([folder.store()]);
    stores.filter(|store| Embedded::exists(store)).collect()
}

impl<'a> Aside<'a> {
    pub(super) fn begin(folder: &'a DataFolder) -> Result<Self> {
        let name = format!("{PREFIX}{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        let path = folder.path().join(name);
        DirBuilder::new().mode(0o700).create(&path).map_err(unwritable(&path))?;
        authority::write_private(folder.restoring(), b"").map_err(unwritable(folder.path()))?;
        Ok(Self { folder, path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn keep(&self, name: &str, contents: &[u8]) -> Result<()> {
        authority::write_private(self.path.join(name), contents).map_err(unwritable(&self.path))
    }

    /// Moves the embedded store here. The kubeconfigs may be another cluster's only ones, and are
    /// copied, since they also show that the folder has held a cluster.
    pub(super) fn take_cluster(&self) -> Result<()> {
        let take = || {
            for kubeconfig in [self.folder.admin_kubeconfig(), self.folder.node_kubeconfig()] {
                if let (true, Some(name)) = (kubeconfig.exists(), kubeconfig.file_name()) {
                    authority::write_private(self.path.join(name), &fs::read(&kubeconfig)?)?;
                }
            }
            if self.folder.store().exists() {
                move_store(&self.folder.store(), &self.path.join("store"))?;
            }
            sync(&self.path)
        };
        take().map_err(unwritable(&self.path))
    }

    /// Lets `up` have the data folder again. Returns this folder, unless nothing was replaced.
    pub(super) fn finish(self) -> Result<Option<PathBuf>> {
        let is_empty = fs::remove_dir(&self.path).is_ok();
        let data = self.folder.path();
        let finished = sync(data).and_then(|()| fs::remove_file(self.folder.restoring()));
        finished.and_then(|()| sync(data)).map_err(unwritable(data))?;
        Ok((!is_empty).then_some(self.path))
    }
}

/// A store on a disk of its own is a link or a mount point, which must stay where it is.
fn move_store(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_symlink() && fs::rename(from, to).is_ok() {
        return Ok(());
    }
    DirBuilder::new().mode(0o700).create(to)?;
    let entries = fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    let files = Vec::from_iter(entries.iter().filter(|entry| entry.path().is_file()));
    for file in &files {
        let copy = to.join(file.file_name());
        fs::copy(file.path(), &copy)?;
        sync(&copy)?;
    }
    [to, to.parent().unwrap_or(to)].into_iter().try_for_each(sync)?;
    files.iter().try_for_each(|file| fs::remove_file(file.path()))
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot write to {}: {error}", path.display())
}
