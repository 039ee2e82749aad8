//! Stored objects and events, in the version that a request reads.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::error::Result;
use crate::reply::Presenter;
use crate::server::Shared;
use crate::storage::{Access, Event, Object};

/// About how much goes to a converter in one call.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    api_version: String,
}

/// Whether a read must wait for a converter. One of metadata does not, so that the garbage
/// collector and the deletion of namespaces go on while it is down.
pub(crate) fn is_needed(access: &Access, presenter: &Presenter) -> bool {
    access.served().converter().is_some() && (presenter.shows_contents() || access.defers_fields())
}

/// One object, converted.
pub(crate) async fn object(
    server: &Shared,
    access: &Access,
    presenter: &Presenter,
    mut stored: Arc<Object>,
) -> Result<Arc<Object>> {
    // A Scale is made from the contents, whatever shape was asked for.
    if is_needed(access, presenter) || !access.target().subresource.is_empty() {
        convert(server, access, vec![&mut stored]).await?;
    }
    Ok(stored)
}

/// Those of `stored` that the request selects, converted.
pub(crate) async fn objects(
    server: &Shared,
    access: &Access,
    presenter: &Presenter,
    mut stored: Vec<Arc<Object>>,
) -> Result<Vec<Arc<Object>>> {
    if is_needed(access, presenter) {
        convert(server, access, stored.iter_mut().collect()).await?;
        stored.retain(|object| access.selects_fields(object));
    }
    Ok(stored)
}

/// The same for a watch: each event's type and object.
pub(crate) async fn events(
    server: &Shared,
    access: &Access,
    events: &[Event],
) -> Result<Vec<(&'static str, Arc<Object>)>> {
    let mut sides = Vec::from_iter(events.iter().map(|event| match event {
        // It may enter or leave the selection, which only its converted fields can tell.
        Event::Modified(new, old) if access.defers_fields() => {
            [Some(old.rewritten(new.revision, old.document())), Some(Arc::clone(new))]
        }
        Event::Modified(new, _) | Event::Added(new) => [None, Some(Arc::clone(new))],
        Event::Deleted(old, change) => [Some(old.rewritten(change.revision, old.document())), None],
    }));
    convert(server, access, sides.iter_mut().flatten().flatten().collect()).await?;
    let shown = events.iter().zip(sides).filter_map(|(event, sides)| {
        match sides.map(|side| side.filter(|object| access.selects_fields(object))) {
            [None, Some(new)] if access.defers_fields() => Some(("ADDED", new)),
            [_, Some(new)] => Some((event.name(), new)),
            [Some(old), None] => Some(("DELETED", old)),
            [None, None] => None,
        }
    });
    Ok(shown.collect())
}

async fn convert(server: &Shared, access: &Access, mut all: Vec<&mut Arc<Object>>) -> Result<()> {
    let served = access.served();
    let Some(converter) = served.converter() else { return Ok(()) };
    let wanted = served.api_version();
    all.retain(|object| {
        !serde_json::from_slice(&object.json()).is_ok_and(|it: Versioned| it.api_version == wanted)
    });
    let mut bytes = 0;
    let batches = all.split_inclusive_mut(|object| {
        bytes += object.size();
        let is_full = bytes >= BATCH_BYTES;
        bytes = if is_full { 0 } else { bytes };
        is_full
    });
    for batch in Vec::from_iter(batches) {
        let mut documents: Vec<Value> = batch.iter().map(|object| object.document()).collect();
        converter.convert(server, served, served, &mut documents).await?;
        for (object, document) in batch.iter_mut().zip(documents) {
            **object = object.rewritten(object.revision, document);
        }
    }
    access.confirm()
}
