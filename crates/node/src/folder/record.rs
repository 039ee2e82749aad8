//! What the agent writes down for its successors: JSON with a version, replaced all at once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::absent_is_fine;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    record: T,
}

/// Returns once the record would outlast a loss of power.
pub(crate) fn save(path: &Path, record: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(&Versioned { version: VERSION, record })?)
}

pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let draft = path.with_added_extension("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents)?;
    file.sync_data()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}

/// Returns once a loss of power would not bring the record back.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let sync = |()| File::open(path.parent().unwrap_or(path))?.sync_all();
    absent_is_fine(fs::remove_file(path).and_then(sync))
}

/// One that cannot be read counts as none, since the server and the runtime know most of it too.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let complain = |error| warn!("passing over {}: {error}", path.display());
    read(path).map_err(complain).ok()?
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(bytes) = absent_is_fine(fs::read(path).map(Some))? else { return Ok(None) };
    let damaged = |_| io::Error::other("it is damaged");
    match serde_json::from_slice::<Versioned<IgnoredAny>>(&bytes).map_err(damaged)?.version {
        VERSION => {
            Ok(Some(serde_json::from_slice::<Versioned<T>>(&bytes).map_err(damaged)?.record))
        }
        other => {
            Err(io::Error::other(format!("it has version {other}, and this agent reads {VERSION}")))
        }
    }
}
