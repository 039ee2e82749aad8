//! The licence texts and notices that a crate comes with.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use spdx::LicenseReq;
use walkdir::WalkDir;

use super::shipped::Crate;

/// What the name of such a file, or of its folder, begins with.
const NAMES: [&str; 6] = ["license", "licence", "unlicense", "copying", "copyright", "notice"];
/// The endings of code and configuration, which can have such names too.
const NOT_PROSE: [&str; 6] = [".rs", ".py", ".sh", ".toml", ".yaml", ".yml"];
/// Nothing in these folders is compiled into the binary.
const NOT_BUILT: [&str; 5] = ["tests", "benches", "examples", "contrib", "fuzz"];

/// Those at any depth, since bundled code brings its own. Some crates are published with none, and
/// get the standard texts of their `terms`.
pub(super) fn of(shipped: &Crate, terms: &[LicenseReq]) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in WalkDir::new(&shipped.folder).sort_by_file_name() {
        let path = entry?.into_path();
        if is_notice(path.strip_prefix(&shipped.folder)?) && path.is_file() {
            let text =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            texts.push(String::from_utf8_lossy(&text).into_owned());
        }
    }
    if texts.is_empty() {
        let holders = match shipped.authors.as_slice() {
            [] => "its authors".to_owned(),
            authors => authors.join(", "),
        };
        texts.push(format!("{shipped} comes with no licence file. Copyright {holders}."));
        for term in terms {
            texts.extend(term.license.id().map(|id| id.text().to_owned()));
            texts.extend(term.addition.as_ref().and_then(|it| Some(it.id()?.text().to_owned())));
        }
    }
    Ok(texts)
}

fn is_notice(path: &Path) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let is_named = |part: &str| NAMES.iter().any(|it| part.trim_start_matches('.').starts_with(it));
    path.split('/').any(is_named)
        && !NOT_PROSE.iter().any(|ending| path.ends_with(ending))
        && !NOT_BUILT.iter().any(|folder| Path::new(&path).starts_with(folder))
        // No such licence is ever the one taken, and its text would suggest otherwise.
        && !path.contains("gpl")
}
