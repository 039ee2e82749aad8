//! The usual action: one write, as data, so that a test can read a plan.

use std::fmt::{self, Display};

use objects::meta::Meta;
use serde_json::{Value, json};

use super::{Action, Api, Event, Failure, Key, Patch, Resource, Subject};

/// One write, and the Events that tell of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    pub(crate) resource: Resource,
    /// The name is empty where the server is to generate it.
    pub(crate) key: Key,
    pub(crate) change: Change,
    pub(crate) telling: Option<Telling>,
    /// The write is dropped unless the server confirms that this object is there, and staying.
    pub(crate) only_for: Option<Subject>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Create(Value),
    Patch(Patch),
    Status(Patch),
    Delete { uid: String },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Telling {
    /// Recorded if the write succeeds.
    Success(Event),
    /// The owner is told how the creation or deletion of its child went.
    Owner(Subject),
}

impl Write {
    pub(crate) fn create(resource: Resource, object: Value) -> Self {
        Self::new(resource, &Key::of(&object), Change::Create(object))
    }

    /// Put `metadata.uid` or `metadata.resourceVersion` in the patch to make it conditional.
    pub(crate) fn patch(resource: Resource, key: &Key, patch: Patch) -> Self {
        Self::new(resource, key, Change::Patch(patch))
    }

    /// Merges `status` into that of the object that has this uid. Lists are replaced whole.
    pub(crate) fn status(resource: Resource, key: &Key, uid: &str, status: Value) -> Self {
        let patch = json!({"metadata": {"uid": uid}, "status": status});
        Self::new(resource, key, Change::Status(Patch::Merge(patch)))
    }

    pub(crate) fn delete(resource: Resource, key: &Key, uid: &str) -> Self {
        Self::new(resource, key, Change::Delete { uid: uid.into() })
    }

    pub(crate) fn new(resource: Resource, key: &Key, change: Change) -> Self {
        Self { resource, key: key.clone(), change, telling: None, only_for: None }
    }

    /// Records `event` once the write has succeeded.
    pub(crate) fn noting(self, event: Event) -> Self {
        Self { telling: Some(Telling::Success(event)), ..self }
    }

    /// Records `SuccessfulCreate`, `FailedCreate`, `SuccessfulDelete` or `FailedDelete` on `owner`.
    pub(crate) fn on_behalf_of(self, owner: &Subject) -> Self {
        Self { telling: Some(Telling::Owner(owner.clone())), ..self }
    }

    /// The [weight](objects::limits::weight) of the document that it holds.
    pub(super) fn weight(&self) -> usize {
        match &self.change {
            Change::Create(body) => objects::limits::weight(body),
            Change::Patch(patch) | Change::Status(patch) => match patch {
                Patch::Merge(body) | Patch::Strategic(body) => objects::limits::weight(body),
            },
            Change::Delete { .. } => 1,
        }
    }

    /// Returns the object's name.
    async fn send(&self, api: &Api) -> Result<String, Failure> {
        let Self { resource, key, .. } = self;
        match &self.change {
            Change::Create(object) => {
                return Ok(api.create(*resource, object.clone()).await?.name().into());
            }
            Change::Patch(patch) => _ = api.patch(*resource, key, None, patch).await?,
            Change::Status(patch) => _ = api.patch(*resource, key, Some("status"), patch).await?,
            Change::Delete { uid } => api.delete(*resource, key, uid).await?,
        }
        Ok(key.name.to_string())
    }

    fn event(&self, outcome: &Result<String, Failure>) -> Option<Event> {
        let kind = self.resource.kind.to_lowercase();
        let (success, done, failure, doing) = match self.change {
            Change::Create(_) => ("SuccessfulCreate", "Created", "FailedCreate", "creating"),
            _ => ("SuccessfulDelete", "Deleted", "FailedDelete", "deleting"),
        };
        match (self.telling.as_ref()?, outcome) {
            (Telling::Success(event), Ok(_)) => Some(event.clone()),
            (Telling::Owner(owner), Ok(name)) => {
                Some(owner.normal(success, format!("{done} {kind}: {name}")))
            }
            (Telling::Owner(owner), Err(error))
                if !error.is_lost_race() || error.is_already_exists() =>
            {
                Some(owner.warning(failure, format!("Error {doing}: {error}")))
            }
            (_, Err(_)) => None,
        }
    }
}

impl Action for Write {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        if let Some(Subject { resource, key, uid }) = &self.only_for {
            let found = api.get_metadata(*resource, key).await?;
            if found.is_none_or(|found| found.uid() != uid || found.is_terminating()) {
                return Ok(());
            }
        }
        let outcome = self.send(api).await;
        if let Some(event) = self.event(&outcome) {
            api.record(event);
        }
        outcome.map(drop)
    }
}

impl Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.change {
            Change::Create(_) => "create",
            Change::Patch(_) => "patch",
            Change::Status(_) => "update the status of",
            Change::Delete { .. } => "delete",
        };
        let place = if self.key.name.is_empty() { "in " } else { "" };
        write!(f, "{verb} {} {place}{}", self.resource.kind, self.key)
    }
}
