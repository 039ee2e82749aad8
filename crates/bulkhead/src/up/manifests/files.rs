//! Finding and parsing files of manifests.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, anyhow, ensure};
use objects::codec;

use super::{Manifest, Place};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The objects in a file, or in the files directly in a folder, by their names' order.
pub(super) fn read(path: &Path) -> Result<Vec<Manifest>> {
    let files =
        if path.is_dir() { list(path).map_err(unreadable(path))? } else { vec![path.into()] };
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file to apply", path.display());
    let mut manifests = Vec::new();
    for file in files {
        let bytes = fs::read(&file).map_err(unreadable(&file))?;
        let place = |line| Place { file: file.clone(), line };
        let parsed = codec::manifests(&bytes).map_err(|error| match error.line {
            Some(line) => anyhow!("{}: {}", place(line), error.problem),
            None => anyhow!("{}: {}", file.display(), error.problem),
        })?;
        let located = |it: codec::Manifest| Manifest { place: place(it.line), object: it.value };
        manifests.extend(parsed.into_iter().map(located));
    }
    ensure!(!manifests.is_empty(), "{} holds no object to apply", path.display());
    Ok(manifests)
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Editors and macOS leave hidden files with the same ending as the real ones.
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        let is_manifest = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        if is_manifest && !is_hidden && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot read {}: {error}; check the path after --apply", path.display())
}
