//! A queue in which groups take turns, and so do the groups within each. No I/O.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

/// All its items must be at the same depth.
pub(super) struct Fair<T> {
    items: BTreeMap<u64, T>,
    /// None of them is empty.
    groups: BTreeMap<u64, Self>,
    /// The group that had the last turn.
    last: u64,
}

impl<T> Default for Fair<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), groups: BTreeMap::new(), last: 0 }
    }
}

impl<T> Fair<T> {
    /// Within the innermost group, the lowest `rank` goes first.
    pub(super) fn push(&mut self, path: &[u64], rank: u64, item: T) {
        let group = path.iter().fold(self, |group, key| group.groups.entry(*key).or_default());
        group.items.insert(rank, item);
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let mut turns = self.groups.range((Excluded(self.last), Unbounded)).chain(&self.groups);
        let Some((&key, _)) = turns.next() else { return Some(self.items.pop_first()?.1) };
        self.last = key;
        self.take_from(key, Self::pop)
    }

    pub(super) fn remove(&mut self, path: &[u64], rank: u64) -> Option<T> {
        match path {
            [] => self.items.remove(&rank),
            [key, rest @ ..] => self.take_from(*key, |group| group.remove(rest, rank)),
        }
    }

    fn take_from(&mut self, key: u64, take: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let group = self.groups.get_mut(&key)?;
        let item = take(group);
        if group.items.is_empty() && group.groups.is_empty() {
            self.groups.remove(&key);
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a group, a group within it, and a number.
    fn queue(words: &'static str) -> Fair<&'static str> {
        let mut queue = Fair::default();
        for (rank, word) in (0..).zip(words.split(' ')) {
            queue.push(&[word.as_bytes()[0].into(), word.as_bytes()[1].into()], rank, word);
        }
        queue
    }

    fn drained(mut queue: Fair<&str>) -> String {
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert!(queue.groups.is_empty());
        order.join(" ")
    }

    #[test]
    fn neither_many_items_nor_many_members_bring_a_group_more_turns() {
        for (arrivals, departures) in [
            ("Aa1 Aa2 Aa3", "Aa1 Aa2 Aa3"),
            ("Aa1 Aa2 Aa3 Ab1", "Aa1 Ab1 Aa2 Aa3"),
            ("Aa1 Ab1 Ac1 Ad1 Ba1 Ba2", "Aa1 Ba1 Ab1 Ba2 Ac1 Ad1"),
            ("Ca1 Ca2 Ca3 Ba1 Aa1 Aa2", "Aa1 Ba1 Ca1 Aa2 Ca2 Ca3"),
        ] {
            assert_eq!(drained(queue(arrivals)), departures);
        }
    }

    #[test]
    fn an_item_that_leaves_leaves_nothing_behind() {
        let mut queue = queue("Aa1 Ba1 Ba2");
        let path = |group: u8| [group.into(), b'a'.into()];
        assert_eq!(queue.remove(&path(b'A'), 0), Some("Aa1"));
        assert_eq!(queue.remove(&path(b'A'), 0), None);
        assert_eq!(queue.remove(&path(b'B'), 2), Some("Ba2"));
        assert_eq!(drained(queue), "Ba1");
    }
}
