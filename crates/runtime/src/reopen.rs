//! Finds the engine that has a folder's pods, for a caller that does not know the node's flags.

use std::path::Path;

use crate::host::layout::Layout;
use crate::{Builtin, Cri, Result, Runtime, cri, shim};

/// The engine that may have sandboxes of `folder`, if any may.
pub async fn reopen(folder: &Path, shim: shim::Command) -> Result<Option<Box<dyn Runtime>>> {
    Ok(match cri::socket_in_use(folder)? {
        Some(socket) => Some(Box::new(Cri::open(folder, &socket).await?)),
        // No image is pulled through it, so it needs no room for layers.
        None if Layout::has_sandboxes(folder) => {
            Some(Box::new(Builtin::open(folder, shim, 0).await?))
        }
        None => None,
    })
}

/// Whether `folder` may have sandboxes that can be found only from the path that it had then.
pub fn is_tied_to_its_path(folder: &Path) -> Result<bool> {
    Ok(cri::socket_in_use(folder)?.is_some())
}
