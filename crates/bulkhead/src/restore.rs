//! `bulkhead restore`: a backup becomes the cluster that the next `up` serves.
//!
//! Whatever can be refused is tried before anything is changed. From the first change to the last
//! the data folder is marked, so that `up` refuses it, and all that is replaced is kept [`aside`].

mod aside;
mod report;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use apiserver::backup::{Backup, Restore, Snapshot};
use authority::Keepers;
use bytes::Bytes;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use store::{Embedded, Etcd, Revision, Store};

use self::aside::Aside;
use self::report::Report;
use crate::client::{Format, Outcome};
use crate::terminal;
use crate::up::{DataFolder, Location};

pub(crate) const AFTER_HELP: &str = "\
Stop every server first. Give the flags that the next `bulkhead up` will have.

Examples:
  bulkhead restore monday.backup
  bulkhead restore monday.backup --config /etc/bulkhead/server.yaml
  bulkhead restore monday.backup --sealing-key /media/safe/sealing.keys
  bulkhead restore monday.backup --etcd-endpoints http://127.0.0.1:2379";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    location: Location,
    /// A later backup of the same cluster, whose revocations are to hold too; may be repeated
    #[arg(long, value_name = "FILE")]
    revocations_from: Vec<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    etcd: crate::etcd::Location,
}

/// An etcd to restore into, and what it holds now.
struct Shared {
    store: Etcd,
    replaced: Snapshot,
    /// The same as a backup, unless there is nothing to keep.
    preserved: Option<Bytes>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    // A core dump would put the keys on the disk.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = thread.block_on(restore(arguments))?;
    arguments.output.print(&report.document(), report.lines());
    Ok(Outcome::Yes)
}

async fn restore(arguments: &Arguments) -> Result<Report> {
    let Arguments { file, location, .. } = arguments;
    let backup = read(file)?;
    location.check_sealing_keys().await?;
    let keepers = Keepers::new(location.sealing_key.clone(), &location.data_dir()?.join("keys"));
    let mut restore = backup.unlock(&keepers).await?;
    let mut report = Report::new(restore.taken);
    for file in &arguments.revocations_from {
        let later = read(file)?;
        let merged = restore.merge(&later.snapshot);
        let merged = merged.ok_or_else(|| anyhow!("{} is of another cluster", file.display()))?;
        // Whoever could alter it unnoticed could take a revocation out.
        let later = later.unlock(&keepers).await;
        let later = later.map_err(|error| anyhow!("{}: {error}", file.display()))?;
        report.merged(file.display(), &merged, Some(later.taken));
    }

    let folder = DataFolder::lock(&location.data_dir()?)?;
    for store in aside::stores(&folder) {
        match snapshot_of(&store).await {
            Ok(found) => {
                let merged = restore.merge(&found);
                merged.inspect(|merged| report.merged(store.display(), merged, None));
            }
            Err(error) if matches!(error.downcast_ref(), Some(store::OpenError::InUse { .. })) => {
                return Err(error);
            }
            Err(error) => terminal::warning(format_args!("no revocations can be read: {error}")),
        }
    }

    let mut shared = None;
    if let Some(store) = arguments.etcd.open().await? {
        let replaced = Snapshot::of(&store).await?;
        ensure!(
            !replaced.has_running_server(),
            "a server is running on this etcd; stop them all, and wait 30 s if one has crashed \
             (nothing was changed)"
        );
        restore.merge(&replaced).inspect(|merged| report.merged("etcd", merged, None));
        let preserved = restore.preserve(&replaced, &keepers).await?;
        shared = Some(Shared { store, replaced, preserved });
    }

    let aside = Aside::begin(&folder)?;
    let revision = replace(&folder, shared, &aside, &restore, location).await;
    let revision =
        revision.map_err(|error| anyhow!("{error}; the restore is unfinished, so run it again"))?;
    let needs_flag = !restore.opens_with(&Keepers::new(Vec::new(), &folder.keys())).await;
    Ok(report.finish(&restore.snapshot, revision, aside.finish()?, needs_flag))
}

async fn replace(
    folder: &DataFolder,
    shared: Option<Shared>,
    aside: &Aside<'_>,
    restore: &Restore,
    location: &Location,
) -> Result<Revision> {
    aside.take_cluster()?;
    // Without the flag, the folder's own sealing key has just opened the backup, and may be newer.
    let parcel = restore.parcel.clone();
    let parcel =
        if location.sealing_key.is_empty() { parcel.without_sealing_key() } else { parcel };
    parcel.unpack(&folder.keys(), &aside.path().join("keys"))?;
    if let Some(Shared { store, replaced, preserved }) = shared {
        preserved.iter().try_for_each(|backup| aside.keep("etcd.backup", backup))?;
        return Ok(restore.write(&store, &replaced).await?);
    }
    let store = Embedded::open(folder.store(), store::Options::default())?;
    let revision = restore.write(&store, &Snapshot::of(&store).await?).await?;
    store.close().await?;
    Ok(revision)
}

fn read(file: &Path) -> Result<Backup> {
    let backup = File::open(file).map_err(Into::into).and_then(Backup::read);
    backup.map_err(|error| anyhow!("{} {error} (nothing was changed)", file.display()))
}

async fn snapshot_of(folder: &Path) -> Result<Snapshot> {
    let store = Embedded::open(folder, store::Options::default())?;
    let snapshot = Snapshot::of(&store).await?;
    store.close().await?;
    Ok(snapshot)
}
