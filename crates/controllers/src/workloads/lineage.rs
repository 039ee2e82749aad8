//! What the controllers of DaemonSets and StatefulSets both follow: sets, their pods and their
//! revisions. Each also follows one resource of its own.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::Value;

use super::family::{Children, Owner};
use super::history::{self, Revision, RevisionState};
use super::pod::{self, Pod, PodState};
use crate::control::{self, Api, Cache, Demand, Key, Resource, Update};

pub(super) enum News<S, O> {
    Set(Update<Owner<S>>),
    Pod(Update<Pod>),
    Revision(Update<Revision>),
    Other(Update<O>),
}

/// Nothing but the sets is watched until there is one.
pub(super) fn watch<S: Send + 'static, O: Send + 'static>(
    api: &Api,
    resource: Resource,
    read: fn(&Value) -> Option<Owner<S>>,
    others: BoxStream<'static, Update<O>>,
) -> BoxStream<'static, News<S, O>> {
    let (demand, sets) = Demand::raised_by(api, resource, read, |_| true);
    let revisions = api.watch(Resource::REVISIONS, "", move |it| Some(history::read(resource, it)));
    let rest = stream::select_all([
        pod::watch(api, resource).map(News::Pod).boxed(),
        revisions.map(News::Revision).boxed(),
        others.map(News::Other).boxed(),
    ]);
    stream::select(sets.map(News::Set), demand.then(rest.boxed())).boxed()
}

pub(super) struct Lineage<S> {
    pub(super) sets: Cache<Owner<S>>,
    pub(super) pods: Children<PodState>,
    pub(super) revisions: Children<RevisionState>,
}

impl<S> Default for Lineage<S> {
    fn default() -> Self {
        Self {
            sets: Cache::default(),
            pods: Children::new(Resource::PODS),
            revisions: Children::new(Resource::REVISIONS),
        }
    }
}

impl<S: PartialEq> Lineage<S> {
    /// Takes in news, or hands it back if it is of the controller's own resource.
    pub(super) fn observe<O>(
        &mut self,
        news: News<S, O>,
        touched: &mut BTreeSet<Key>,
    ) -> Option<Update<O>> {
        match news {
            News::Set(update) => control::observe_each(&mut self.sets, update, touched),
            News::Pod(update) => self.pods.observe(update, &self.sets, touched),
            News::Revision(update) => self.revisions.observe(update, &self.sets, touched),
            News::Other(update) => return Some(update),
        }
        None
    }

    pub(super) fn is_listed(&self) -> bool {
        self.sets.is_listed() && self.pods.all.is_listed() && self.revisions.all.is_listed()
    }
}
