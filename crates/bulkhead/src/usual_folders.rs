//! Where data folders are when `--data-dir` is not given.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// Root's, for `up`.
pub(crate) const SERVER: &str = "/var/lib/bulkhead";
/// For `join`.
pub(crate) const NODE: &str = "/var/lib/bulkhead-node";

/// The calling user's, for `up`.
pub(crate) fn own() -> Result<PathBuf> {
    if rustix::process::geteuid().is_root() {
        return Ok(SERVER.into());
    }
    let xdg = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let shared = xdg.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(shared.context("this user has no home folder; give --data-dir")?.join("bulkhead"))
}
