//! The steps from a decoded document to a stored one, which creates and updates share.

use std::sync::Arc;

use http::{Response, StatusCode};
use jiff::Timestamp;
use objects::edit::Edit;
use objects::field_error::{ErrorKind, FieldError};
use objects::kind::Action;
use objects::meta::Meta;
use objects::{managed, node_scope};
use policy::Resource;
use serde_json::{Value, json};

use super::delete::is_released;
use crate::admission::{self, Charges};
use crate::call::Call;
use crate::enrolment::approval::Newcomer;
use crate::error::{ApiError, Result};
use crate::reply::{Body, Presenter};
use crate::storage::{Access, Current, Object, Seen};
use crate::webhooks::Admission;
use crate::webhooks::conversion::{self, Converted};

/// No vowels, so that a generated name spells no word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const LONGEST_PREFIX: usize = 63 - SUFFIX_LENGTH;
const NAME_ATTEMPTS: usize = 8;

/// What a write has left in the store, or would have.
pub(crate) enum Stored {
    /// Its bytes are ready to be sent.
    Cached(Arc<Object>),
    Document(Value),
}

impl Stored {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Cached(object) => object.name(),
            Self::Document(document) => document.name(),
        }
    }

    pub(super) fn into_document(self) -> Value {
        match self {
            Self::Cached(object) => object.document(),
            Self::Document(document) => document,
        }
    }

    pub(super) fn reply(&self, code: StatusCode, presenter: &Presenter) -> Response<Body> {
        match self {
            Self::Cached(object) => presenter.object(code, object),
            Self::Document(document) => presenter.document(code, document),
        }
    }
}

/// Creates the object that `read` gives. It is read again in the rare case that it must start over.
pub(crate) async fn create(call: &Call, read: impl Fn() -> Result<Value>) -> Result<Stored> {
    loop {
        let mut document = read()?;
        managed::record_update(call.served(), None, &mut document, &call.writer());
        if let Some(created) = store(call, &call.access, None, document).await? {
            return Ok(created);
        }
    }
}

/// Takes `new` through mutation, conditions and validation to the store, and returns it as stored.
/// It returns nothing if another write got in between, and the caller should start again.
pub(crate) async fn store(
    call: &Call,
    access: &Access,
    replaced: Option<Current>,
    mut new: Value,
) -> Result<Option<Stored>> {
    let current = replaced.as_ref();
    let (served, old) = (access.served(), current.map(|current| &current.document));
    let part = call
        .subresource()
        .filter(|found| matches!(found.action, Action::Part))
        .map(|part| part.name);
    let target = || Resource::new(&served.group, &served.plural);
    let webhooks = Admission::of_write(call, access, old.is_none());
    let relied_on = complete(call, access, webhooks.as_ref(), old, &mut new, part).await?;

    let mut approved = access.approve(current, Some(&new))?;
    ApiError::unless_valid(served, &new, old, part)?;
    admission::check(call, old, &new)?;
    if let Some(webhooks) = &webhooks {
        webhooks.check_write(old, &new).await?;
    }
    let converted = conversion::prepare(&call.server, served, &new).await?;
    if webhooks.is_some() || converted.is_some() {
        // The permit may have been lost while they were asked.
        approved = access.approve(current, Some(&new))?;
    }
    let exposed_to = webhooks.as_ref().map(Admission::exposed_to).unwrap_or_default();
    let (stored, shown) = converted.map(|Converted { stored, shown }| (stored, shown)).unzip();
    let approved = approved.stored_as(stored.as_ref()).exposed_to(&exposed_to);
    let charges = admission::charge_quotas(call, old, &new)?;
    let newcomer = Newcomer::of(call, old, &new)?;

    if old.is_none() && access.is_taken(new.name()) {
        return Err(ApiError::already_exists(&target().named(new.name())));
    }
    let is_last_write = old.is_some() && is_released(served, &new);
    // Writing an object back as it is moves it to the version that is now stored.
    let is_idle = match &stored {
        Some(stored) => access.get().is_some_and(|present| present.document() == *stored),
        None => old == Some(&new),
    };
    if call.options.dry_run || old.is_some() && is_idle && !is_last_write {
        approved.rehearse()?;
        return Ok(Some(Stored::Document(shown.unwrap_or(new))));
    }
    if old.is_none() && !new.resource_version().is_empty() {
        return Err(ApiError::bad_request(
            "resourceVersion should not be set on objects to be created",
        ));
    }
    let write = if is_last_write { access.approve(current, None)? } else { approved };
    let mut others = charges.as_ref().map(Charges::approve).transpose()?.unwrap_or_default();
    others.extend(newcomer.as_ref().map(Newcomer::approve).transpose()?);
    let staged = write.stage(&others, &relied_on)?;
    if !is_last_write && served.owns_its_shelf() && shown.is_none() {
        // Documents are twenty times the size of their text, and many writes wait for one sync.
        drop(others);
        drop((charges, newcomer, replaced, new));
        return Ok(staged.commit_and_read().await?.map(Stored::Cached));
    }
    let Some(revision) = staged.commit().await? else { return Ok(None) };
    let mut new = shown.unwrap_or(new);
    // What a last write returns was never stored, and the revision is its deletion's.
    if !is_last_write {
        new.set("/metadata/resourceVersion", revision.to_string());
    }
    Ok(Some(Stored::Document(new)))
}

/// Makes `new` what would be stored. Returns the objects that must stay as they are until it is.
async fn complete(
    call: &Call,
    access: &Access,
    webhooks: Option<&Admission<'_>>,
    old: Option<&Value>,
    new: &mut Value,
    part: Option<&str>,
) -> Result<Vec<Seen>> {
    let (served, is_unnamed) = (access.served(), new.name().is_empty());
    match old {
        Some(old) => inherit(access, new, old)?,
        None => {
            generate_name(access, new);
            access.vet(new)?;
        }
    }
    let relied_on = admission::mutate(call, old, new).await?;
    let mut marked = None;
    if let Some(webhooks) = webhooks {
        // The mark follows from the owner that the pod's author named, whatever becomes of that.
        if old.is_none() && served.is("", "pods") {
            node_scope::mark(marked.insert(json!({"metadata": new["metadata"]})));
        }
        // As on stock, a webhook may name the object itself, or change the prefix.
        if is_unnamed {
            new.remove("/metadata/name");
        }
        webhooks.mutate(old, new).await?;
        generate_name(access, new);
    }

    let now = Timestamp::now();
    if old.is_none() {
        stamp(new, now);
    }
    served.prepare(new, old, part, now);
    if let Some(marked) = &marked {
        node_scope::keep_mark(new, marked);
    }
    admission::allocate(call, old, new)?;
    if let Some(old) = old {
        keep_times_if_idle(new, old);
    }
    Ok(relied_on)
}

fn generate_name(access: &Access, document: &mut Value) {
    let prefix = document.text("/metadata/generateName");
    if prefix.is_empty() || !document.name().is_empty() {
        return;
    }
    let prefix = &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)];
    let candidate = || format!("{prefix}{}", random_suffix());
    let free = (0..NAME_ATTEMPTS).map(|_| candidate()).find(|name| !access.is_taken(name));
    let name = free.unwrap_or_else(candidate);
    document.set("/metadata/name", name);
}

/// What makes a generated name unique.
pub(crate) fn random_suffix() -> String {
    (0..SUFFIX_LENGTH)
        .map(|_| char::from(SUFFIX_ALPHABET[fastrand::usize(..SUFFIX_ALPHABET.len())]))
        .collect()
}

/// A write whose changes were all undone again must not count as one for its manager's timestamp.
fn keep_times_if_idle(new: &mut Value, old: &Value) {
    const MANAGERS: &str = "/metadata/managedFields";
    let timeless = |object: &Value| {
        let mut managers = object.at(MANAGERS).clone();
        managers.remove("/*/time");
        managers
    };
    if new.at(MANAGERS) != old.at(MANAGERS)
        && new["spec"] == old["spec"]
        && new["status"] == old["status"]
    {
        let mut idle = new.clone();
        idle.copy(MANAGERS, old);
        if idle == *old && timeless(new) == timeless(old) {
            *new = idle;
        }
    }
}

/// Gives a new object the metadata that the server owns.
pub(crate) fn stamp(new: &mut Value, now: Timestamp) {
    for field in [
        "/metadata/deletionTimestamp",
        "/metadata/deletionGracePeriodSeconds",
        "/metadata/selfLink",
    ] {
        new.remove(field);
    }
    new.set("/metadata/uid", uuid::Uuid::new_v4().to_string());
    new.set("/metadata/creationTimestamp", super::delete::in_seconds(now));
}

/// Carries the server's metadata over to an update, which must be based on the current version.
fn inherit(access: &Access, new: &mut Value, old: &Value) -> Result<()> {
    match new.resource_version() {
        "" | "0" if access.served().unconditional_update => {
            new.copy("/metadata/resourceVersion", old)
        }
        "" | "0" => {
            let fault = FieldError::new(
                ErrorKind::Invalid,
                "metadata.resourceVersion",
                "an update must give it",
            );
            return Err(ApiError::invalid(access.served(), old.name(), &[fault]));
        }
        version if version == old.resource_version() => {}
        // Tools match on the first words.
        _ => {
            return Err(ApiError::conflict(
                access.target(),
                "the object has been modified; read it again and redo the change",
            ));
        }
    }
    new.remove("/metadata/selfLink");
    new.copy("/metadata/creationTimestamp", old);
    if old.is_terminating() {
        new.copy("/metadata/deletionTimestamp", old);
    }
    if new.uid().is_empty() {
        new.copy("/metadata/uid", old);
    }
    if !new.has("/metadata/deletionGracePeriodSeconds") {
        new.copy("/metadata/deletionGracePeriodSeconds", old);
    }
    Ok(())
}
