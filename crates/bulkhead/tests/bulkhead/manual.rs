//! The README and the pages under `docs/`.

mod readme;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use testkit::process::Process;

use crate::BULKHEAD;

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

/// The long flags of a command, and of all the commands under it.
fn flags(command: &[&str]) -> Vec<String> {
    let help = Process::spawn(Command::new(BULKHEAD).args(command).arg("--help")).finish().stdout;
    let flag = Regex::new(r"(?m)^  (?:-\w,|   ) (--[\w-]+)").unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let below = names.flat_map(|name| flags(&[command, &[name]].concat()));
    flag.captures_iter(&help).map(|found| found[1].to_owned()).chain(below).collect()
}

#[test]
fn every_flag_is_in_the_manual_and_those_of_up_among_the_commands() {
    let absent = |command: &[&str], text: &str| {
        let words = Vec::from_iter(text.split(|it: char| !it.is_alphanumeric() && it != '-'));
        let all = flags(command);
        assert!(all.iter().any(|flag| flag == "--apply"));
        Vec::from_iter(all.into_iter().filter(|flag| !words.contains(&flag.as_str())))
    };
    let read = |page| fs::read_to_string(page).unwrap();
    assert_eq!(absent(&[], &String::from_iter(pages().map(read))), [""; 0]);
    assert_eq!(absent(&["up"], &read(root().join("docs/commands.md"))), [""; 0]);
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

/// Whether a file has a test of this name that is not ignored.
fn has_test(file: &Path, name: &str) -> bool {
    let test = format!(r"((?:\s*#\[.*\]\n)+)\s*(?:async )?fn {name}\(");
    let source = fs::read_to_string(file).unwrap();
    Regex::new(&test).unwrap().captures(&source).is_some_and(|found| {
        ["#[test]", "#[tokio::test"].iter().any(|mark| found[1].contains(mark))
            && !found[1].contains("#[ignore")
    })
}

#[test]
fn every_promise_names_tests_that_exist() {
    let docs = root().join("docs");
    let page = fs::read_to_string(docs.join("security.md")).unwrap();
    let section = page.split("\n## ").find(|it| it.starts_with("Promises\n")).unwrap();
    let promises = Vec::from_iter(section.lines().filter(|it| it.starts_with('|')).skip(2));
    assert!(!promises.is_empty());
    let link = Regex::new(r#"\]\(([^) ]*)(?: "(\w+)")?\)"#).unwrap();
    let mut faults = Vec::new();
    for promise in promises {
        let tests = promise.trim_end_matches('|').rsplit('|').next().unwrap();
        assert!(link.is_match(tests), "no test: {promise}");
        for found in link.captures_iter(tests) {
            if !found.get(2).is_some_and(|name| has_test(&docs.join(&found[1]), name.as_str())) {
                faults.push(found[0].to_owned());
            }
        }
    }
    assert_eq!(faults, [""; 0], r#"each must be [label](FILE "a_test_in_that_file")"#);

    let this_file = root().join(file!());
    assert!(has_test(&this_file, "readme_lists_every_page") && !has_test(&this_file, "has_test"));
}
