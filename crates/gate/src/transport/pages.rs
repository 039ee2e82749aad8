//! What is served beside gRPC, to anyone who can connect. It names no key and no user.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use tonic::body::Body;

use crate::Shared;

const JSON: &str = "application/json";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn answer(gate: &Shared, path: &str) -> Response<Body> {
    let unhealthy = |reason| {
        let text = format!(r#"{{"health":"false","reason":"{reason}"}}"#);
        (StatusCode::SERVICE_UNAVAILABLE, JSON, text)
    };
    let (status, media_type, text) = match path {
        "/metrics" => (StatusCode::OK, METRICS, gate.metrics.report()),
        "/health" | "/readyz" if gate.access.confirm().await.is_err() => unhealthy("NO ANSWER"),
        // A full store must stay in service, or nobody could delete from it.
        "/health" if gate.metrics.full.get() == 1 => unhealthy("ALARM NOSPACE"),
        "/health" | "/readyz" | "/livez" => {
            (StatusCode::OK, JSON, r#"{"health":"true","reason":""}"#.into())
        }
        _ => (StatusCode::NOT_FOUND, "text/plain", "not found\n".into()),
    };
    let mut response = Response::new(Body::new(text));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
