//! The report as one page, which loads nothing and sets stock beside scoped.
//!
//! The template writes every name, and escapes it. The script only hides and shows what is there,
//! and the policy lets no other script or style take effect.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use policy::Rules;
use policy::reach::{Finding, Judgement, Level, NodeReport, Report, Schedulable};

use super::{Judged, counted, text};

const STYLE: &str = include_str!("../../templates/reach.css");
const SCRIPT: &str = include_str!("../../templates/reach.js");

#[derive(Template)]
#[template(path = "reach.html")]
struct Page<'a> {
    source: &'a str,
    report: &'a Report,
    doubts: String,
    is_single: bool,
    notes: Vec<String>,
    sides: [Side<'a>; 2],
    groups: Vec<Group<'a>>,
    /// The keys of what concerns a node. Nodes share these lists, and name them by index.
    lists: Vec<String>,
    cards: Vec<Card<'a>>,
    style_hash: String,
    script_hash: String,
}

/// One set of rules.
struct Side<'a> {
    title: &'static str,
    is_chosen: bool,
    verdict: Level,
    /// How many nodes have each verdict.
    counts: Vec<(Level, usize)>,
    schedulable: Vec<Entry<'a, Schedulable>>,
    unjudged: Vec<String>,
}

/// Something that concerns some nodes.
struct Entry<'a, T> {
    key: String,
    place: String,
    item: &'a T,
}

/// The nodes that have the same two verdicts, each with its two lists.
struct Group<'a> {
    verdicts: [Level; 2],
    title: String,
    nodes: Vec<(&'a str, [usize; 2])>,
}

/// One credential, under both sets of rules.
#[derive(Default)]
struct Card<'a> {
    name: &'a str,
    columns: [Column<'a>; 2],
}

#[derive(Default)]
struct Column<'a> {
    level: Level,
    /// The most nodes that one of its findings concerns.
    spread: usize,
    findings: Vec<Entry<'a, Finding>>,
    rights: Vec<String>,
}

pub(super) fn render(Judged { source, report }: &Judged) -> Result<String> {
    let (groups, lists) = groups(report);
    let notes = report.notes.iter().cloned().chain(text::control_plane_note(report.chosen()));
    let page = Page {
        source,
        report,
        doubts: text::doubts(report),
        is_single: report.stock.nodes.len() == 1,
        notes: notes.collect(),
        sides: [0, 1].map(|index| side(report, index)),
        groups,
        lists,
        cards: cards(report),
        style_hash: hash(STYLE)?,
        script_hash: hash(SCRIPT)?,
    };
    Ok(page.render()?)
}

fn judgement(report: &Report, side: usize) -> &Judgement {
    [&report.stock, &report.scoped][side]
}

/// What the page calls a finding (`f`) or a schedulable pod (`p`).
fn key(what: char, side: usize, index: usize) -> String {
    format!("{what}{}", 2 * index + side)
}

fn side(report: &Report, index: usize) -> Side<'_> {
    let judgement = judgement(report, index);
    let count = |level| judgement.nodes.iter().filter(|node| node.verdict == level).count();
    let nodes = text::listed_by(judgement, judgement.schedulable.len(), |node| &node.schedulable);
    let pods = judgement.schedulable.iter().zip(nodes).enumerate().map(|(id, (item, nodes))| {
        Entry { key: key('p', index, id), place: text::where_at(&nodes), item }
    });
    let mut schedulable = Vec::from_iter(pods);
    schedulable.sort_by_key(|pod| Reverse(pod.item.level));
    Side {
        title: ["Stock", "Scoped"][index],
        is_chosen: report.rules == [Rules::Stock, Rules::Scoped][index],
        verdict: judgement.verdict,
        counts: Level::WORST_FIRST.map(|level| (level, count(level))).into(),
        schedulable,
        unjudged: text::unjudged(judgement),
    }
}

fn groups(report: &Report) -> (Vec<Group<'_>>, Vec<String>) {
    let (mut groups, mut lists, mut known) =
        (BTreeMap::<_, Vec<_>>::new(), Vec::new(), HashMap::new());
    for (stock, scoped) in report.stock.nodes.iter().zip(&report.scoped.nodes) {
        let mut list = |what, of: fn(&NodeReport) -> &[usize]| {
            *known.entry((what, [stock, scoped].map(of))).or_insert_with_key(|(_, both)| {
                let keys =
                    (0..2).flat_map(|side| both[side].iter().map(move |id| key(what, side, *id)));
                lists.push(Vec::from_iter(keys).join(" "));
                lists.len() - 1
            })
        };
        let own = [list('f', |node| &node.findings), list('p', |node| &node.schedulable)];
        let nodes = groups.entry(Reverse([stock.verdict, scoped.verdict])).or_default();
        nodes.push((&*stock.name, own));
    }
    let groups = groups.into_iter().map(|(Reverse(verdicts), nodes)| Group {
        verdicts,
        title: counted(nodes.len(), "node"),
        nodes,
    });
    (groups.collect(), lists)
}

fn cards(report: &Report) -> Vec<Card<'_>> {
    let mut cards: BTreeMap<&str, Card> = BTreeMap::new();
    let is_single = report.stock.nodes.len() == 1;
    for side in 0..2 {
        let judgement = judgement(report, side);
        let nodes = text::listed_by(judgement, judgement.findings.len(), |node| &node.findings);
        for (id, (item, nodes)) in judgement.findings.iter().zip(nodes).enumerate() {
            let name = &judgement.credentials[item.credential].name;
            let column = &mut cards.entry(name).or_default().columns[side];
            (column.level, column.spread) =
                (column.level.max(item.level), column.spread.max(nodes.len()));
            let place = text::where_at(&nodes);
            column.findings.push(Entry { key: key('f', side, id), place, item });
        }
    }
    for side in 0..2 {
        for credential in &judgement(report, side).credentials {
            if is_single && !credential.rights.is_empty() || cards.contains_key(&*credential.name) {
                let column = &mut cards.entry(&credential.name).or_default().columns[side];
                column.rights.extend(text::rights(credential, |_| true));
            }
        }
    }
    let mut cards = Vec::from_iter(cards.into_iter().map(|(name, card)| Card { name, ..card }));
    for column in cards.iter_mut().flat_map(|card| &mut card.columns) {
        column.findings.sort_by_key(|it| (Reverse(it.item.level), it.item.path.len()));
    }
    let chosen = usize::from(report.rules == Rules::Scoped);
    cards.sort_by_key(|card| {
        Reverse(
            [chosen, 1 - chosen].map(|side| (card.columns[side].level, card.columns[side].spread)),
        )
    });
    cards
}

/// How a content security policy names a script or a style.
fn hash(text: &str) -> Result<String> {
    let hex = authority::digest(text);
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
    Ok(BASE64_STANDARD.encode(bytes.collect::<Result<Vec<_>, _>>()?))
}
