//! The data folder.
//!
//! ```text
//! keys/              the authority
//! store/             every object, unless they are in etcd
//! audit/             the audit log
//! node/              the agent's own, which belongs to root
//! admin.kubeconfig   written anew at each start,
//! node.kubeconfig    as is this
//! restoring          there while a restore is unfinished
//! replaced-TIME/     what a restore replaced
//! ```

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use authority::Authority;
use rustix::fs::Access;
use store::{Embedded, Etcd, Range, Store};

use crate::strangers;

/// A data folder that no other `up` or `join` can use while this value lives.
pub(crate) struct DataFolder {
    /// Absolute, since the agent and the user's next shell may be elsewhere.
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Makes the folder if need be, and locks it without writing in it.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let unusable = |error: io::Error| {
            let path = path.display();
            let reason = match error.kind() {
                io::ErrorKind::AlreadyExists => "it is not a folder".to_owned(),
                _ => error.to_string(),
            };
            anyhow!("cannot write to the data folder {path}: {reason}; choose one with --data-dir")
        };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let path = path.canonicalize().map_err(unusable)?;
        rustix::fs::access(&path, Access::WRITE_OK).map_err(|error| unusable(error.into()))?;
        refuse_strangers(&path)?;
        // A synced write is worth nothing if the folder's own entry is lost. A parent that cannot
        // be read was not written by us either.
        if let Some(Ok(parent)) = path.parent().map(File::open) {
            parent.sync_all().map_err(unusable)?;
        }
        let lock = File::open(&path).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
            Err(TryLockError::WouldBlock) => bail!(
                "another `bulkhead up` or `join` is using {}; stop it, or choose another --data-dir",
                path.display()
            ),
        }
    }

    /// Opens the keys, and the store unless that is in `etcd`. Either is made only where there has
    /// never been a cluster.
    pub(super) async fn open(
        &self,
        etcd: Option<Etcd>,
        options: store::Options,
        keeps_sealing_key: bool,
    ) -> Result<(Authority, Arc<dyn Store>)> {
        ensure!(
            !self.restoring().exists(),
            "a restore into {} was cut short; run `bulkhead restore` again",
            self.path.display()
        );
        let (keys, store) = (self.keys(), self.store());
        let (has_keys, has_store) = (Authority::exists(&keys), Embedded::exists(&store));
        if let Some(etcd) = etcd {
            ensure!(
                !has_store,
                "{} holds a store of its own; leave out --etcd-endpoints, or choose another \
                 --data-dir (nothing was changed)",
                self.path.display()
            );
            return Ok((self.keys_for(&etcd, &keys, keeps_sealing_key).await?, Arc::new(etcd)));
        }
        ensure!(
            has_keys || !has_store,
            "the store in {} has lost its keys; restore {} from a backup, or choose another \
             --data-dir for a new cluster (nothing was changed)",
            self.path.display(),
            keys.display()
        );
        let authority = if has_keys {
            Authority::open(keys)?
        } else {
            self.first_keys(&keys, keeps_sealing_key)?
        };
        // Keys alone are what a first start leaves if it is cut short. Kubeconfigs come later.
        ensure!(
            has_store || !self.admin_kubeconfig().exists(),
            "the cluster in {} has lost its store; give --etcd-endpoints if it is in etcd, restore \
             {} from a backup, or choose another --data-dir for a new cluster (nothing was changed)",
            self.path.display(),
            store.display()
        );
        Ok((authority, Arc::new(Embedded::open(store, options)?)))
    }

    /// The server checks that the keys are the right ones.
    async fn keys_for(
        &self,
        etcd: &Etcd,
        keys: &Path,
        keeps_sealing_key: bool,
    ) -> Result<Authority> {
        let has_cluster = !etcd.range(Range::prefix("").limit(1)).await?.entries.is_empty();
        ensure!(
            has_cluster || !self.admin_kubeconfig().exists(),
            "{} belongs to a cluster, but etcd holds none under this prefix; check --etcd-prefix, \
             restore a backup, or choose another --data-dir for a new one (nothing was changed)",
            self.path.display()
        );
        if Authority::exists(keys) {
            return Ok(Authority::open(keys)?);
        }
        ensure!(
            !has_cluster,
            "etcd holds a cluster under this prefix, and this server lacks its keys; copy them \
             from another server's data folder to {} (nothing was changed)",
            keys.display()
        );
        self.first_keys(keys, keeps_sealing_key)
    }

    /// A kubeconfig in a folder that has no keys is some other cluster's, and may be its only copy.
    fn first_keys(&self, keys: &Path, with_sealing_key: bool) -> Result<Authority> {
        let kubeconfigs = [self.admin_kubeconfig(), self.node_kubeconfig()];
        if let Some(foreign) = kubeconfigs.iter().find(|path| path.exists()) {
            bail!(
                "a new cluster would overwrite {}; move it away, or choose another --data-dir",
                foreign.display()
            );
        }
        Ok(match with_sealing_key {
            true => Authority::create(keys)?,
            false => Authority::create_without_sealing_key(keys)?,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn keys(&self) -> PathBuf {
        self.path.join("keys")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub(crate) fn restoring(&self) -> PathBuf {
        self.path.join("restoring")
    }

    pub(crate) fn admin_kubeconfig(&self) -> PathBuf {
        self.path.join("admin.kubeconfig")
    }

    pub(crate) fn node_kubeconfig(&self) -> PathBuf {
        self.path.join("node.kubeconfig")
    }

    pub(super) fn audit(&self) -> PathBuf {
        self.path.join("audit")
    }

    pub(crate) fn node(&self) -> PathBuf {
        self.path.join("node")
    }
}

/// Whoever owns the folder or a part of it can plant keys, and so run pods as root on this machine.
pub(crate) fn refuse_strangers(folder: &Path) -> Result<()> {
    let parts = ["keys", "store", "node", "audit"].map(|part| folder.join(part));
    for path in [folder.to_owned()].into_iter().chain(parts) {
        let owner = path.symlink_metadata().map_or(0, |found| found.uid());
        ensure!(
            !strangers::is_user(owner),
            "{} belongs to another user (uid {owner}); run as that user, or choose another --data-dir",
            path.display()
        );
    }
    Ok(())
}
