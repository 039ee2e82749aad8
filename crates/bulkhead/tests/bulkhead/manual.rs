//! The README and the pages under `docs/`.

mod readme;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root().join("docs")).unwrap().map(|page| page.unwrap().path())
}

/// The fragments that lead to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    };
    let text = fs::read_to_string(page).unwrap();
    text.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for page in pages() {
        let link = format!("](docs/{}) |", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "no row has {link}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r#"\]\(([^):# ]*)(?:#([^) ]*))?(?: "[^"]*")?\)"#).unwrap();
    let mut broken = Vec::new();
    for page in pages().chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name))) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let file = match &found[1] {
                "" => page.clone(),
                path => page.parent().unwrap().join(path),
            };
            let is_heading =
                |anchor: regex::Match| anchors(&file).contains(&anchor.as_str().into());
            if !file.exists() || !found.get(2).is_none_or(is_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
