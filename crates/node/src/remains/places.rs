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

    /// Adds those of this run. A full disk is no reason not to run pods, so it only warns.
    pub(crate) fn note(root: &Path, settings: &Settings) {
        let known = Self::of(root);
        let mut now = Self { folder: root.to_owned(), identity: identity(root), ..known.clone() };
        now.log_roots.extend(settings.log_root.canonicalize());
        now.cni_folders.extend(settings.network.write_cni_config.clone());
        if now != known
            && let Err(error) = record::save(&root.join(RECORD), &now)
        {
            warn!("cannot note where the logs are, so `bulkhead reset` may miss them: {error}");
        }
    }

    /// The path at which `root` was in use, unless that now leads to another agent's folder.
    pub(super) fn own_path(&self, root: &Path) -> Option<&Path> {
        let is_taken = identity(&self.folder) != identity(root) && self.folder.join(LOCK).exists();
        (!is_taken).then_some(&self.folder)
    }

    /// The folder from which `root` was copied, if it was, and that is still an agent's.
    pub(super) fn original_of(&self, root: &Path) -> Option<&Path> {
        (self.own_path(root).is_none() && self.identity != identity(root)).then_some(&self.folder)
    }
}

fn identity(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|found| (found.dev(), found.ino()))
}
