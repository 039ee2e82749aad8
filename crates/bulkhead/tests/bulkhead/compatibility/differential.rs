//! Sends the same requests to Bulkhead and to a stock kube-apiserver, and compares the replies.
//!
//! A [`scenario`] file is read into steps, which each server [`play`]s by itself, with a
//! [`mutation`] of every field where a step asks for it. Replies are made [`normal`] and go into
//! one [`report`], as do kubectl's [`generators`] and the corpus's [`addons`].
//! `BULKHEAD_SCENARIO=a,b` runs only those.

mod addons;
mod generators;
mod mutation;
mod normal;
mod play;
mod report;
mod scenario;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use testkit::client::Client;
use testkit::kubectl::Kubectl;
use testkit::stock::Stock;
use testkit::{need, needs};

use self::report::Report;
use self::scenario::Scenario;

const PRELUDE: &str = "prelude.txt";

struct Server {
    admin: Client,
    kubectl: Kubectl,
}

#[test]
fn bulkhead_answers_as_stock_does() {
    let cluster = need!(super::bare_cluster());
    let stock = need!(Stock::start(&[]));
    let servers = [
        Server { admin: stock.admin(), kubectl: need!(stock.kubectl()) },
        Server { admin: cluster.admin(), kubectl: need!(cluster.kubectl()) },
    ];
    let chosen = env::var("BULKHEAD_SCENARIO").ok();
    let is_chosen = |name: &str| {
        chosen.as_ref().is_none_or(|chosen| chosen.split(',').any(|each| name.contains(each)))
    };

    let mut report = Report::default();
    for (_, scenario) in scenarios().iter().filter(|(name, _)| is_chosen(name)) {
        run(scenario, &servers, &mut report);
    }
    if is_chosen("generators") {
        generators::compare(&servers, &mut report);
    }
    if let Some(folder) = is_chosen("addons").then(|| needs::corpus("addons")).flatten() {
        addons::compare(&folder, &servers, &mut report);
    }
    if chosen.is_some() {
        report.excuse_claims_in(PRELUDE);
    }
    let faults = report.faults();
    println!("{} pairs of replies compared", report.compared);
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));

    the_suite_can_fail(&servers);
}

/// Bulkhead has no ComponentStatus, so a case that ignores or misstates that must be reported.
fn the_suite_can_fail(servers: &[Server; 2]) {
    for (case, complaint) in [
        ("200 GET /api/v1/componentstatuses", "/code: stock 200, Bulkhead 404"),
        ("200 GET /api/v1/componentstatuses | differs x 403", "/code: stock 200, Bulkhead 404"),
        ("200 GET /api/v1 | by-name", "/body/resources/componentstatuses: stock {"),
        ("200 GET /api/v1/namespaces/default | differs x /body/spec", "x does not differ"),
        ("200 GET /api/v1/mistyped", "stock answers 404, not 200"),
    ] {
        let mut report = Report::default();
        run(&Scenario::default().with("case", case), servers, &mut report);
        let faults = report.faults().join("\n");
        assert!(faults.contains(complaint), "{case} drew only: {faults}");
    }
}

#[test]
fn the_page_lists_exactly_the_differences_that_scenarios_claim() {
    let page = fs::read_to_string(in_package("../../docs/compatibility.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Deliberate differences"));
    let rows = section.unwrap().lines().filter_map(|line| line.strip_prefix("| `"));
    let listed: BTreeSet<_> = rows.map(|row| row.split('`').next().unwrap()).collect();

    let scenarios = scenarios();
    let claims = scenarios.iter().flat_map(|(_, scenario)| {
        scenario.steps.iter().flat_map(|step| &step.differences).chain(&scenario.throughout)
    });
    assert_eq!(listed, claims.map(|claim| claim.name.as_str()).collect());
}

#[test]
fn every_served_kind_is_created_by_a_scenario() {
    let scenarios = scenarios();
    let steps = scenarios.iter().flat_map(|(_, scenario)| &scenario.steps);
    let created: Vec<_> = steps.filter(|step| step.verb == "POST" && step.code == 201).collect();
    let kinds = objects::kind::builtin().into_iter();
    for kind in kinds.filter(|kind| kind.group != objects::kind::OWN_GROUP && kind.serves("create"))
    {
        let (version, plural) = (format!("/{}/", kind.api_version()), format!("/{}", kind.plural));
        let mut paths = created.iter().map(|step| &step.path);
        let is_created = paths.any(|path| path.contains(&version) && path.ends_with(&plural));
        assert!(is_created, "no scenario creates {plural} in {version}");
    }
}

fn run(scenario: &Scenario, servers: &[Server; 2], report: &mut Report) {
    let [stock, ours] = on_both(servers, |server| play::play(scenario, &server.admin));
    report.add_scenario(scenario, &stock, &ours);
}

fn on_both<T: Send>(servers: &[Server; 2], work: impl Fn(&Server) -> T + Sync) -> [T; 2] {
    thread::scope(|scope| {
        let threads = servers.each_ref().map(|server| scope.spawn(|| work(server)));
        threads.map(|thread| thread.join().unwrap())
    })
}

/// Each scenario, after the prelude, which gives it a namespace of the same name.
fn scenarios() -> Vec<(String, Scenario)> {
    let mut files = files(&in_package("tests/bulkhead/compatibility/scenarios"), "txt");
    let prelude = files.iter().position(|(name, _)| name == PRELUDE).unwrap();
    let (_, prelude) = files.remove(prelude);
    let read = |(name, text): (String, String)| {
        let start =
            Scenario::default().with("", &format!("let ns = {}", name.trim_end_matches(".txt")));
        let scenario = start.with(PRELUDE, &prelude).with(&name, &text);
        (name, scenario)
    };
    files.into_iter().map(read).collect()
}

/// The names and texts of a folder's files of one type, in order.
fn files(folder: &Path, extension: &str) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths: BTreeSet<_> =
        paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    let read = |path: PathBuf| {
        (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    };
    paths.into_iter().map(read).collect()
}

fn in_package(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
