//! OpenAPI. Documents are large and rarely read, so they are built on request and not kept.

use std::sync::Arc;

use http::{HeaderMap, Response, StatusCode};
use objects::kind::Kind;
use objects::openapi;
use serde_json::{Map, json};
use tokio::sync::Semaphore;

use super::discovery::all_groups;
use crate::catalog::{Catalog, Served};
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, JSON, accepted};

/// Building a document takes megabytes, so requests take turns.
static BUILDING: Semaphore = Semaphore::const_new(1);

pub(super) fn index(catalog: &Catalog) -> Response<Body> {
    let mut paths = Map::new();
    for group in all_groups(catalog) {
        for version in &group.versions {
            let path = match group.name {
                "" => format!("api/{}", version.name),
                group => format!("apis/{group}/{}", version.name),
            };
            paths.insert(path.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{path}")}));
        }
    }
    reply::json(StatusCode::OK, &json!({"paths": paths}))
}

pub(super) async fn v3(catalog: &Catalog, group: &str, version: &str) -> Result<Response<Body>> {
    let kinds: Vec<_> = catalog
        .kinds()
        .filter(|kind| kind.group == group && kind.version == version)
        .cloned()
        .collect();
    if kinds.is_empty() {
        return Err(ApiError::no_route());
    }
    build(JSON, kinds, |kinds| reply::encode(&openapi::v3(kinds))).await
}

pub(super) async fn v2(catalog: Arc<Catalog>, headers: &HeaderMap) -> Result<Response<Body>> {
    let types = [openapi::V2_ACCEPT, openapi::V2_CONTENT_TYPE];
    if !accepted(headers).iter().any(|range| types.contains(&range.media_type())) {
        return Err(ApiError::new(
            StatusCode::NOT_ACCEPTABLE,
            "OpenAPI v2 is served only as protobuf; use /openapi/v3",
        ));
    }
    build(openapi::V2_CONTENT_TYPE, catalog.kinds().cloned().collect(), openapi::v2_protobuf).await
}

async fn build(
    content_type: &'static str,
    kinds: Vec<Arc<Served>>,
    write: fn(&[&Kind]) -> Vec<u8>,
) -> Result<Response<Body>> {
    let turn = BUILDING.acquire().await.map_err(ApiError::internal)?;
    let document = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        write(&kinds.iter().map(|served| &***served).collect::<Vec<_>>())
    });
    Ok(reply::whole(StatusCode::OK, content_type, document.await.map_err(ApiError::internal)?))
}
