//! Which rows of the log belong to which key. It is built when the store opens, and holds no value.

use std::collections::{BTreeMap, BTreeSet};

use super::row::{Row, RowId};
use crate::{Revision, Span};

/// Keys are copied in, since one that came with a request would keep the whole request alive.
#[derive(Default)]
pub(super) struct Index {
    keys: BTreeMap<Box<[u8]>, History>,
    leased: BTreeMap<i64, BTreeSet<Box<[u8]>>>,
}

/// All but the value of a key that exists.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    pub(super) created: Revision,
    pub(super) modified: Revision,
    pub(super) version: u64,
    pub(super) lease: i64,
}

/// A key that existed at some revision.
pub(super) struct Found<'a> {
    pub(super) key: &'a [u8],
    pub(super) row: RowId,
    /// Present if the key has not changed since.
    pub(super) head: Option<Head>,
}

struct History {
    head: Option<Head>,
    /// Oldest first.
    versions: Vec<Version>,
}

#[derive(Clone, Copy)]
struct Version {
    revision: Revision,
    row: RowId,
    deletes: bool,
}

impl Index {
    pub(super) fn head(&self, key: &[u8]) -> Option<Head> {
        self.keys.get(key)?.head
    }

    /// The keys in `span` as they were at `revision`, in order.
    pub(super) fn find<'a>(
        &'a self,
        span: &Span,
        revision: Revision,
    ) -> impl Iterator<Item = Found<'a>> + use<'a> {
        self.keys.range::<[u8], _>(span.bounds()).filter_map(move |(key, history)| {
            let seen = history.through(revision);
            let version = seen.last().filter(|version| !version.deletes)?;
            let head = history.head.filter(|_| seen.len() == history.versions.len());
            Some(Found { key, row: version.row, head })
        })
    }

    pub(super) fn leased(&self, lease: i64) -> impl Iterator<Item = &[u8]> {
        self.leased.get(&lease).into_iter().flatten().map(|key| &**key)
    }

    /// Records the newest change to a key.
    pub(super) fn push(&mut self, row: &Row, id: RowId) {
        let Row { created, revision, version, lease, .. } = *row;
        let head = row.value.as_ref().map(|_| Head { created, modified: revision, version, lease });
        let version = Version { revision, row: id, deletes: head.is_none() };
        let old = if let Some(history) = self.keys.get_mut(&row.key[..]) {
            history.versions.push(version);
            std::mem::replace(&mut history.head, head)
        } else {
            self.keys.insert(row.key[..].into(), History { head, versions: vec![version] });
            None
        };
        self.move_lease(&row.key, old, head);
    }

    /// Takes the last [`push`](Self::push) of a key back, given the head that it replaced.
    pub(super) fn pop(&mut self, key: &[u8], head: Option<Head>) {
        let Some(history) = self.keys.get_mut(key) else { return };
        history.versions.pop();
        let undone = std::mem::replace(&mut history.head, head);
        if history.versions.is_empty() {
            self.keys.remove(key);
        }
        self.move_lease(key, undone, head);
    }

    /// The rows of a key that no read at `through` can see, and no watch from `through`.
    pub(super) fn obsolete(&self, key: &[u8], through: Revision) -> impl Iterator<Item = RowId> {
        let versions = self.keys.get(key).map(|history| history.obsolete(through));
        versions.into_iter().flatten().map(|version| version.row)
    }

    /// Forgets what [`obsolete`](Self::obsolete) lists.
    pub(super) fn trim(&mut self, key: &[u8], through: Revision) {
        let Some(history) = self.keys.get_mut(key) else { return };
        history.versions.drain(..history.obsolete(through).len());
        history.versions.shrink_to(2 * history.versions.len());
        if history.versions.is_empty() {
            self.keys.remove(key);
        }
    }

    fn move_lease(&mut self, key: &[u8], from: Option<Head>, to: Option<Head>) {
        let [from, to] = [from, to].map(|head| head.map_or(0, |head| head.lease));
        if let Some(keys) = self.leased.get_mut(&from) {
            keys.remove(key);
            if keys.is_empty() {
                self.leased.remove(&from);
            }
        }
        if to != 0 {
            self.leased.entry(to).or_default().insert(key.into());
        }
    }
}

impl History {
    fn through(&self, revision: Revision) -> &[Version] {
        &self.versions[..self.versions.partition_point(|version| version.revision <= revision)]
    }

    fn obsolete(&self, through: Revision) -> &[Version] {
        match self.through(through) {
            [before @ .., last] if !last.deletes || last.revision == through => before,
            all => all,
        }
    }
}
