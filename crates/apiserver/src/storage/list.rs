//! Lists, in pages that all come from one snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use objects::selector::LabelSelector;
use store::Revision;

use super::shelf::{Part, Shelf};
use super::world::{World, too_old};
use super::{Access, Object};
use crate::error::Result;

/// Where a page starts.
#[derive(Default)]
pub(crate) struct Cursor {
    /// The snapshot; the present, if there is none.
    pub(crate) revision: Option<Revision>,
    /// The path of the last object on the page before.
    pub(crate) after: String,
}

pub(crate) struct Page {
    pub(crate) revision: Revision,
    pub(crate) objects: Vec<Arc<Object>>,
    /// Where the next page starts, unless this is the last.
    pub(crate) next: Option<Cursor>,
    /// How many objects follow this page, where that is known without looking at them.
    pub(crate) rest: Option<usize>,
}

impl Access {
    pub(crate) fn list(
        &self,
        labels: &LabelSelector,
        cursor: &Cursor,
        limit: Option<usize>,
    ) -> Result<Page> {
        let world = self.storage.world.read();
        world.confirm(self.caller(), self.permit())?;
        self.list_in(&world, labels, cursor, limit)
    }

    pub(super) fn list_in(
        &self,
        world: &World,
        labels: &LabelSelector,
        cursor: &Cursor,
        limit: Option<usize>,
    ) -> Result<Page> {
        let shelf = &self.served().shelf;
        let revision = cursor.revision.unwrap_or(world.revision);
        world.remembers(shelf, Part::Whole, revision)?;

        // The snapshot is the present with the later changes undone: for each path that has changed
        // since, what its first such change replaced.
        let mut undone = BTreeMap::new();
        for change in world.history.since(revision).filter(|change| change.shelf == *shelf) {
            let object = change.old.as_ref().or(change.new.as_ref());
            let object = object.ok_or_else(|| too_old(revision, change.revision))?;
            undone.entry(&*object.path).or_insert(change.old.as_ref());
        }

        let limit = limit.unwrap_or(usize::MAX);
        let selected = |object: &&Arc<Object>| self.selects(&world.policy, labels, object);
        let present = world
            .shelves
            .get(shelf)
            .into_iter()
            .flat_map(|shelf| shelf.candidates(&self.scope(), &cursor.after));
        let unchanged =
            present.filter(|object| !undone.contains_key(&*object.path)).filter(selected);
        let restored = undone
            .values()
            .flatten()
            .copied()
            .filter(|object| *object.path > *cursor.after)
            .filter(selected);
        let mut objects: Vec<_> =
            unchanged.take(limit.saturating_add(1)).chain(restored).cloned().collect();
        if !undone.is_empty() {
            objects.sort_by(|a, b| a.path.cmp(&b.path));
        }

        let has_more = objects.len() > limit;
        objects.truncate(limit);
        let last = objects.last().filter(|_| has_more);
        let next =
            last.map(|last| Cursor { revision: Some(revision), after: last.path.to_string() });
        let is_whole_shelf = cursor.after.is_empty() && undone.is_empty() && self.takes_all(labels);
        let all = world.shelves.get(shelf).filter(|_| is_whole_shelf).map(Shelf::len);
        let rest = all.map(|all| all - objects.len());
        Ok(Page { revision, objects, next, rest })
    }

    /// Whether its kind has so many objects that reading them all takes seconds.
    pub(crate) fn is_crowded(&self) -> bool {
        self.storage.world.read().shelves.get(&self.served().shelf).is_some_and(Shelf::is_crowded)
    }

    fn takes_all(&self, labels: &LabelSelector) -> bool {
        let target = self.target();
        (self.namespace().is_empty() && target.name.is_empty())
            && (labels.is_empty() && target.fields.is_empty())
            && self.permit().conditions().is_empty()
    }
}
