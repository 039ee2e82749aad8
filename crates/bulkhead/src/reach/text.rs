//! The report, for a terminal. Of many nodes it shows the worst; of one, everything.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use policy::Rules;
use policy::reach::{Credential, Judgement, Level, NodeReport, Report, Right, Step};

use super::{Judged, counted};
use crate::terminal;

/// How many entries of each list are shown, when there are several nodes.
const MOST: usize = 12;
const MOST_OF_ONE_CREDENTIAL: usize = 3;
const GUARD: &str =
    "`bulkhead guard` holds DaemonSets' tokens to their nodes on a stock cluster too.";

pub(super) fn lines(Judged { source, report }: &Judged) -> Vec<String> {
    let judgement = report.chosen();
    let most = if judgement.nodes.len() == 1 { usize::MAX } else { MOST };
    let mut sections = vec![summary(source, report)];
    match &judgement.nodes[..] {
        [node] => sections.push(holdings(judgement, node)),
        [] => {}
        _ => sections.push(nodes(report)),
    }
    sections.extend(findings(judgement, most));
    let notes = report.notes.iter().cloned().chain(control_plane_note(judgement));
    sections.extend([
        section("Powerful pods that could be scheduled there", schedulable(judgement), MOST),
        section(
            "Not judged: these change shared objects, to an effect that is not known",
            unjudged(judgement),
            most,
        ),
        section("Assumed", notes.collect(), usize::MAX),
        section("Could not be read, and may hide a worse verdict", report.gaps.clone(), usize::MAX),
    ]);
    sections.retain(|lines| !lines.is_empty());
    sections.join(&String::new())
}

/// How far the verdict can be trusted, in sentences.
pub(super) fn doubts(report: &Report) -> String {
    let (verdict, judgement) = (report.verdict, report.chosen());
    let doubts = [
        (!report.complete, "It may be worse: not everything could be read."),
        (judgement.nodes.iter().any(|node| node.unjudged), "Some rights are not judged."),
        (
            judgement.schedulable.iter().any(|pod| pod.level > verdict),
            "More powerful pods could be scheduled there.",
        ),
    ];
    let doubts = doubts.into_iter().filter(|(holds, _)| *holds && verdict < Level::Admin);
    Vec::from_iter(doubts.map(|(_, sentence)| sentence)).join(" ")
}

pub(super) fn control_plane_note(judgement: &Judgement) -> Option<String> {
    judgement.nodes.iter().any(|node| node.control_plane).then(|| {
        "Root on a control-plane node owns the cluster. Its verdict is of its credentials alone."
            .to_owned()
    })
}

fn summary(source: &str, report: &Report) -> Vec<String> {
    let what = match &report.chosen().nodes[..] {
        [node] => format!("node {:?}", node.name),
        nodes => counted(nodes.len(), "node"),
    };
    let (rules, other, verdict) = match report.rules {
        Rules::Stock => ("stock's rules", "With node scoping", report.scoped.verdict),
        Rules::Scoped => ("Bulkhead's rules", "On stock Kubernetes", report.stock.verdict),
    };
    vec![
        format!(
            "Verdict: {}. A lost node {}. {}",
            report.verdict,
            report.verdict.meaning(),
            doubts(report)
        ),
        format!("Judged {what} of {source} by {rules}. {other}: {verdict}."),
    ]
}

fn nodes(report: &Report) -> Vec<String> {
    let chosen = &report.chosen().nodes;
    let mut order = Vec::from_iter(0..chosen.len());
    order.sort_by_key(|index| Reverse(chosen[*index].verdict));
    let rows = order.iter().take(MOST).map(|&index| {
        let [stock, scoped] =
            [&report.stock, &report.scoped].map(|it| it.nodes[index].verdict.to_string());
        let node = &chosen[index];
        [node.name.clone(), stock, scoped, node.findings.len().to_string()]
    });
    let head = ["NODE", "STOCK", "SCOPED", "FINDINGS"].map(str::to_owned);
    let mut lines = terminal::table([head].into_iter().chain(rows));
    if chosen.len() > MOST {
        let counts = Level::WORST_FIRST.into_iter().filter_map(|level| {
            let count = chosen.iter().filter(|node| node.verdict == level).count();
            (count > 0).then(|| format!("{count} {level}"))
        });
        let counts = Vec::from_iter(counts).join(", ");
        lines.push(format!("and {} more. In all: {counts}.", chosen.len() - MOST));
    }
    lines
}

fn holdings(judgement: &Judgement, node: &NodeReport) -> Vec<String> {
    let mut lines = vec!["On the node".to_owned()];
    for (index, held) in node.credentials.iter().enumerate() {
        let credential = &judgement.credentials[held.credential];
        let scope = if credential.scoped { ", node-scoped" } else { "" };
        let pod = held.pod.as_ref().map(|pod| format!(", in {pod}")).unwrap_or_default();
        lines.push(format!("  {}{scope}{pod}", credential.name));
        if index == 0 {
            lines.push(
                "    its own Node and pods, and the Secrets and tokens that those use".into(),
            );
        }
        lines.extend(rights(credential, |_| true).into_iter().map(|it| format!("    {it}")));
    }
    lines
}

/// Some of a credential's rights, with one line for those that differ only in their resource.
pub(super) fn rights(credential: &Credential, is_shown: impl Fn(&Right) -> bool) -> Vec<String> {
    let mut alike = BTreeMap::new();
    for right in credential.rights.iter().filter(|right| is_shown(right)) {
        let key = (right.own_only, &right.namespace, &right.name, &right.verbs);
        (alike.entry(key))
            .and_modify(|all: &mut Right| all.resource += &format!(", {}", right.resource))
            .or_insert_with(|| right.clone());
    }
    alike.values().map(Right::to_string).collect()
}

/// For each of `count` entries, the nodes that list it.
pub(super) fn listed_by(
    judgement: &Judgement,
    count: usize,
    list: impl Fn(&NodeReport) -> &[usize],
) -> Vec<Vec<&NodeReport>> {
    let mut nodes = vec![Vec::new(); count];
    for node in &judgement.nodes {
        list(node).iter().for_each(|index| nodes[*index].push(node));
    }
    nodes
}

pub(super) fn where_at(nodes: &[&NodeReport]) -> String {
    match nodes {
        [node] => format!("on node {:?}", node.name),
        [node, ..] => format!("on {} nodes, such as {:?}", nodes.len(), node.name),
        [] => String::new(),
    }
}

fn findings(judgement: &Judgement, most: usize) -> Vec<Vec<String>> {
    let nodes = listed_by(judgement, judgement.findings.len(), |node| &node.findings);
    let mut all = Vec::from_iter(judgement.findings.iter().zip(nodes));
    all.sort_by_key(|(it, nodes)| (Reverse((it.level, nodes.len())), it.path.len()));
    let mut shown: HashMap<usize, usize> = HashMap::new();
    let varied = all.iter().filter(|(finding, _)| {
        let count = shown.entry(finding.credential).or_default();
        *count += 1;
        *count <= MOST_OF_ONE_CREDENTIAL || most > MOST
    });
    let told = varied.take(most).map(|(finding, nodes)| {
        let name = &judgement.credentials[finding.credential].name;
        let place = if most > MOST { String::new() } else { format!(", {}", where_at(nodes)) };
        let mut lines = vec![format!("{}: {name}{place}", finding.level)];
        lines.extend((1..).zip(&finding.path).flat_map(|(number, it)| step(number, it)));
        lines.push(format!("  Fix: {}.", finding.fix));
        if finding.stopped_by_scoping {
            lines.push("  Bulkhead's rules stop this.".to_owned());
        }
        lines
    });
    let mut sections = Vec::from_iter(told);
    if sections.len() < all.len() {
        let rest = counted(all.len() - sections.len(), "more finding");
        sections.push(vec![format!("{rest}: name a node, or use --html or -o json.")]);
    }
    if judgement.findings.iter().any(|finding| finding.stopped_by_scoping) {
        sections.push(vec![GUARD.to_owned()]);
    }
    sections
}

fn step(number: usize, step: &Step) -> Vec<String> {
    let mut lines = vec![
        format!("  {number}. {}: {}", step.action, step.request()),
        format!("     {}", step.grant),
    ];
    lines.extend(step.gains.iter().map(|gain| format!("     -> {gain}")));
    lines
}

fn schedulable(judgement: &Judgement) -> Vec<String> {
    let nodes = listed_by(judgement, judgement.schedulable.len(), |node| &node.schedulable);
    let mut all = Vec::from_iter(judgement.schedulable.iter().zip(nodes));
    all.sort_by_key(|(pod, nodes)| Reverse((pod.level, nodes.len())));
    terminal::table(all.iter().map(|(pod, nodes)| {
        let action = pod.path.first().map_or("", |step| step.action);
        [pod.level.to_string(), pod.workload.clone(), format!("can {action}"), where_at(nodes)]
    }))
}

pub(super) fn unjudged(judgement: &Judgement) -> Vec<String> {
    let lines = judgement.credentials.iter().flat_map(|credential| {
        let rights = rights(credential, |right| right.unjudged).into_iter();
        rights.map(|right| format!("{}: {right}", credential.name))
    });
    lines.collect()
}

fn section(title: &str, entries: Vec<String>, most: usize) -> Vec<String> {
    let more = entries.len().saturating_sub(most);
    let more = (more > 0).then(|| format!("and {more} more: use --html or -o json"));
    let title = (!entries.is_empty()).then(|| title.to_owned());
    let entries = entries.into_iter().take(most).chain(more).map(|entry| format!("  {entry}"));
    title.into_iter().chain(entries).collect()
}
