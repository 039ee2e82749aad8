//! The HTTPS side. Who may connect is for the TLS configuration to say.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::cluster::Unavailable;
use crate::settings::Question;
use crate::{Guard, Settings, admission, authorization};

/// For a handshake, for showing the password, and again for a request. The API server has given up by then.
const PATIENCE: Duration = Duration::from_secs(15);
/// A review holds an object twice, each of up to 3 MiB before it is escaped.
const LARGEST_REVIEW: usize = 16 << 20;
/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The API server takes any of these for an outage, and applies the webhook's failure policy.
type Failure = (StatusCode, String);

pub(crate) async fn listen(
    guard: &Arc<Guard>,
    listener: TcpListener,
    mut tls: impl FnMut() -> Arc<ServerConfig>,
) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let connection = connect(Arc::clone(guard), tls().into(), stream);
                tokio::spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::info!(%address, "a connection ended: {error}");
                    }
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn connect(
    guard: Arc<Guard>,
    acceptor: TlsAcceptor,
    stream: TcpStream,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let stream = timeout(PATIENCE, acceptor.accept(stream)).await??;
    serve(guard, stream).await
}

async fn serve(
    guard: Arc<Guard>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Where no certificate is asked for, anyone gets this far, and could keep a descriptor for good.
    let is_stranger = AtomicBool::new(guard.settings.is_managed());
    let service = service_fn(|request| {
        let (guard, question) = (Arc::clone(&guard), question(&guard.settings, &request));
        is_stranger.fetch_and(question.is_none(), Ordering::Relaxed);
        async move {
            let late = |_| Err((StatusCode::REQUEST_TIMEOUT, "it took too long".to_owned()));
            let outcome = timeout(PATIENCE, answer(&guard, question, request)).await;
            Ok::<_, Infallible>(reply(outcome.unwrap_or_else(late)))
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    match timeout(PATIENCE, &mut connection).await {
        Ok(outcome) => outcome,
        Err(_) if is_stranger.load(Ordering::Relaxed) => Err("it showed no password".into()),
        Err(_) => connection.await,
    }
}

/// A managed API server never asks the authorizer, so its password does not open that.
fn question(settings: &Settings, request: &Request<Incoming>) -> Option<Question> {
    let authorize = (!settings.is_managed()).then_some(Question::Authorize);
    authorize.into_iter().chain([Question::Admit, Question::Validate]).find(|question| {
        request.method() == Method::POST && is_same(request.uri().path(), &settings.path(*question))
    })
}

async fn answer(
    guard: &Guard,
    question: Option<Question>,
    request: Request<Incoming>,
) -> Result<Value, Failure> {
    let question = question.ok_or((StatusCode::NOT_FOUND, "no webhook is served here".into()))?;
    let (version, kind, asked, answered) = match question {
        Question::Authorize => ("authorization.k8s.io/v1", "SubjectAccessReview", "spec", "status"),
        _ => ("admission.k8s.io/v1", "AdmissionReview", "request", "response"),
    };
    let malformed = |why: &dyn std::fmt::Display| {
        (StatusCode::BAD_REQUEST, format!("this is no {kind} of {version}: {why}"))
    };
    let body = Limited::new(request.into_body(), LARGEST_REVIEW).collect().await;
    let body = body.map_err(|error| malformed(&error))?.to_bytes();
    let review: Value = serde_json::from_slice(&body).map_err(|error| malformed(&error))?;
    if review["apiVersion"] != version || review["kind"] != kind || !review[asked].is_object() {
        return Err(malformed(&format!("it needs that apiVersion, that kind and a {asked}")));
    }
    let answer = match question {
        Question::Authorize => authorization::answer(guard, &review[asked]).await,
        Question::Admit => admission::answer(guard, &review[asked]).await,
        Question::Validate => Ok(admission::validate(guard, &review[asked])),
    };
    // Unlike a 500, this is not retried for many seconds while an unscoped caller waits.
    let unavailable = |why: Unavailable| (StatusCode::SERVICE_UNAVAILABLE, why.to_string());
    Ok(json!({"apiVersion": version, "kind": kind, answered: answer.map_err(unavailable)?}))
}

/// A path may hold a password, so the time taken does not tell how much of it was right.
fn is_same(given: &str, expected: &str) -> bool {
    let differences = given.bytes().zip(expected.bytes()).fold(0, |seen, (a, b)| seen | (a ^ b));
    given.len() == expected.len() && std::hint::black_box(differences) == 0
}

fn reply(outcome: Result<Value, Failure>) -> Response<Full<Bytes>> {
    let (status, body) = match outcome {
        Ok(review) => (StatusCode::OK, review),
        Err((status, why)) => {
            let (code, message) = (status.as_u16(), format!("bulkhead guard: {why}"));
            let body = json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure",
                "code": code, "message": message,
            });
            (status, body)
        }
    };
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mode, Roster};

    #[tokio::test(start_paused = true)]
    async fn connection_that_shows_no_password_is_closed() {
        let (listen, password) = (([127, 0, 0, 1], 1).into(), Some("right".to_owned()));
        let settings = Settings { mode: Mode::Enforce, listen, advertise: String::new(), password };
        let silent = |_| std::future::pending::<Result<Response<Full<Bytes>>, Infallible>>();
        let client = kube::Client::new(tower::service_fn(silent), "default");
        let guard = Guard::new(settings, client, Roster::default());
        for (path, status, is_closed) in [
            ("/admit/right", 400, false),
            ("/admit/wrong", 404, true),
            ("/authorize/right", 404, true),
        ] {
            let (near, far) = tokio::io::duplex(1 << 16);
            let served = tokio::spawn(serve(Arc::clone(&guard), far));
            let opened =
                hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(near));
            let (mut sender, connection) = opened.await.unwrap();
            tokio::spawn(connection);
            let request =
                Request::post(format!("https://guard{path}")).body(Full::<Bytes>::default());
            assert_eq!(sender.send_request(request.unwrap()).await.unwrap().status(), status);
            assert_eq!(timeout(2 * PATIENCE, served).await.is_ok(), is_closed, "{path}");
        }
    }
}
