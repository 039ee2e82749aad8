//! What the loss of a node exposes.
//!
//! A [`Snapshot`] keeps what matters of a cluster's objects, with pods folded into `workload`s.
//! From it grows one `graph` for all nodes. Its vertices are the things that an opponent can come to
//! hold (`holding`). A credential leads on by `moves`, each of which is one of the `probes` that
//! [the decision](crate::decide) allowed when it was asked (`asking`); what no probe explains stays
//! in its `rights` as not judged. One backward search finds every vertex's worst outcome.
//!
//! Credentials are asked about on a node that has no name and no objects, so the answers hold for
//! every node. What is left for each node (`nodes`) is to collect them, and to see which pods it
//! can draw to itself (`steering`). `telling` puts the paths into the words of a [`Report`].
//!
//! Where the objects leave it open whether a step would work, it is taken to work.

mod asking;
mod graph;
mod holding;
mod moves;
mod nodes;
mod probes;
mod report;
mod rights;
mod snapshot;
mod steering;
mod telling;
mod workload;

use std::collections::{BTreeSet, HashSet};
use std::{panic, thread};

pub use self::report::{
    Credential, Finding, Held, Judgement, Level, NodeReport, Report, Right, Schedulable, Step,
    StepKind,
};
pub use self::snapshot::{Origin, Snapshot};
pub use self::workload::account_of;
use crate::Rules;

/// The `version` of a [`Report`]. It changes only when a field goes, or changes its meaning.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("there is no node {0:?}; leave out the name to judge all nodes")]
pub struct NoSuchNode(String);

/// Judges one node or all, by both sets of rules. `rules` are those that give the verdict, and
/// `progress` hears how many of how many nodes are done.
pub fn judge(
    mut snapshot: Snapshot,
    node: Option<&str>,
    rules: Rules,
    mut progress: impl FnMut(usize, usize),
) -> Result<Report, NoSuchNode> {
    snapshot.settle(node);
    let mut chosen = Vec::from_iter(0..snapshot.nodes.len());
    chosen.retain(|id| node.is_none_or(|name| snapshot.nodes[*id].name == name));
    chosen.sort_by_key(|id| &snapshot.nodes[*id].name);
    if let Some(name) = node.filter(|_| chosen.is_empty()) {
        return Err(NoSuchNode(name.to_owned()));
    }

    let by = |rules, tick: &mut dyn FnMut()| {
        let mut gaps = BTreeSet::new();
        let graph = graph::Graph::grow(&snapshot, rules);
        (nodes::judge(&graph, &chosen, &mut gaps, tick), gaps)
    };
    let mut done = 0;
    let ((mut stock, mut gaps), (scoped, more)) = thread::scope(|threads| {
        let scoped = threads.spawn(|| by(Rules::Scoped, &mut || {}));
        // Stock's takes longer, so its progress stands for both.
        let stock = by(Rules::Stock, &mut || {
            done += 1;
            progress(done, chosen.len());
        });
        (stock, scoped.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    gaps.extend(more);
    credit_scoping(&mut stock, &scoped);
    let gaps = Vec::from_iter(snapshot.gaps.into_iter().chain(gaps));
    Ok(Report {
        version: FORMAT,
        rules,
        verdict: if rules == Rules::Stock { stock.verdict } else { scoped.verdict },
        complete: gaps.is_empty(),
        gaps,
        notes: snapshot.notes,
        stock,
        scoped,
    })
}

/// Marks stock's findings whose first step scoping refuses.
fn credit_scoping(stock: &mut Judgement, scoped: &Judgement) {
    fn start(finding: &Finding) -> Option<(String, String)> {
        let step = finding.path.first()?;
        Some((step.by.clone(), step.resource.clone()))
    }
    let remaining: HashSet<_> = scoped.findings.iter().map(start).collect();
    let all_powerful: HashSet<_> = (scoped.findings.iter())
        .filter(|finding| finding.level == Level::Admin)
        .map(|finding| &scoped.credentials[finding.credential].name)
        .collect();
    for finding in &mut stock.findings {
        let name = &stock.credentials[finding.credential].name;
        finding.stopped_by_scoping =
            !remaining.contains(&start(finding)) && !all_powerful.contains(name);
    }
}
