//! The routes behind `bulkhead backup` and `bulkhead keys`.

use std::io;

use futures::TryStreamExt;
use http::{Response, StatusCode};
use policy::operations::{BACKUP, KEYS};

use crate::error::{ApiError, Result};
use crate::reply::{self, Body};
use crate::request::Query;
use crate::server::Shared;
use crate::storage::Operation;

pub(crate) async fn serve(
    server: &Shared,
    operation: Operation,
    (verb, path): (&str, &str),
    query: &Query,
) -> Result<Response<Body>> {
    if query.all("dryRun").next().is_some() {
        return Err(ApiError::bad_request("this path has no dry run"));
    }
    match (verb, path) {
        ("get", KEYS) => Ok(reply::json(StatusCode::OK, &operation.describe_keys())),
        ("post", KEYS) => {
            operation.begin_rotation().await?;
            Ok(reply::json(StatusCode::ACCEPTED, &operation.describe_keys()))
        }
        ("post", BACKUP) => {
            let parcel = server.authority.parcel().map_err(ApiError::unavailable)?;
            let chunks = operation.back_up(&parcel).await?.map_err(|error| {
                tracing::warn!("a backup was cut short: {error}");
                io::Error::other(error.to_string())
            });
            Ok(reply::streamed("application/octet-stream", chunks))
        }
        _ => Err(ApiError::no_method(verb)),
    }
}
