//! One client's place in history.

use std::sync::Arc;

use bytes::Bytes;
use objects::selector::LabelSelector;
use store::Revision;

use super::alarms::Tag;
use super::history::Change;
use super::shelf::Part;
use super::world::too_old;
use super::{Access, Cursor, Guard, Object};
use crate::error::{ApiError, Result};
use crate::limits::CHUNK_BYTES;

/// What a watch begins with.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// The objects that exist, and then what changes.
    WithState,
    /// What changes from now on.
    Now,
    /// What changed after this revision.
    After(Revision),
}

pub(crate) enum Event {
    Added(Arc<Object>),
    /// What the object is, and what it was.
    Modified(Arc<Object>, Arc<Object>),
    /// The object is gone, or has left the selector.
    Deleted(Arc<Object>, Arc<Change>),
}

impl Event {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Added(_) => "ADDED",
            Self::Modified(..) => "MODIFIED",
            Self::Deleted(..) => "DELETED",
        }
    }

    pub(crate) fn object(&self) -> &Object {
        let (Self::Added(object) | Self::Modified(object, _) | Self::Deleted(object, _)) = self;
        object
    }

    /// The object's stored form, under the version of this event.
    pub(crate) fn json(&self) -> Bytes {
        match self {
            Self::Deleted(old, change) => change.farewell(old),
            _ => self.object().json(),
        }
    }
}

pub(crate) struct Watch {
    guard: Guard,
    /// Of the topic that all its events have.
    tag: Tag,
    labels: LabelSelector,
    /// The objects of the initial state that have yet to be sent.
    state: std::vec::IntoIter<Arc<Object>>,
    /// Every event up to this revision has been handed out.
    reached: Revision,
    /// The world's, when the watch began.
    horizon: Revision,
}

impl Access {
    pub(crate) fn watch(self, labels: LabelSelector, start: Start) -> Result<Watch> {
        let storage = Arc::clone(&self.storage);
        // While this is held the feed cannot move, so nothing falls between the state and the alarm.
        let world = storage.world.read();
        let (alarm, tag) = (self.set_alarm(Some(self.topic())), storage.alarms.tag(self.topic()));
        let (state, reached) = match start {
            Start::WithState => {
                (self.list_in(&world, &labels, &Cursor::default(), None)?.objects, world.revision)
            }
            Start::Now => (Vec::new(), world.revision),
            Start::After(revision) => {
                let (shelf, part) = (&self.served().shelf, Part::shown_by(self.served()));
                world.remembers(shelf, part, revision)?;
                let revision = world.history.resumable(shelf, revision).max(world.horizon);
                let missed = world.history.tagged(tag, world.history.after(revision));
                if let Some((first, _)) = missed.into_iter().flatten().next() {
                    alarm.leave_unread(first);
                }
                (Vec::new(), revision)
            }
        };
        Ok(Watch {
            guard: Guard { access: self, alarm },
            tag,
            labels,
            state: state.into_iter(),
            reached,
            horizon: world.horizon,
        })
    }
}

impl Watch {
    pub(crate) fn access(&self) -> &Access {
        &self.guard.access
    }

    /// The revision from which a client could resume, once the initial state has been handed out.
    pub(crate) fn reached(&self) -> Revision {
        self.reached
    }

    /// Waits until [`next_changes`](Self::next_changes) may have something to say.
    pub(crate) async fn woken(&self) {
        self.guard.woken().await;
    }

    /// See [`Access::note_sent`].
    pub(crate) async fn note_sent(&self, events: &[Event]) -> Result<()> {
        self.guard.access.note_sent(events.iter().map(Event::object)).await
    }

    /// Whether the kind's definition has changed, so that the client must start a new watch.
    pub(crate) fn is_outdated(&self) -> bool {
        let access = &self.guard.access;
        !access.storage.world.read().catalog.holds(access.served())
    }

    /// The next part of the initial state: nothing, once all of it has been handed out.
    pub(crate) fn next_state(&mut self) -> Result<Vec<Event>> {
        self.guard.confirm()?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(object) = self.state.next()
        {
            bytes += object.size();
            events.push(Event::Added(object));
        }
        if events.is_empty() {
            self.state = Vec::new().into_iter();
        }
        Ok(events)
    }

    /// The next changes, if the caller may still have them. A watch that has fallen behind history
    /// fails; it never skips.
    pub(crate) fn next_changes(&mut self) -> Result<Vec<Event>> {
        let Guard { access, alarm } = &self.guard;
        let world = access.storage.world.read();
        world.confirm(access.caller(), access.permit())?;
        access.check_fresh()?;
        if self.horizon != world.horizon {
            return Err(ApiError::expired(
                "the server fell behind its store's history; list again",
            ));
        }

        let (mut events, mut bytes) = (Vec::new(), 0);
        let first = alarm.take_unread().unwrap_or(world.history.end());
        let unread = world.history.tagged(self.tag, first).or_else(|| {
            // What has been dropped may all have been other shelves' changes.
            let served = access.served();
            world.remembers(&served.shelf, Part::shown_by(served), self.reached).ok()?;
            world.history.tagged(self.tag, world.history.after(self.reached))
        });
        let unread = unread.ok_or_else(|| {
            ApiError::expired("the watch fell behind the server's history; list again")
        })?;
        let since = self.reached;
        for (position, change) in unread.filter(|(_, change)| change.revision > since) {
            if bytes >= CHUNK_BYTES && change.revision > self.reached {
                alarm.leave_unread(position);
                return Ok(events);
            }
            if change.is_withheld() {
                return Err(too_old(since, change.revision));
            }
            self.reached = change.revision;
            if let Some(event) = self.event(&world.policy, change) {
                bytes += event.object().size();
                events.push(event);
            }
        }
        self.reached = self.reached.max(world.revision);
        Ok(events)
    }

    fn event(&self, policy: &policy::State, change: &Arc<Change>) -> Option<Event> {
        let access = &self.guard.access;
        let served = access.served();
        if change.shelf != served.shelf || !change.parts().contains(&Part::shown_by(served)) {
            return None;
        }
        let selected = |object: &Option<Arc<Object>>| {
            object.clone().filter(|object| access.selects(policy, &self.labels, object))
        };
        match (selected(&change.old), selected(&change.new)) {
            (None, Some(new)) => Some(Event::Added(new)),
            (Some(old), Some(new)) => Some(Event::Modified(new, old)),
            (Some(old), None) => Some(Event::Deleted(old, Arc::clone(change))),
            (None, None) => None,
        }
    }
}
