//! The current objects of one resource.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use store::Revision;

use super::filter::Scope;
use super::{Object, key};
use crate::catalog::Served;

/// From this many objects on, a shelf saves memory at some cost in time.
const CROWD: usize = 5000;

type ByPath = BTreeMap<Arc<str>, Arc<Object>>;

#[derive(Default)]
pub(super) struct Shelf {
    objects: ByPath,
    by_node: HashMap<Box<str>, ByPath>,
    /// For each [`Part`], the newest change that history lacks. A busy resource thus does not
    /// expire the watches of a quiet one.
    forgotten: [Revision; 2],
}

/// How much of a shelf's objects a kind shows.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Part {
    Whole,
    Excerpt,
}

impl Part {
    pub(super) fn shown_by(served: &Served) -> Self {
        if served.is_excerpt() { Self::Excerpt } else { Self::Whole }
    }
}

impl Shelf {
    pub(super) fn forgotten(&self, part: Part) -> Revision {
        self.forgotten[part as usize]
    }

    /// Notes that history has dropped a change. If that is not its commit's first on this shelf, a
    /// client that saw the revision may have been cut off between the two.
    pub(super) fn forget(&mut self, part: Part, revision: Revision) {
        let forgotten = &mut self.forgotten[part as usize];
        *forgotten = Revision(revision.0 + u64::from(*forgotten >= revision));
    }

    pub(super) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.len() >= CROWD
    }

    /// What to pack the object at `path` against. Replicas sort side by side. Other namespaces are
    /// left out, so that nothing about an object depends on what its readers may not see.
    pub(super) fn models_for(&self, path: &str) -> Vec<Bytes> {
        if !self.is_crowded() {
            return Vec::new();
        }
        let beside = |bounds: (Bound<&str>, Bound<&str>)| self.objects.range::<str, _>(bounds);
        let before = beside((Bound::Unbounded, Bound::Excluded(path))).next_back();
        let after = beside((Bound::Excluded(path), Bound::Unbounded)).next();
        let neighbours = before.into_iter().chain(after).map(|(_, object)| object);
        let akin = neighbours.filter(|object| object.namespace() == key::split(path).0);
        akin.map(|object| object.text.model()).collect()
    }

    pub(super) fn get(&self, path: &str) -> Option<&Arc<Object>> {
        self.objects.get(path)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// Puts `new` at `path`, or empties the place, and returns what was there.
    pub(super) fn replace(&mut self, path: &str, new: Option<&Arc<Object>>) -> Option<Arc<Object>> {
        let old = match new {
            Some(new) => self.objects.insert(Arc::clone(&new.path), Arc::clone(new)),
            None => self.objects.remove(path),
        };
        if let Some(old) = &old
            && let Some(on_node) = self.by_node.get_mut(&old.node)
        {
            on_node.remove(path);
            if on_node.is_empty() {
                self.by_node.remove(&old.node);
            }
        }
        if let Some(new) = new.filter(|new| !new.node.is_empty()) {
            let on_node = self.by_node.entry(new.node.clone()).or_default();
            on_node.insert(Arc::clone(&new.path), Arc::clone(new));
        }
        old
    }

    /// In order, the objects past `after` that may be in `scope`, through the narrowest index.
    pub(super) fn candidates<'a>(
        &'a self,
        scope: &Scope,
        after: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let objects = match scope.node.as_str() {
            "" => Some(&self.objects),
            node => self.by_node.get(node),
        };
        let prefix = scope.prefix.clone();
        let from = if after < prefix.as_str() {
            Bound::Included(prefix.as_str())
        } else {
            Bound::Excluded(after)
        };
        let range = objects.map(|objects| objects.range::<str, _>((from, Bound::Unbounded)));
        range
            .into_iter()
            .flatten()
            .take_while(move |(path, _)| path.starts_with(&prefix))
            .map(|(_, object)| object)
    }
}
