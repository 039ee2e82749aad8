//! Recent changes, in order. Watches read their events here, and paged lists their snapshots.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use objects::edit::Edit;
use store::Revision;
use tokio::time::Instant;

use super::Object;
use super::alarms::Tag;
use super::shelf::Part;
use super::text::Text;

/// What one change costs beyond the version that it replaced.
const OVERHEAD: usize = 1024;
/// A larger cluster changes faster, and takes longer to list.
const OBJECTS_PER_BUDGET: usize = 100_000;

/// How much history is kept. A watch or a page that needs more gets 410.
#[derive(Clone, Copy, Debug)]
pub struct HistoryLimits {
    /// The bytes of replaced versions, and as many again for each 100,000 objects.
    pub bytes: usize,
    pub age: Duration,
}

impl Default for HistoryLimits {
    fn default() -> Self {
        Self { bytes: 32 << 20, age: Duration::from_secs(5 * 60) }
    }
}

pub(crate) struct Change {
    pub(super) shelf: String,
    pub(crate) revision: Revision,
    pub(super) old: Option<Arc<Object>>,
    pub(super) new: Option<Arc<Object>>,
    at: Instant,
    farewell: OnceLock<Text>,
    is_in_excerpt: bool,
}

impl Change {
    pub(super) fn new(
        shelf: String,
        revision: Revision,
        old: Option<Arc<Object>>,
        new: Option<Arc<Object>>,
    ) -> Self {
        let is_in_excerpt = match (&old, &new) {
            (Some(old), Some(new)) => !old.has_excerpt_of(new),
            _ => old.iter().chain(&new).any(|object| object.excerpt.is_some()),
        };
        let (at, farewell) = (Instant::now(), OnceLock::new());
        Self { shelf, revision, old, new, at, farewell, is_in_excerpt }
    }

    /// Whether only its key is known. Whoever would need it must list again.
    pub(super) fn is_withheld(&self) -> bool {
        self.old.is_none() && self.new.is_none()
    }

    /// `old` under this change's own version: what a watcher gets when it is deleted or leaves the
    /// selector. Encoded once, however many watch.
    pub(super) fn farewell(&self, old: &Object) -> Bytes {
        let encode = || {
            let mut document = old.document();
            document.set("/metadata/resourceVersion", self.revision.to_string());
            old.text.successor(crate::reply::encode(&document))
        };
        self.farewell.get_or_init(encode).json()
    }

    /// The parts of its shelf in which the change shows.
    pub(super) fn parts(&self) -> &'static [Part] {
        if self.is_in_excerpt { &[Part::Whole, Part::Excerpt] } else { &[Part::Whole] }
    }

    fn cost(&self) -> usize {
        OVERHEAD + self.old.as_ref().map_or(0, |old| old.kept_bytes())
    }
}

/// A change's place among all those since the server started.
pub(super) type Position = u64;

/// A change, with what searches need beside it, so that they follow no pointers.
struct Slot {
    revision: Revision,
    /// Of its topics: two parts, three ways to name it, and two nodes.
    tags: [Option<Tag>; 7],
    change: Arc<Change>,
}

pub(super) struct History {
    slots: VecDeque<Slot>,
    /// The last change that has each tag. Most watches have missed nothing, and need not search.
    newest: HashMap<Tag, Position>,
    first: Position,
    cost: usize,
    limits: HistoryLimits,
}

impl History {
    pub(super) fn new(limits: HistoryLimits) -> Self {
        Self { slots: VecDeque::new(), newest: HashMap::new(), first: 0, cost: 0, limits }
    }

    /// The position that the next change will have.
    pub(super) fn end(&self) -> Position {
        self.first + self.slots.len() as u64
    }

    pub(super) fn push(&mut self, change: Arc<Change>, its_tags: impl Iterator<Item = Tag>) {
        let mut tags = [None; 7];
        for (index, tag) in its_tags.enumerate() {
            tags[index] = Some(tag);
            self.newest.insert(tag, self.end());
        }
        self.cost += change.cost();
        self.slots.push_back(Slot { revision: change.revision, tags, change });
    }

    /// Drops and returns the oldest commits, while they are past the limits for so many `objects`.
    pub(super) fn trim(&mut self, objects: usize) -> Vec<Arc<Change>> {
        let budget = self.limits.bytes.saturating_mul(1 + objects / OBJECTS_PER_BUDGET);
        let mut dropped = Vec::<Arc<Change>>::new();
        while let Some(oldest) = self.slots.pop_front_if(|oldest| {
            self.cost > budget
                || oldest.change.at.elapsed() > self.limits.age
                || dropped.last().is_some_and(|last| last.revision == oldest.revision)
        }) {
            for tag in oldest.tags.iter().flatten() {
                if self.newest.get(tag) == Some(&self.first) {
                    self.newest.remove(tag);
                }
            }
            self.cost -= oldest.change.cost();
            self.first += 1;
            dropped.push(oldest.change);
        }
        dropped
    }

    /// The position of the first change that is still kept and follows `revision`.
    pub(super) fn after(&self, revision: Revision) -> Position {
        if self.slots.back().is_none_or(|last| last.revision <= revision) {
            return self.end();
        }
        self.first + self.slots.partition_point(|slot| slot.revision <= revision) as u64
    }

    /// Where a watch of `shelf` that saw `revision` goes on from. One write can charge several
    /// quotas, and its client may have been cut off among them: they are sent again, not skipped.
    pub(super) fn resumable(&self, shelf: &str, revision: Revision) -> Revision {
        let before = Revision(revision.0.saturating_sub(1));
        let mut shared = (self.since(before))
            .take_while(|change| change.revision == revision)
            .filter(|change| change.shelf == shelf);
        if shared.nth(1).is_some() { before } else { revision }
    }

    /// The changes that are still kept and follow `revision`.
    pub(super) fn since(&self, revision: Revision) -> impl Iterator<Item = &Arc<Change>> {
        let skipped = (self.after(revision) - self.first) as usize;
        self.slots.range(skipped..).map(|slot| &slot.change)
    }

    /// The changes from `position` on that may have a topic, unless the one there has been dropped.
    pub(super) fn tagged(
        &self,
        tag: Tag,
        position: Position,
    ) -> Option<impl Iterator<Item = (Position, &Arc<Change>)>> {
        let skipped = usize::try_from(position.checked_sub(self.first)?).ok()?;
        let end = self.newest.get(&tag).map_or(0, |newest| (newest + 1 - self.first) as usize);
        let slots = (position..).zip(self.slots.range(skipped.min(end)..end));
        let tagged = slots.filter(move |(_, slot)| slot.tags.contains(&Some(tag)));
        Some(tagged.map(|(position, slot)| (position, &slot.change)))
    }
}
