//! The paths that name no resource: health, metrics, version, discovery, the issuer and OpenAPI.

mod discovery;
mod health;
mod issuer;
mod openapi;

use http::{HeaderMap, Response, StatusCode};
use serde_json::json;

pub use self::health::Pending;
pub(crate) use self::health::{Readiness, probed, serve_without_store};
use crate::error::{ApiError, Result};
use crate::metrics;
use crate::reply::{self, Body};
use crate::request::Query;
use crate::server::Shared;

/// The release of Kubernetes whose API is served.
const API_LEVEL: (&str, &str, &str) = ("1", "34", "3");

pub(crate) async fn serve(
    server: &Shared,
    verb: &str,
    path: &str,
    query: &Query,
    headers: &HeaderMap,
) -> Result<Response<Body>> {
    if !matches!(verb, "get" | "head") {
        return Err(ApiError::no_method(verb));
    }
    let catalog = server.storage.catalog();
    match path.trim_matches('/').split('/').collect::<Vec<_>>().as_slice() {
        [path @ ("healthz" | "livez" | "readyz"), check @ ..] if check.len() <= 1 => {
            health::serve(server, path, check.first().copied(), query)
        }
        ["metrics"] => metrics::report(server).await,
        ["version"] => Ok(version()),
        [".well-known", "openid-configuration"] => Ok(issuer::configuration()),
        ["openid", "v1", "jwks"] => Ok(issuer::keys(&server.authority)),
        ["api"] => Ok(discovery::core(&catalog, headers)),
        ["apis"] => Ok(discovery::groups(&catalog, headers)),
        ["apis", group] => discovery::group(&catalog, group),
        ["api", version] => discovery::resources(&catalog, "", version),
        ["apis", group, version] if !group.is_empty() => {
            discovery::resources(&catalog, group, version)
        }
        ["openapi", "v2"] => openapi::v2(catalog, headers).await,
        ["openapi", "v3"] => Ok(openapi::index(&catalog)),
        ["openapi", "v3", "api", version] => openapi::v3(&catalog, "", version).await,
        ["openapi", "v3", "apis", group, version] => openapi::v3(&catalog, group, version).await,
        _ => Err(ApiError::no_route()),
    }
}

fn version() -> Response<Body> {
    let (major, minor, patch) = API_LEVEL;
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let version = json!({
        "major": major,
        "minor": minor,
        "gitVersion": format!("v{major}.{minor}.{patch}+bulkhead.{}", env!("CARGO_PKG_VERSION")),
        "emulationMajor": major,
        "emulationMinor": minor,
        // Generated clients refuse a version that lacks any of these four.
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("linux/{architecture}"),
    });
    reply::json(StatusCode::OK, &version)
}
