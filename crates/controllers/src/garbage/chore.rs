//! What the collector does. Every write is conditional on a version that it has just read.

use std::fmt;

use futures::future::try_join_all;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::graph::{Address, Place};
use super::object::{FOREGROUND, ORPHAN, OWNERS, Object, Stage, has_finalizer};
use crate::certificates::{REQUESTS, user};
use crate::control::{Action, Api, Failure, Key, METADATA, Patch, Resource};
use crate::discovery::DEFINITIONS;

const CONCURRENT_ORPHANINGS: usize = 16;

/// A task, for as long as its object is as the graph has it.
#[derive(Debug)]
pub(super) struct Chore {
    place: Place,
    object: Object,
    pub(super) task: Task,
}

#[derive(Debug, PartialEq)]
pub(super) enum Task {
    /// Reads each owner, and carries out the [`Verdict`].
    Collect { owners: Vec<Address>, has_dependents: bool },
    /// Takes the references to it from its dependents, and then lets it go.
    Orphan { among: Vec<Resource> },
    /// Lets it go, its dependents having gone.
    Release,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Keep,
    /// These references are the ones that stay.
    Disown(Vec<Value>),
    /// With this propagation policy.
    Delete(&'static str),
}

impl Verdict {
    /// `owners` has the stage of each owner that `object` names, or `None` for one that is gone.
    pub(super) fn on(object: &Value, owners: &[Option<Stage>], has_dependents: bool) -> Self {
        let references = object.items(OWNERS).iter().zip(owners);
        let kept = references.filter(|(_, owner)| !matches!(owner, None | Some(Stage::Waiting)));
        let kept = Vec::from_iter(kept.map(|(reference, _)| reference.clone()));
        if kept.len() == owners.len() {
            Self::Keep
        } else if !kept.is_empty() {
            Self::Disown(kept)
        } else if has_dependents && owners.contains(&Some(Stage::Waiting)) {
            Self::Delete("Foreground")
        } else if has_finalizer(object, ORPHAN) {
            Self::Delete("Orphan")
        } else if has_finalizer(object, FOREGROUND) {
            Self::Delete("Foreground")
        } else {
            Self::Delete("Background")
        }
    }
}

impl Chore {
    pub(super) fn new(place: &Place, object: &Object, task: Task) -> Self {
        Self { place: place.clone(), object: object.clone(), task }
    }

    async fn collect(
        &self,
        api: &Api,
        live: &Value,
        addresses: &[Address],
        has_dependents: bool,
    ) -> Result<(), Failure> {
        let (Place { resource, key }, mut owners) = (&self.place, Vec::new());
        for (address, owner) in addresses.iter().zip(&self.object.owners) {
            owners.push(look_up(api, address, &owner.uid).await?);
        }
        let verdict = match Verdict::on(live, &owners, has_dependents) {
            Verdict::Delete(_) if must_stay(api, &self.place).await? => Verdict::Disown(Vec::new()),
            verdict => verdict,
        };
        match verdict {
            Verdict::Keep => Ok(()),
            Verdict::Disown(kept) => api
                .patch(*resource, key, None, &setting(live, "ownerReferences", kept))
                .await
                .map(drop),
            Verdict::Delete(policy) => {
                let preconditions =
                    json!({"uid": live.uid(), "resourceVersion": live.resource_version()});
                let options = json!({"preconditions": preconditions, "propagationPolicy": policy});
                api.delete_with(*resource, key, options).await.map(drop)
            }
        }
    }

    /// Lists afresh: a dependent that the graph has yet to hear of would be deleted, not kept.
    async fn orphan(&self, api: &Api, among: &[Resource]) -> Result<(), Failure> {
        let is_other = |reference: &&Value| reference.text("/uid") != &*self.object.uid;
        for &resource in among {
            let mut patches = Vec::new();
            let note = |object: &Value| {
                let kept = Vec::from_iter(object.items(OWNERS).iter().filter(is_other).cloned());
                if kept.len() < object.items(OWNERS).len() {
                    patches.push((Key::of(object), setting(object, "ownerReferences", kept)));
                }
            };
            api.each_metadata(resource, &self.place.key.namespace, note).await?;
            for batch in patches.chunks(CONCURRENT_ORPHANINGS) {
                let writes = batch.iter().map(|(key, patch)| api.patch(resource, key, None, patch));
                try_join_all(Vec::from_iter(writes)).await?;
            }
        }
        Ok(())
    }

    async fn release(&self, api: &Api, live: &Value, finalizer: &str) -> Result<(), Failure> {
        let others = live.finalizers().filter(|own| *own != finalizer).map(Value::from).collect();
        let patch = setting(live, "finalizers", others);
        api.patch(self.place.resource, &self.place.key, None, &patch).await.map(drop)
    }
}

impl Action for Chore {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let live = read(api, &self.place).await?;
        // Otherwise news is on its way.
        let Some(live) = live.filter(|live| Object::of(live) == self.object) else { return Ok(()) };
        match &self.task {
            Task::Collect { owners, has_dependents } => {
                self.collect(api, &live, owners, *has_dependents).await
            }
            Task::Orphan { among } => {
                self.orphan(api, among).await?;
                self.release(api, &live, ORPHAN).await
            }
            Task::Release => self.release(api, &live, FOREGROUND).await,
        }
    }
}

/// Whoever issues a user's credential chooses its request's owners, and may not delete it.
async fn must_stay(api: &Api, Place { resource, key }: &Place) -> Result<bool, Failure> {
    Ok(*resource == REQUESTS
        && user::is_record(&api.read(&resource.path(key), "application/json").await?))
}

/// The stage of the owner with this uid, or `None` if the server says that it is gone.
async fn look_up(api: &Api, address: &Address, uid: &str) -> Result<Option<Stage>, Failure> {
    Ok(match address {
        Address::Object(place) => {
            read(api, place).await?.filter(|owner| owner.uid() == uid).as_ref().map(Stage::of)
        }
        Address::Definition(name) => {
            let place = Place { resource: DEFINITIONS, key: Key::new("", name) };
            read(api, &place).await?.map(|_| Stage::Living)
        }
        Address::Unknown => Some(Stage::Living),
    })
}

async fn read(api: &Api, Place { resource, key }: &Place) -> Result<Option<Value>, Failure> {
    match api.read(&resource.path(key), METADATA).await {
        Err(failure) if proves_absence(&failure, key) => Ok(None),
        reply => reply.map(Some),
    }
}

/// A version that is no longer served answers 404 too, but names no object.
pub(super) fn proves_absence(failure: &Failure, key: &Key) -> bool {
    let details = failure.status().and_then(|status| status.details.as_ref());
    failure.is_not_found() && details.is_some_and(|details| key.name == details.name)
}

/// Replaces a list in the metadata of this version of an object.
fn setting(object: &Value, field: &str, items: Vec<Value>) -> Patch {
    let items = Some(items).filter(|items| !items.is_empty());
    Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version(), field: items}}))
}

impl fmt::Display for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.task {
            Task::Collect { .. } => "collect",
            Task::Orphan { .. } => "orphan the dependents of",
            Task::Release => "finish the deletion of",
        };
        write!(f, "{verb} {} {}", self.place.resource.kind, self.place.key)
    }
}
