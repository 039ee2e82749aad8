//! Keeps a data folder's path leading to the folder that was listed.
//!
//! The folder's records name programs, cgroups and logs, so whoever can put another folder at its
//! path chooses what root runs and removes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use rustix::fs::Mode;

use crate::strangers;

/// The folder itself, and the parts of it that are locked.
const PARTS: [&str; 3] = ["", "node", "store"];

pub(super) struct Place {
    root: PathBuf,
    /// The device and inode of each of [`PARTS`].
    seen: [Option<(u64, u64)>; 3],
}

impl Place {
    pub(super) fn of(root: &Path) -> Self {
        let identity = |part| {
            let path = PathBuf::from_iter(root.join(part).components());
            path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
        };
        Self { root: root.to_owned(), seen: PARTS.map(identity) }
    }

    pub(super) fn refuse_replacement(&self) -> Result<()> {
        ensure!(
            Self::of(&self.root).seen == self.seen,
            "{} or a part of it has been moved or replaced since it was listed, so its files are \
             kept; run this again",
            self.root.display()
        );
        Ok(())
    }

    /// Refuses a folder that a stranger could replace, or whose parts they could.
    pub(super) fn refuse_exposure(&self) -> Result<()> {
        for folder in self.root.ancestors() {
            let (name, root) = (folder.display(), self.root.display());
            let found = folder.symlink_metadata();
            let found = found.map_err(|error| anyhow!("cannot read {name}: {error}"))?;
            ensure!(
                !strangers::is_user(found.uid()),
                "{name} belongs to another user (uid {}), who could replace {root}; run this as \
                 that user or through their sudo, or move the data folder",
                found.uid()
            );
            let mode = Mode::from_raw_mode(found.mode());
            // Where each user has a group of their own, it is usual for that to write.
            let is_open = mode.contains(Mode::WOTH)
                || mode.contains(Mode::WGRP) && strangers::is_group(found.gid());
            ensure!(
                !is_open || mode.contains(Mode::SVTX),
                "other users can write to {name}, and so could replace {root} or its parts; take \
                 that right away with `chmod go-w`, or move the data folder"
            );
        }
        Ok(())
    }
}
