//! The current objects of one resource.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use store::Revision;

use super::Object;
use super::filter::Scope;
use crate::catalog::Served;

type ByPath = BTreeMap<Arc<str>, Arc<Object>>;

#[derive(Default)]
pub(super) struct Shelf {
    objects: ByPath,
    by_node: HashMap<Box<str>, ByPath>,
    /// For each [`Part`].
    marks: [Marks; 2],
}

/// How much of a shelf's objects a kind shows.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Part {
    Whole,
    Excerpt,
}

/// Where a part's changes lie in history.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    /// The newest since the server started.
    pub(super) changed: Revision,
    /// The newest that history lacks. A busy resource thus does not expire the watches of a quiet one.
    pub(super) forgotten: Revision,
}

impl Part {
    pub(super) fn shown_by(served: &Served) -> Self {
        if served.is_excerpt() { Self::Excerpt } else { Self::Whole }
    }
}

impl Shelf {
    pub(super) fn marks(&self, part: Part) -> Marks {
        self.marks[part as usize]
    }

    pub(super) fn marks_mut(&mut self, part: Part) -> &mut Marks {
        &mut self.marks[part as usize]
    }

    pub(super) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(super) fn get(&self, path: &str) -> Option<&Arc<Object>> {
        self.objects.get(path)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// Puts `new` at `path`, or empties the place, and returns what was there.
    pub(super) fn replace(&mut self, path: &str, new: Option<&Arc<Object>>) -> Option<Arc<Object>> {
        let old = self.objects.remove(path);
        if let Some(old) = &old
            && let Some(on_node) = self.by_node.get_mut(&old.node)
        {
            on_node.remove(path);
            if on_node.is_empty() {
                self.by_node.remove(&old.node);
            }
        }
        if let Some(new) = new {
            self.objects.insert(Arc::clone(&new.path), Arc::clone(new));
            if !new.node.is_empty() {
                self.by_node
                    .entry(new.node.clone())
                    .or_default()
                    .insert(Arc::clone(&new.path), Arc::clone(new));
            }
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
