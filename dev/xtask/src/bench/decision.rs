//! The time of one decision, with 10,000 bindings and 150,000 pods.
//!
//! Each decision is for a random caller and object, so the index is as cold as it is in a busy
//! server. Each outcome is checked, so a case cannot get faster by going wrong.

mod cluster;

use std::io::{self, Write};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use policy::{Identity, Request, Resource, State, decide};

use self::cluster::{BINDINGS, PODS, Place};

const TARGET: Duration = Duration::from_micros(5);
const DECISIONS: usize = 100_000;

type Caller = fn(&Place) -> Identity;
type Question = fn(&Place) -> Request;

const CASES: [(&str, Caller, Question, bool); 15] = [
    ("user, by a RoleBinding", Place::user, own_secret, true),
    ("user, by a ClusterRoleBinding", Place::user, all_nodes, true),
    ("user, another namespace", Place::user, others_secret, false),
    ("node, its pod's Secret", Place::node, own_secret, true),
    ("node, its pod's status", Place::node, own_status, true),
    ("node, its own status", Place::node, node_status, true),
    ("node, another's Secret", Place::node, others_secret, false),
    ("node, another's pod", Place::node, others_pod, false),
    ("default scope, a Secret on its node", Place::agent, own_secret, true),
    ("default scope, its node's status", Place::agent, node_status, true),
    ("default scope, another's Secret", Place::agent, others_secret, false),
    ("default scope, a custom resource", Place::agent, custom_resource, false),
    ("NodeScope, a narrowed list", Place::scoped_agent, all_pods, true),
    ("NodeScope, a Secret on its node", Place::scoped_agent, own_secret, true),
    ("NodeScope, another's pod", Place::scoped_agent, others_pod, false),
];

pub(crate) fn run() -> Result<()> {
    if cfg!(debug_assertions) {
        // What is measured is linked into this program, which `cargo xtask` does not optimise.
        let again = ["run", "--quiet", "--release", "--package=xtask", "--", "bench", "decision"];
        ensure!(
            Command::new(env!("CARGO")).args(again).status()?.success(),
            "the benchmark failed"
        );
        return Ok(());
    }
    let mut out = io::stdout().lock();
    let state = cluster::state();
    writeln!(out, "{BINDINGS} bindings, {PODS} pods; {DECISIONS} decisions for each case\n")?;
    writeln!(out, "{:<38}{:<9}{:>9}{:>9}{:>9}", "", "", "mean", "median", "p99")?;
    let mut slowest = Duration::ZERO;
    for (name, caller, question, is_allowed) in CASES {
        let times = measure(&state, caller, question, is_allowed)?;
        let mean = times.iter().sum::<Duration>() / u32::try_from(DECISIONS)?;
        let [mean_time, median, p99] = [mean, times[DECISIONS / 2], times[DECISIONS * 99 / 100]]
            .map(|time| format!("{:.2} µs", time.as_secs_f64() * 1e6));
        let outcome = if is_allowed { "allowed" } else { "denied" };
        writeln!(out, "{name:<38}{outcome:<9}{mean_time:>9}{median:>9}{p99:>9}")?;
        slowest = slowest.max(mean);
    }
    ensure!(slowest < TARGET, "the slowest mean, {slowest:?}, is not under {TARGET:?}");
    Ok(())
}

/// The times, in order. Each includes freeing the permit or the denial.
fn measure(
    state: &State,
    caller: Caller,
    question: Question,
    is_allowed: bool,
) -> Result<Vec<Duration>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut times = Vec::with_capacity(DECISIONS);
    for _ in 0..DECISIONS {
        let place = Place::of_pod(random.usize(..PODS));
        let (identity, request) = (Arc::new(caller(&place)), question(&place));
        let start = Instant::now();
        let outcome = decide(state, Arc::clone(&identity), request).is_ok();
        times.push(start.elapsed());
        ensure!(outcome == is_allowed, "{} may {}: {outcome}", identity.name, question(&place));
    }
    times.sort_unstable();
    Ok(times)
}

fn named(verb: &str, resource: &str, place: &Place) -> Request {
    Request::new(verb, Resource::new("", resource).within(&place.namespace).named(&place.pod))
}

fn own_secret(place: &Place) -> Request {
    named("get", "secrets", place)
}

fn others_secret(place: &Place) -> Request {
    own_secret(&place.elsewhere())
}

fn own_status(place: &Place) -> Request {
    named("patch", "pods/status", place)
}

fn others_pod(place: &Place) -> Request {
    named("get", "pods", &place.elsewhere())
}

fn node_status(place: &Place) -> Request {
    Request::new("patch", Resource::new("", "nodes/status").named(&place.node))
}

fn all_nodes(_: &Place) -> Request {
    Request::new("list", Resource::new("", "nodes"))
}

fn all_pods(_: &Place) -> Request {
    Request::new("list", Resource::new("", "pods"))
}

fn custom_resource(_: &Place) -> Request {
    Request::new("list", Resource::new("example.com", "widgets"))
}
