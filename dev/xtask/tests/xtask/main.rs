//! The rules that hold for the workspace as a whole.
#![cfg(test)]

mod layers;
mod notices;

use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}
