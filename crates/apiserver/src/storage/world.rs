//! The cache, the policy index and the catalog, which change together under one lock.
//!
//! So a node that sees a pod may already read its Secret, and no event follows the revocation that
//! forbids it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use policy::{Narrowed, Permit};
use serde_json::Value;
use store::Revision;

use super::alarms::{Alarms, Topic};
use super::history::{Change, History};
use super::shelf::{Part, Shelf};
use super::{HistoryLimits, Key, Object, key};
use crate::authentication::Caller;
use crate::authorization::Lease;
use crate::catalog::{Catalog, DEFINITIONS};
use crate::error::{ApiError, Result};
use crate::webhooks::{self, Configured};

/// How long a token outlives the deletion deadline of an object that a finalizer keeps, as on stock.
const DELETION_LEEWAY: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct World {
    pub(super) revision: Revision,
    /// History begins after this revision, though it may have dropped later ones too.
    pub(super) horizon: Revision,
    pub(super) shelves: HashMap<String, Shelf>,
    /// How many are on all shelves.
    objects: usize,
    pub(super) history: History,
    pub(super) policy: policy::State,
    pub(super) catalog: Arc<Catalog>,
    pub(super) webhooks: Option<Arc<Configured>>,
}

/// One key's new content, decoded before the lock is taken.
pub(super) struct Update {
    pub(super) key: Key,
    pub(super) new: Option<(Arc<Object>, Value)>,
}

impl World {
    pub(super) fn new(catalog: Catalog, limits: HistoryLimits, policy: policy::State) -> Self {
        Self {
            revision: Revision::default(),
            horizon: Revision::default(),
            shelves: HashMap::new(),
            objects: 0,
            history: History::new(limits),
            policy,
            catalog: Arc::new(catalog),
            webhooks: None,
        }
    }

    /// Brings the cache and the policy index up to date. Returns the object that was replaced.
    pub(super) fn put(&mut self, Update { key, new }: &Update) -> (Option<Arc<Object>>, Narrowed) {
        let (group, resource) = key.group_and_resource();
        let (namespace, name) = key::split(&key.path);
        let (object, document) = new.as_ref().map(|(object, document)| (object, document)).unzip();
        let mut narrowed = self.policy.apply(group, resource, namespace, name, document);
        if group == webhooks::GROUP {
            Configured::update(&mut self.webhooks, resource, name, document);
        }
        if (group, resource) == DEFINITIONS
            && let Some(catalog) = self
                .catalog
                .with_definition(name, object.map(|object| object.revision).zip(document))
        {
            // The watches of the kind as it was defined must end.
            (self.catalog, narrowed) = (Arc::new(catalog), Narrowed::Anyone);
        }
        let old = self.shelves.entry(key.shelf.clone()).or_default().replace(&key.path, object);
        self.objects = self.objects + usize::from(object.is_some()) - usize::from(old.is_some());
        (old, narrowed)
    }

    /// Applies a commit, records it, and wakes the streams that it concerns.
    pub(super) fn advance(&mut self, revision: Revision, updates: &[Update], alarms: &Alarms) {
        self.trim_history();
        for update in updates {
            let (old, narrowed) = self.put(update);
            let new = update.new.as_ref().map(|(object, _)| Arc::clone(object));
            let change = Change::new(update.key.shelf.clone(), revision, old, new);
            let position = self.history.end();
            for topic in topics(&change, &update.key).chain(losses(&change, &narrowed)) {
                alarms.ring(topic, position);
            }
            self.record(&update.key, change, alarms);
        }
        self.revision = revision;
    }

    /// Records a commit that the cache and the policy index already show.
    pub(super) fn recall(&mut self, changes: Vec<(Key, Change)>, alarms: &Alarms) {
        self.trim_history();
        for (key, change) in changes {
            self.record(&key, change, alarms);
        }
    }

    fn record(&mut self, key: &Key, change: Change, alarms: &Alarms) {
        let change = Arc::new(change);
        self.history.push(Arc::clone(&change), topics(&change, key).map(|it| alarms.tag(it)));
    }

    fn trim_history(&mut self) {
        for dropped in self.history.trim(self.objects) {
            // A shelf can have been emptied before the server started.
            let shelf = self.shelves.entry(dropped.shelf.clone()).or_default();
            dropped.parts().iter().for_each(|part| shelf.forget(*part, dropped.revision));
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.shelves.get(&key.shelf)?.get(&key.path)
    }

    /// Checks that history still holds every change to a part of `shelf` that follows `revision`.
    pub(super) fn remembers(&self, shelf: &str, part: Part, revision: Revision) -> Result<()> {
        let forgotten = self.shelves.get(shelf).map(|shelf| shelf.forgotten(part));
        let oldest = forgotten.unwrap_or_default().max(self.horizon);
        if revision < oldest {
            return Err(too_old(revision, oldest));
        }
        Ok(())
    }

    pub(super) fn vouch_for(&self, caller: &Caller) -> Result<()> {
        let now = Timestamp::now();
        if caller.expires.is_some_and(|expires| expires <= now) {
            return Err(ApiError::unauthorized("the credential has expired"));
        }
        let vouch = |proof| self.policy.vouch(proof).map_err(ApiError::unauthorized);
        caller.proofs.iter().try_for_each(vouch)?;
        for anchor in &caller.anchors {
            let is_live = |object: &&Arc<Object>| {
                object.deleted.is_none_or(|deleted| now.duration_since(deleted) < DELETION_LEEWAY)
            };
            if self.get(&anchor.key).filter(is_live).is_none_or(|object| *object.uid != anchor.uid)
            {
                return Err(ApiError::unauthorized(
                    "the token's account, or the object that it is bound to, is gone",
                ));
            }
        }
        caller.leases.iter().try_for_each(Lease::confirm)?;
        Ok(caller.impersonation.iter().try_for_each(|permit| permit.confirm(&self.policy))?)
    }

    /// Checks that a request which was authorized earlier still would be.
    pub(super) fn confirm(&self, caller: &Caller, permit: &Permit) -> Result<()> {
        let confirmed = self.vouch_for(caller).and_then(|()| Ok(permit.confirm(&self.policy)?));
        confirmed.inspect_err(|error| caller.trail.failed(error))
    }
}

impl policy::Objects for World {
    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Value> {
        self.get(&Key::new(&Key::shelf_of(group, resource), namespace, name))
            .map(|object| object.document())
    }

    fn all(&self, group: &str, resource: &str) -> Vec<Value> {
        let shelf = self.shelves.get(&Key::shelf_of(group, resource));
        shelf.into_iter().flat_map(Shelf::objects).map(|object| object.document()).collect()
    }
}

pub(super) fn too_old(revision: Revision, oldest: Revision) -> ApiError {
    ApiError::expired(format!("too old resource version: {revision} ({oldest}); list again"))
}

/// The topics of the watches that may get an event of `change`.
fn topics<'a>(change: &'a Change, key: &'a Key) -> impl Iterator<Item = Topic<'a>> {
    let (shelf, (namespace, name)) = (&*key.shelf, key::split(&key.path));
    let nodes = change.old.iter().chain(&change.new).map(|object| &*object.node);
    let named = [
        Topic::Namespace(shelf, namespace),
        Topic::Name(shelf, name),
        Topic::Object(shelf, namespace, name),
    ];
    (change.parts().iter().map(move |part| Topic::Shelf(shelf, *part)))
        .chain(named)
        .chain(nodes.filter(|node| !node.is_empty()).map(move |node| Topic::OnNode(shelf, node)))
}

/// The topics of the streams that `change` may end.
fn losses<'a>(change: &'a Change, narrowed: &'a Narrowed) -> impl Iterator<Item = Topic<'a>> {
    let gone = change.old.as_ref().filter(|_| change.new.is_none());
    gone.map(|old| Topic::Gone(&old.uid)).into_iter().chain(match narrowed {
        Narrowed::Nobody => None,
        Narrowed::Node(node) => Some(Topic::RightsOfNode(node)),
        Narrowed::Anyone => Some(Topic::Rights),
    })
}
