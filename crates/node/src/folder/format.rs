//! The version of the folder as a whole, the runtime's part of it included.
//!
//! An agent that misread a later one's records would take running containers and their volumes for
//! strays, and clear them away.

use std::fs;
use std::io;
use std::path::Path;

use super::{absent_is_fine, record};

const FILE: &str = "format";
const VERSION: u32 = 1;

/// Refuses a folder that a later release has had, and marks one that has no mark.
pub(super) fn claim(root: &Path) -> io::Result<()> {
    if is_marked(root)? {
        return Ok(());
    }
    record::replace(&root.join(FILE), format!("{VERSION}\n").as_bytes())
}

/// A mark that this release does not know is an error.
pub(crate) fn is_marked(root: &Path) -> io::Result<bool> {
    let path = root.join(FILE);
    let Some(text) = absent_is_fine(fs::read_to_string(&path).map(Some))? else { return Ok(false) };
    let fault = match text.trim().parse::<u32>() {
        Ok(VERSION) => return Ok(true),
        Ok(found) if found > VERSION => format!(
            "it has format version {found}, and this release reads {VERSION}; run a newer release \
             (nothing was changed)"
        ),
        _ => format!("{} is damaged; delete it, unless a newer release wrote it", path.display()),
    };
    Err(io::Error::other(fault))
}
