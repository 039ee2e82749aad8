//! Finds and reads people's manifests, for every command that takes them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Result, anyhow, ensure};
use objects::codec;
use objects::meta::Meta;
use serde_json::Value;

/// The path that stands for standard input.
pub(crate) const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One object, as its file has it. It has an `apiVersion` and a `kind`.
pub(crate) struct Manifest {
    pub(crate) place: Place,
    pub(crate) object: Value,
}

/// Where something starts. It displays as `FILE:LINE`.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
}

/// How much of a folder is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// The files directly in it, as kubectl does.
    Top,
    Recursive,
}

/// The objects in these files and folders, each folder's by the order of their names.
pub(crate) fn read(paths: &[PathBuf], depth: Depth) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let earlier = manifests.len();
        for file in files(path, depth)? {
            let mut bytes = Vec::new();
            open(&file)?.read_to_end(&mut bytes).map_err(unreadable(&file))?;
            manifests.extend(parse(&name_of(&file), &bytes)?);
        }
        ensure!(manifests.len() > earlier, "{} holds no object", name_of(path));
    }
    Ok(manifests)
}

/// Opens a file, or standard input.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == STANDARD_INPUT {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(fs::File::open(path).map_err(unreadable(path))?))
}

/// What messages call a path.
pub(crate) fn name_of(path: &Path) -> Arc<str> {
    if path == STANDARD_INPUT { "standard input".into() } else { path.to_string_lossy().into() }
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot read {}: {error}; check the path", name_of(path))
}

pub(crate) fn files(path: &Path, depth: Depth) -> Result<Vec<PathBuf>> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).map_err(unreadable(&folder))? {
            let entry = entry.map_err(unreadable(&folder))?;
            // Editors and macOS leave hidden files with the same ending as the real ones.
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            if path.is_dir() {
                // A link to a folder could lead in a circle.
                folders.extend((depth == Depth::Recursive && !path.is_symlink()).then_some(path));
            } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                files.push(path);
            }
        }
    }
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", path.display());
    files.sort();
    Ok(files)
}

pub(crate) fn parse(file: &Arc<str>, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let place = |line| Place { file: Arc::clone(file), line };
    let parsed = codec::manifests(bytes).map_err(|error| match error.line {
        Some(line) => anyhow!("{}: {}", place(line), error.problem),
        None => anyhow!("{file}: {}", error.problem),
    })?;
    let located = parsed.into_iter().map(|codec::Manifest { line, value }| {
        let manifest = Manifest { place: place(line), object: value };
        manifest.require("apiVersion")?;
        manifest.require("kind")?;
        Ok(manifest)
    });
    located.collect()
}

impl Manifest {
    /// The object's namespace, or the one that it would be applied to.
    pub(crate) fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.object.namespace()).filter(|given| !given.is_empty()).unwrap_or(default)
    }

    /// Checks that a field such as `metadata.name` holds text.
    pub(crate) fn require(&self, field: &str) -> Result<()> {
        let Self { place, object } = self;
        let value = object.at(&format!("/{}", field.replace('.', "/")));
        ensure!(!value.is_null() && value != "", "{place}: the object has no {field}");
        ensure!(value.is_string(), "{place}: {field} must be text; put it in quotes");
        Ok(())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}
