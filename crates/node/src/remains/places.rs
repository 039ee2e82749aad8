//! Where the agents of a folder have put things outside it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::Settings;
use crate::folder::{LOCK, record};

const RECORD: &str = "places.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Places {
    /// Where the folder was when an agent last ran. The bridge is marked with this.
    folder: PathBuf,
    /// The folder's device and inode then, which a move keeps and a copy does not.
    identity: Option<(u64, u64)>,
    pub(super) log_roots: BTreeSet<PathBuf>,
    /// Where a CRI runtime was told of the bridge.
    pub(super) cni_folders: BTreeSet<PathBuf>,
}

impl Places {
    pub(super) fn of(root: &Path) -> Self {
        record::load(&root.join(RECORD))
            .unwrap_or_else(|| Self { folder: root.to_owned(), ..Self::default() })
    }

    /// Tells the logs of this folder's pods from those that a copy has taken over.
    pub(crate) fn mark(&self) -> String {
        self.identity.map(|(device, inode)| format!("{device:x}-{inode:x}")).unwrap_or_default()
    }

    /// Adds those of this run. A full disk is no reason not to run pods, so it only warns.
    pub(crate) fn note(root: &Path, settings: &Settings) -> Self {
        let known = Self::of(root);
        let mut now = Self { folder: root.to_owned(), identity: identity(root), ..known.clone() };
        now.log_roots.extend(settings.log_root.canonicalize());
        now.cni_folders.extend(settings.network.write_cni_config.clone());
        if now != known
            && let Err(error) = record::save(&root.join(RECORD), &now)
        {
            warn!("cannot note where the logs are, so `bulkhead reset` may miss them: {error}");
        }
        now
    }

    /// The path at which `root` was in use, unless it is a copy or another agent's folder is there.
    pub(super) fn own_path(&self, root: &Path) -> Option<&Path> {
        let is_taken = identity(&self.folder) != identity(root) && self.folder.join(LOCK).exists();
        (!is_taken && !self.is_copy(root)).then_some(&self.folder)
    }

    /// The path at which `root` was in use, if it has been moved from there.
    pub(super) fn former_path(&self, root: &Path) -> Option<&Path> {
        (self.folder != root && !self.is_copy(root)).then_some(&self.folder)
    }

    /// Where the folder from which `root` was copied was in use. It may be anywhere by now.
    pub(super) fn original_of(&self, root: &Path) -> Option<&Path> {
        self.is_copy(root).then_some(&self.folder)
    }

    fn is_copy(&self, root: &Path) -> bool {
        let (Some(then), Some(now)) = (self.identity, identity(root)) else { return false };
        // A reboot can give a device another number.
        then.1 != now.1 || then.0 != now.0 && self.folder != root
    }
}

fn identity(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|found| (found.dev(), found.ino()))
}
