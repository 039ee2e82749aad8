//! Hands each node a range of pod addresses that overlaps no other node's.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use ipnet::Ipv4Net;
use objects::ranges::NODE_PREFIX;

pub(super) struct Ranges {
    /// The addresses that are handed out.
    pub(super) all: Ipv4Net,
    /// What each node has, whoever gave it that, or is about to be given.
    taken: HashMap<String, Ipv4Net>,
    /// The nodes for which nothing was left.
    waiting: BTreeSet<String>,
}

impl Ranges {
    pub(super) fn within(all: Ipv4Net) -> Self {
        Self { all, taken: HashMap::new(), waiting: BTreeSet::new() }
    }

    /// Notes the ranges that a node's object shows, which then never change.
    pub(super) fn note(&mut self, node: &str, ranges: &[String]) {
        if let Some(range) = ranges.iter().find_map(|range| range.parse().ok()) {
            self.taken.insert(node.into(), range);
        }
    }

    /// Frees the range of a node that is gone, and returns the nodes that may now get one.
    pub(super) fn release(&mut self, node: &str) -> impl Iterator<Item = String> + use<> {
        self.waiting.remove(node);
        self.taken.remove(node).map(|_| mem::take(&mut self.waiting)).into_iter().flatten()
    }

    /// The range for a node that shows none. It stays the same, as a failed write may have worked.
    pub(super) fn reserve(&mut self, node: &str) -> Option<Ipv4Net> {
        let range = self.taken.get(node).copied().or_else(|| self.first_free());
        match range {
            Some(range) => _ = self.taken.insert(node.into(), range),
            None => _ = self.waiting.insert(node.into()),
        }
        range
    }

    fn first_free(&self) -> Option<Ipv4Net> {
        let mut taken = Vec::from_iter(self.taken.values());
        taken.sort_unstable_by_key(|range| range.network());
        let mut taken = taken.into_iter().peekable();
        self.all.subnets(NODE_PREFIX).ok()?.find(|range| {
            while taken.next_if(|taken| taken.broadcast() < range.network()).is_some() {}
            taken.peek().is_none_or(|taken| range.broadcast() < taken.network())
        })
    }
}
