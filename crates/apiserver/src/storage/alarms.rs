//! Wakes the streams that a change concerns, and no others.
//!
//! An alarm holds no events, only the position in history of the first that its stream has not
//! read. A client that never reads therefore costs no memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::history::Position;
use super::shelf::Part;

#[derive(Clone, Copy, Hash)]
pub(super) enum Topic<'a> {
    /// That part of any object on a shelf.
    Shelf(&'a str, Part),
    /// The objects on a shelf that are in this namespace, have this name, or are on this node.
    Namespace(&'a str, &'a str),
    Name(&'a str, &'a str),
    OnNode(&'a str, &'a str),
    /// The object on a shelf that has this namespace and name.
    Object(&'a str, &'a str, &'a str),
    /// Anyone may have lost a right.
    Rights,
    /// This node may have lost a right.
    RightsOfNode(&'a str),
    /// The object with this uid, which a token may be bound to, is gone.
    Gone(&'a str),
}

/// A topic in four bytes, so that history can be searched for it quickly. Topics may share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Tag(NonZeroU32);

/// Topics are known by their hash. A collision only wakes a stream that then finds nothing to do.
#[derive(Default)]
pub(super) struct Alarms {
    hasher: RandomState,
    next_id: AtomicU64,
    by_topic: Mutex<HashMap<u64, HashMap<u64, Arc<Bell>>>>,
}

struct Bell {
    rung: Notify,
    first_unread: AtomicU64,
}

const NOTHING_UNREAD: Position = Position::MAX;

/// One stream's subscription, until it is dropped.
pub(super) struct Alarm {
    alarms: Arc<Alarms>,
    id: u64,
    topics: Vec<u64>,
    bell: Arc<Bell>,
}

impl Alarms {
    pub(super) fn set<'a>(self: &Arc<Self>, topics: impl IntoIterator<Item = Topic<'a>>) -> Alarm {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let bell = Arc::new(Bell { rung: Notify::new(), first_unread: NOTHING_UNREAD.into() });
        let topics: Vec<_> = topics.into_iter().map(|topic| self.hasher.hash_one(topic)).collect();
        let mut by_topic = self.by_topic.lock();
        for topic in &topics {
            by_topic.entry(*topic).or_default().insert(id, Arc::clone(&bell));
        }
        Alarm { alarms: Arc::clone(self), id, topics, bell }
    }

    pub(super) fn tag(&self, topic: Topic) -> Tag {
        Tag(NonZeroU32::MIN | self.hasher.hash_one(topic) as u32)
    }

    /// Tells those who follow `topic` of the change at `position`.
    pub(super) fn ring(&self, topic: Topic, position: Position) {
        let by_topic = self.by_topic.lock();
        for bell in by_topic.get(&self.hasher.hash_one(topic)).into_iter().flat_map(HashMap::values)
        {
            bell.ring(position);
        }
    }
}

impl Bell {
    fn ring(&self, position: Position) {
        // The world's lock orders this against the stream's reading.
        self.first_unread.fetch_min(position, Ordering::Relaxed);
        self.rung.notify_one();
    }
}

impl Alarm {
    pub(super) async fn rung(&self) {
        self.bell.rung.notified().await;
    }

    /// Where to start reading history, if anything has happened since the last call.
    pub(super) fn take_unread(&self) -> Option<Position> {
        Some(self.bell.first_unread.swap(NOTHING_UNREAD, Ordering::Relaxed))
            .filter(|&first| first != NOTHING_UNREAD)
    }

    pub(super) fn leave_unread(&self, position: Position) {
        self.bell.ring(position);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let mut by_topic = self.alarms.by_topic.lock();
        for topic in &self.topics {
            if let Some(bells) = by_topic.get_mut(topic) {
                bells.remove(&self.id);
                if bells.is_empty() {
                    by_topic.remove(topic);
                }
            }
        }
    }
}
