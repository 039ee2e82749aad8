//! Establishes CustomResourceDefinitions, and deletes the objects of those that are deleted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use objects::custom::{self, CLEANUP_FINALIZER};
use objects::edit::Edit;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use policy::Resource;
use serde_json::Value;

use crate::call::Call;
use crate::catalog::DEFINITIONS;
use crate::error::Result;
use crate::server::Shared;
use crate::storage::{Cursor, Event, Start};
use crate::verbs::{self, DeleteOptions};

/// How often a deleted definition is looked at while finalizers keep some of its objects.
const CLEANUP_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn settle(server: &Arc<Shared>) -> Result<()> {
    let all = Resource::new(DEFINITIONS.0, DEFINITIONS.1);
    let mut watch =
        server.storage.own("watch", all)?.watch(LabelSelector::default(), Start::WithState)?;
    // Without their schemas, which are large and do not matter here.
    let mut outlines = BTreeMap::new();
    loop {
        let mut events = watch.next_state()?;
        if events.is_empty() {
            events = watch.next_changes()?;
        }
        for event in &events {
            let name = event.object().name().to_owned();
            if let Event::Deleted(..) = event {
                outlines.remove(&name);
            } else {
                let mut outline = event.object().document();
                ["/spec/versions/*/schema", "/metadata/annotations", "/metadata/managedFields"]
                    .iter()
                    .for_each(|large| outline.remove(large));
                outlines.insert(name, outline);
            }
        }
        if !events.is_empty() || settle_one(server, &outlines).await? {
            continue;
        }

        let mut is_waiting = false;
        for definition in outlines.values().filter(|definition| definition.is_terminating()) {
            is_waiting |= !clean_up(server, definition).await?;
        }
        tokio::select! {
            () = watch.woken() => {}
            () = tokio::time::sleep(CLEANUP_PAUSE), if is_waiting => {}
        }
    }
}

/// Updates the first status that is out of date, and says whether there was one. The next must be
/// judged with this one's names taken.
async fn settle_one(server: &Arc<Shared>, outlines: &BTreeMap<String, Value>) -> Result<bool> {
    for (name, outline) in outlines {
        let mut settled = outline.clone();
        if custom::settle_status(&mut settled, outlines.values(), Timestamp::now()) {
            let subresource = format!("{}/status", DEFINITIONS.1);
            update(server, &subresource, name, outline, |definition| {
                definition.copy("/status", &settled)
            })
            .await?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// Deletes a definition's objects, lets it go once there are none, and says whether it has.
async fn clean_up(server: &Arc<Shared>, definition: &Value) -> Result<bool> {
    if !definition.finalizers().any(|finalizer| finalizer == CLEANUP_FINALIZER) {
        return Ok(true);
    }
    let kind = Resource::new(definition.text("/spec/group"), definition.text("/spec/names/plural"));
    // One that was never established has no objects, and no kind to list.
    if server
        .storage
        .catalog()
        .stored_form(&kind.group, &kind.resource)
        .is_some_and(|served| served.definition().is_some())
    {
        let page = server.storage.own("list", kind.clone())?.list(
            &LabelSelector::default(),
            &Cursor::default(),
            None,
        )?;
        let mut remain = false;
        for object in page.objects {
            let access = server.storage.own("delete", kind.clone().within(object.namespace()))?;
            remain |=
                match verbs::delete_one(&access, object.name(), &DeleteOptions::default()).await {
                    Ok(deletion) => !deletion.is_complete,
                    Err(error) if error.code == StatusCode::NOT_FOUND => false,
                    Err(error) => return Err(error),
                };
        }
        if remain {
            return Ok(false);
        }
    }
    let others: Vec<_> =
        definition.finalizers().filter(|finalizer| *finalizer != CLEANUP_FINALIZER).collect();
    let release = |definition: &mut Value| {
        definition.set("/metadata/finalizers", Some(others).filter(|others| !others.is_empty()))
    };
    update(server, DEFINITIONS.1, definition.name(), definition, release).await?;
    Ok(true)
}

/// Edits a definition, unless it has changed since `seen`: the watch then has that change to tell.
async fn update(
    server: &Arc<Shared>,
    resource: &str,
    name: &str,
    seen: &Value,
    edit: impl FnOnce(&mut Value),
) -> Result<()> {
    let call = Call::own(server, "update", Resource::new(DEFINITIONS.0, resource).named(name))?;
    if let Some(current) = call
        .access
        .current()
        .filter(|current| current.document.resource_version() == seen.resource_version())
    {
        let mut new = current.document.clone();
        edit(&mut new);
        verbs::store(&call, &call.access, Some(current), new).await?;
    }
    Ok(())
}
