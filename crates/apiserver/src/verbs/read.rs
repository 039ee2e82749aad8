//! Gets and lists.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::{Response, StatusCode};
use objects::field_error::{ErrorKind, FieldError};
use objects::kind::Action;
use objects::selector::LabelSelector;
use serde::{Deserialize, Serialize};
use serde_json::json;
use store::Revision;

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, Presenter};
use crate::storage::{Cursor, Page};
use crate::webhooks::conversion;

/// How long a read waits for a resource version that has not been reached.
const FRESHNESS_WAIT: Duration = Duration::from_secs(3);

pub(super) async fn get(call: &Call, presenter: &Presenter) -> Result<Response<Body>> {
    if let Some(revision) = resource_version(call)? {
        reach(call, revision).await?;
    }
    // Confirmed after the reading, so that nothing is shown that was written after a revocation.
    let object = call.access.get();
    call.access.confirm()?;
    let object = object.ok_or_else(|| ApiError::not_found(call.access.target()))?;
    let object = conversion::read::object(&call.server, &call.access, presenter, object).await?;
    call.access.note_sent([&*object]).await?;
    call.access.audit_read(&object);
    Ok(match call.subresource().map(|subresource| &subresource.action) {
        Some(Action::Scale(paths)) => {
            presenter.other(StatusCode::OK, &paths.to_scale(&call.served().document(&object)))
        }
        _ => presenter.object(StatusCode::OK, &object),
    })
}

pub(super) async fn list(call: &Call, presenter: Presenter) -> Result<Response<Body>> {
    let labels = selectors(call)?;
    let limit = call
        .query
        .parsed::<i64>("limit")?
        .and_then(|limit| usize::try_from(limit).ok())
        .filter(|&limit| limit > 0);
    let (cursor, remaining) = start(call, limit.is_some()).await?;
    let Page { revision, objects, next, rest } = call.access.list(&labels, &cursor, limit)?;
    let objects =
        conversion::read::objects(&call.server, &call.access, &presenter, objects).await?;
    call.access.note_sent(objects.iter().map(Arc::as_ref)).await?;

    let mut metadata = json!({"resourceVersion": revision.to_string()});
    if let Some(next) = next {
        // As on stock, the rest is counted only without selectors. Later pages carry the count on.
        let remaining = match remaining {
            _ if !labels.is_empty() || !call.access.target().fields.is_empty() => None,
            Some(remaining) => remaining.checked_sub(objects.len()),
            None if rest.is_some() => rest,
            None => Some(call.access.list(&labels, &next, None)?.objects.len()),
        };
        if let Some(remaining) = remaining {
            metadata["remainingItemCount"] = remaining.into();
        }
        metadata["continue"] =
            Continue { revision: revision.0, after: next.after, remaining }.encode().into();
    }
    Ok(presenter
        .list(&metadata, objects)
        .map(|body| reply::while_allowed(body, call.access.clone())))
}

/// Where the page starts, and how many objects are known to remain from there.
async fn start(call: &Call, is_paged: bool) -> Result<(Cursor, Option<usize>)> {
    let (token, matching) = (call.query.text("continue"), call.query.text("resourceVersionMatch"));
    let refuse = |field, message| Err(list_options(ErrorKind::Forbidden, field, message));
    match (matching, call.query.text("resourceVersion")) {
        _ if call.query.optional_flag("sendInitialEvents").is_some() => {
            return refuse("sendInitialEvents", "only for a watch");
        }
        ("", _) => {}
        (_, "") => return refuse("resourceVersionMatch", "needs a resourceVersion"),
        _ if !token.is_empty() => {
            return refuse("resourceVersionMatch", "cannot be given with continue");
        }
        ("Exact", "0") => {
            return refuse("resourceVersionMatch", "Exact cannot be given with version 0");
        }
        ("Exact" | "NotOlderThan", _) => {}
        _ => {
            return Err(list_options(
                ErrorKind::NotSupported,
                "resourceVersionMatch",
                "use Exact or NotOlderThan",
            ));
        }
    }

    let version = resource_version(call)?;
    if !token.is_empty() {
        let token = Continue::decode(token)
            .filter(|token| token.revision <= call.storage().revision().0 && version.is_none());
        let token = token.ok_or_else(|| {
            ApiError::bad_request(
                "continue takes a token from the last page, and no resourceVersion",
            )
        })?;
        return Ok((
            Cursor { revision: Some(Revision(token.revision)), after: token.after },
            token.remaining,
        ));
    }
    if let Some(revision) = version {
        reach(call, revision).await?;
    }
    let is_exact = matching == "Exact" || matching.is_empty() && is_paged;
    Ok((Cursor { revision: version.filter(|_| is_exact), ..Cursor::default() }, None))
}

/// The request's label selector. Its field selector, which the permit holds, is checked too.
pub(crate) fn selectors(call: &Call) -> Result<LabelSelector> {
    let served = call.served();
    let is_known = |field: &str| {
        matches!(field, "metadata.name" | "metadata.namespace") || served.field(field).is_some()
    };
    if let Some(term) =
        call.access.target().fields.terms().iter().find(|term| !is_known(&term.field))
    {
        let known: String =
            served.fields.iter().map(|field| format!(", {}", field.label)).collect();
        let message = format!(
            "field label not supported: {:?}; use metadata.name, metadata.namespace{known}",
            term.field
        );
        return Err(ApiError::bad_request(message));
    }
    Ok(call.access.target().labels.clone())
}

/// The `resourceVersion` parameter, unless it is absent or 0, which both mean the present here.
pub(super) fn resource_version(call: &Call) -> Result<Option<Revision>> {
    Ok(call.query.parsed("resourceVersion")?.filter(|&revision| revision > 0).map(Revision))
}

pub(super) async fn reach(call: &Call, revision: Revision) -> Result<()> {
    tokio::time::timeout(FRESHNESS_WAIT, call.storage().reach(revision)).await.unwrap_or_else(
        |_| {
            // Informers match on this cause and its words, and list again.
            let message = format!(
                "Too large resource version: {revision}, current: {}",
                call.storage().revision()
            );
            let error = ApiError::new(StatusCode::GATEWAY_TIMEOUT, message).retriable();
            Err(error.with_cause("ResourceVersionTooLarge", "", "Too large resource version"))
        },
    )
}

pub(super) fn list_options(kind: ErrorKind, field: &str, message: &str) -> ApiError {
    ApiError::invalid_options("ListOptions", FieldError::new(kind, field, message))
}

/// The `continue` token. A forged one only moves the start of a list that is authorized anyway.
#[derive(Deserialize, Serialize)]
struct Continue {
    revision: u64,
    after: String,
    remaining: Option<usize>,
}

impl Continue {
    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(reply::encode(self))
    }

    fn decode(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
    }
}
