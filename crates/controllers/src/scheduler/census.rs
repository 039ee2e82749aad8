//! Counts neighbours, for pod affinity and topology spread.
//!
//! Replicas ask the same questions, so each is counted once in a plan and then kept up to date.

use std::collections::HashMap;

use super::affinity::{Presence, Selection, Spread, Stance, Term};
use super::cluster::Cluster;
use super::misfit::Misfit;
use super::node::Node;
use super::pod::Waiting;

/// A number of pods for each node, in the order of [`Census::nodes`].
type PerNode = Vec<i64>;

/// The pods on the nodes, with those that the plan in hand has put there.
pub(super) struct Census<'a> {
    cluster: &'a Cluster,
    nodes: &'a [&'a Node],
    planned: Vec<(usize, &'a str, &'a Presence)>,
    selected: HashMap<&'a Selection, PerNode>,
    /// How many pods hold each term.
    holders: HashMap<&'a Term, PerNode>,
}

/// What the other pods mean for one that is to be placed.
#[derive(Default)]
pub(super) struct Surroundings<'a> {
    limits: Vec<(Domains<'a>, Limit)>,
    /// With the weight of each pod in a domain.
    attractions: Vec<(Domains<'a>, i64)>,
    crowds: Vec<Domains<'a>>,
}

/// A number of pods for each value of one node label.
struct Domains<'a> {
    key: &'a str,
    counts: HashMap<&'a str, i64>,
}

enum Limit {
    AtLeast(i64),
    Refused,
    Shunned,
    AtMost(i64),
}

impl<'a> Census<'a> {
    pub(super) fn new(cluster: &'a Cluster, nodes: &'a [&'a Node]) -> Self {
        let (selected, holders) = Default::default();
        let mut census = Self { cluster, nodes, planned: Vec::new(), selected, holders };
        for (index, node) in nodes.iter().enumerate() {
            cluster.holders_of_terms(&node.name).for_each(|pod| census.add_terms(index, pod));
        }
        census
    }

    /// Notes that the plan puts a pod on the node at `index`.
    pub(super) fn add(&mut self, index: usize, namespace: &'a str, pod: &'a Presence) {
        self.planned.push((index, namespace, pod));
        self.add_terms(index, pod);
        for (selection, counts) in &mut self.selected {
            counts[index] += i64::from(self.cluster.covers(selection, namespace, pod));
        }
    }

    fn add_terms(&mut self, index: usize, pod: &'a Presence) {
        for term in &pod.terms {
            self.holders.entry(term).or_insert_with(|| vec![0; self.nodes.len()])[index] += 1;
        }
    }

    pub(super) fn surroundings(&mut self, namespace: &str, pod: &'a Waiting) -> Surroundings<'a> {
        let (cluster, nodes) = (self.cluster, self.nodes);
        let covers_pod = |selection| cluster.covers(selection, namespace, &pod.presence);
        let mut found = Surroundings::default();
        for term in &pod.presence.terms {
            let domains = Domains::sum(&term.topology_key, nodes, self.count(&term.pods), |_| true);
            match term.stance {
                Stance::Requires => {
                    // The first of a group that keeps together has to start somewhere.
                    let is_first =
                        domains.counts.values().all(|n| *n == 0) && covers_pod(&term.pods);
                    found.limits.push((domains, Limit::AtLeast(i64::from(!is_first))));
                }
                Stance::Refuses => found.limits.push((domains, Limit::Refused)),
                Stance::Prefers(weight) => found.attractions.push((domains, weight)),
            }
        }
        for spread in &pod.spreads {
            let takes_part = |node: &Node| takes_part(node, spread, pod);
            let domains =
                Domains::sum(&spread.topology_key, nodes, self.count(&spread.pods), takes_part);
            if spread.is_required {
                let least = domains.counts.values().min().copied();
                let least = least.filter(|_| domains.counts.len() >= spread.min_domains);
                let most =
                    least.unwrap_or(0) + spread.max_skew - i64::from(covers_pod(&spread.pods));
                found.limits.push((domains, Limit::AtMost(most)));
            } else {
                found.crowds.push(domains);
            }
        }
        for (term, holders) in self.holders.iter().filter(|(term, _)| covers_pod(&term.pods)) {
            let domains = Domains::sum(&term.topology_key, nodes, holders, |_| true);
            match term.stance {
                Stance::Requires => found.attractions.push((domains, 1)),
                Stance::Refuses => found.limits.push((domains, Limit::Shunned)),
                Stance::Prefers(weight) => found.attractions.push((domains, weight)),
            }
        }
        found
    }

    fn count(&mut self, selection: &'a Selection) -> &PerNode {
        self.selected.entry(selection).or_insert_with(|| {
            let placed = self.nodes.iter().enumerate().flat_map(|(index, node)| {
                self.cluster
                    .tenants(&node.name)
                    .map(move |(namespace, pod)| (index, namespace, pod))
            });
            let mut counts = vec![0; self.nodes.len()];
            for (index, namespace, pod) in placed.chain(self.planned.iter().copied()) {
                counts[index] += i64::from(self.cluster.covers(selection, namespace, pod));
            }
            counts
        })
    }
}

/// Whether a node is among those over which a pod is spread.
fn takes_part(node: &Node, spread: &Spread, pod: &Waiting) -> bool {
    let mut alike = pod.spreads.iter().filter(|other| other.is_required == spread.is_required);
    alike.all(|other| node.label(&other.topology_key).is_some())
        && (!spread.honours_choice || pod.choice.allows(node))
        && !(spread.honours_taints && pod.untolerated(node).any(|taint| taint.forbids()))
}

impl<'a> Domains<'a> {
    fn sum(
        key: &'a str,
        nodes: &[&'a Node],
        pods: &PerNode,
        counts: impl Fn(&Node) -> bool,
    ) -> Self {
        let mut domains = Self { key, counts: HashMap::new() };
        for (node, pods) in nodes.iter().zip(pods).filter(|(node, _)| counts(node)) {
            if let Some(value) = node.label(key) {
                *domains.counts.entry(value).or_default() += pods;
            }
        }
        domains
    }

    /// `None` for a node that lacks the label, and so is in no domain.
    fn around(&self, node: &Node) -> Option<i64> {
        node.label(self.key).map(|value| self.counts.get(value).copied().unwrap_or(0))
    }
}

impl Surroundings<'_> {
    /// The first rule that keeps the pod from `node`.
    pub(super) fn misfit(&self, node: &Node) -> Option<Misfit<'static>> {
        self.limits.iter().find_map(|(domains, limit)| match (limit, domains.around(node)) {
            (Limit::AtLeast(least), pods) if pods < Some(*least) => Some(Misfit::Lonely),
            (Limit::Refused, Some(1..)) => Some(Misfit::Refused),
            (Limit::Shunned, Some(1..)) => Some(Misfit::Shunned),
            (Limit::AtMost(_), None) => Some(Misfit::NoDomain),
            (Limit::AtMost(most), Some(pods)) if pods > *most => Some(Misfit::Skewed),
            _ => None,
        })
    }

    /// The weight of the preferred neighbours around `node`, less that of the unwanted ones.
    pub(super) fn attraction(&self, node: &Node) -> i64 {
        let each = self.attractions.iter();
        each.map(|(domains, weight)| weight * domains.around(node).unwrap_or(0)).sum()
    }

    /// How many of the pods that should be spread are around `node`. Being in no domain is worst.
    pub(super) fn crowding(&self, node: &Node) -> i64 {
        self.crowds
            .iter()
            .map(|domains| domains.around(node))
            .sum::<Option<_>>()
            .unwrap_or(i64::MAX)
    }
}
