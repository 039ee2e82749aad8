//! `bulkhead backup`: the running cluster, in one file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use apiserver::backup::Backup;
use policy::operations::BACKUP;
use serde_json::json;

use crate::client::{self, Client, Outcome};

pub(crate) const AFTER_HELP: &str = "\
Examples:
  bulkhead backup monday.backup
  bulkhead backup monday.backup --kubeconfig /var/lib/bulkhead/admin.kubeconfig";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to write the backup. An earlier backup there is replaced, and nothing else is
    file: PathBuf,
    #[command(flatten)]
    client: client::Options,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    check_replaceable(&arguments.file)?;
    arguments.client.run(async |client| back_up(client, &arguments.file).await)
}

async fn back_up(client: &Client, file: &Path) -> Result<Outcome> {
    let answer = client.heard(client.api.create(BACKUP, &json!({})).await)?;
    ensure!(answer.status.is_success(), "the cluster cannot be backed up: {answer}");
    let backup = Backup::read(&*answer.bytes).map_err(|error| {
        anyhow!("what the server sent {error}; try again (nothing was written)")
    })?;
    let name = file.display().to_string();
    // A link keeps leading to the backup, rather than being replaced by it.
    authority::write_private(file.canonicalize().unwrap_or(file.into()), &answer.bytes).map_err(
        |error| anyhow!("cannot write {name}: {error}; check its folder's permissions and space"),
    )?;

    let (entries, revision) = (backup.snapshot.size(), backup.snapshot.revision);
    let sealing_keys = backup.sealing_keys();
    let lines = [
        format!("Wrote {name}: {entries} entries, at revision {revision}."),
        format!(
            "To restore it you also need the sealing key, {}. Keep that safe, and apart from the backup.",
            sealing_keys.join(" and ")
        ),
    ];
    let document = json!({
        "file": name,
        "entries": entries,
        "revision": revision.to_string(),
        "sealingKeys": sealing_keys,
    });
    client.print(&document, lines);
    Ok(Outcome::Yes)
}

/// A slip of the hand must not put a backup in place of a key.
fn check_replaceable(file: &Path) -> Result<()> {
    let name = file.display();
    let is_replaceable = match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        Ok(found) if !found.is_file() => Ok(false),
        Ok(found) if found.len() == 0 => Ok(true),
        _ => File::open(file).and_then(Backup::is_start_of_one),
    };
    let is_replaceable = is_replaceable.map_err(|error| anyhow!("cannot use {name}: {error}"))?;
    ensure!(is_replaceable, "{name} exists and is not a backup; choose another file, or remove it");
    Ok(())
}
