//! Runs the README's commands, as its reader would type them, and compares what they print.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use regex::Regex;
use testkit::cluster::{Cluster, node_flags};
use testkit::process::{Finished, Process};
use testkit::{isolation, need, needs};

use super::root;
use crate::BULKHEAD;

/// Each of the README's commands that is not run here, with the reason.
const NOT_RUN: [(&str, &str); 1] = [("scripts/test", "it is what runs this test")];

/// The binary that cargo has built for the tests stands in for this.
const CARGO_RUN: &str = "cargo run -- ";
/// The README shows root's data folder, and the test has one of its own.
const DATA_FOLDER: &str = "/var/lib/bulkhead";

struct Step {
    command: String,
    /// What it is shown to print. One of which no line is shown must succeed.
    shown: Option<String>,
}

/// In a `console` block a command follows `$ `. In an `sh` block each line is one, and a `text`
/// block shows what the last has printed. Any other block is an error, so that none goes unseen.
fn steps(page: &str) -> Vec<Step> {
    let is_indented = |line: &str| line.starts_with("    ") || line.starts_with("~~~");
    assert!(!page.split("```").step_by(2).flat_map(str::lines).any(is_indented), "use ``` alone");
    let mut steps = Vec::<Step>::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        for line in body.lines() {
            match (language, line.strip_prefix("$ ")) {
                ("sh", _) => steps.push(Step { command: line.into(), shown: None }),
                ("console", Some(command)) => {
                    steps.push(Step { command: command.into(), shown: Some(String::new()) });
                }
                ("console" | "text", _) => {
                    *steps.last_mut().unwrap().shown.get_or_insert_default() +=
                        &format!("{line}\n");
                }
                _ => panic!("a block of {language:?} cannot be run"),
            }
        }
    }
    steps
}

/// `…` stands for part of a line, and a line of that alone for any number of lines.
fn is_as_shown(printed: &str, shown: &str) -> bool {
    let pattern = shown.lines().map(|line| match line {
        "…" => "(?:.*\n)*".to_owned(),
        _ => regex::escape(line).replace('…', ".*") + "\n",
    });
    Regex::new(&format!("^{}$", String::from_iter(pattern))).unwrap().is_match(printed)
}

/// Runs a line in the scratch folder, with the variables that earlier lines have set.
fn type_in(cluster: &Cluster, line: &str) -> Finished {
    let script = format!(
        "exec 2>&1; set -a -o pipefail; . ./variables\n{line}\nstatus=$?; export -p >variables; exit $status"
    );
    let mut shell = Command::new("bash");
    shell.env_clear().env("HOME", cluster.scratch()).current_dir(cluster.scratch());
    Process::spawn(shell.args(["--norc", "-c", &script]).stdin(Stdio::null())).finish()
}

#[test]
fn every_command_of_the_readme_prints_what_it_shows() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    // The scratch folder becomes a checkout that has been built, on a machine with kubectl.
    let checkout = cluster.scratch().to_owned();
    let (built, tools) = (checkout.join("target/debug"), checkout.join("tools"));
    [&built, &tools].iter().try_for_each(fs::create_dir_all).unwrap();
    symlink(BULKHEAD, built.join("bulkhead")).unwrap();
    symlink(root().join("examples"), checkout.join("examples")).unwrap();
    symlink(need!(needs::program("kubectl")), tools.join("kubectl")).unwrap();
    fs::write(checkout.join("variables"), format!("PATH={}:/usr/bin:/bin", tools.display()))
        .unwrap();

    let data = cluster.data_dir().display().to_string();
    let mut passed_over = Vec::new();
    for Step { command, shown } in steps(&fs::read_to_string(root().join("README.md")).unwrap()) {
        let printed = if NOT_RUN.iter().any(|(listed, _)| *listed == command) {
            passed_over.push(command);
            continue;
        } else if let Some(arguments) = command.strip_prefix(CARGO_RUN) {
            let mut up = Command::new(BULKHEAD);
            up.args(arguments.split(' ')).args(["--data-dir", &data]).args(node_flags(&checkout));
            cluster.up_with(up.current_dir(&checkout).stdin(Stdio::null()));
            let lines = shown.as_ref().unwrap().lines().count();
            cluster.process().wait_until("all its lines", |up| {
                Some(up.stdout()).filter(|printed| printed.matches('\n').count() >= lines)
            })
        } else {
            let Finished { code, stdout, .. } =
                type_in(&cluster, &command.replace(DATA_FOLDER, &data));
            let shows_a_line = shown.iter().flat_map(|it| it.lines()).any(|line| line != "…");
            assert!(shows_a_line || code == Some(0), "$ {command}\n{stdout}");
            stdout
        };
        let printed = printed.replace(&data, DATA_FOLDER);
        assert!(shown.is_none_or(|shown| is_as_shown(&printed, &shown)), "$ {command}\n{printed}");
    }
    assert_eq!(passed_over, NOT_RUN.map(|(command, _)| command));
}

#[test]
fn output_may_differ_only_where_the_readme_leaves_it_out() {
    for (printed, shown, is_same) in [
        ("a\nb\n", "a\nb\n", true),
        ("a\nb\n", "a\n", false),
        ("a\nb\n", "b\n", false),
        ("a\n", "", false),
        ("a\nb\nc\n", "a\n…\n", true),
        ("pod-x1 runs\n", "pod-… runs\n", true),
        ("pod-x1\nruns\n", "pod-…runs\n", false),
        ("yes\n", "y.s\n", false),
    ] {
        assert_eq!(is_as_shown(printed, shown), is_same, "{printed:?}, {shown:?}");
    }
}
