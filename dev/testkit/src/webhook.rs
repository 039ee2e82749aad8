//! An HTTPS server that answers as a test tells it to, and remembers what it was asked.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

const SOUND: &str = "the certificate's parameters are sound";

/// What the server does with a request.
pub enum Answer {
    /// 200, with this body.
    Json(Value),
    /// 307, to this URL.
    Redirect(String),
    /// Nothing, ever.
    Silence,
}

/// A request: its path, and its body if that is JSON.
pub type Asked = (String, Value);

type Handler = dyn Fn(&str, &Value) -> Answer + Send + Sync;

/// A running server. Dropping it closes its port and its connections.
pub struct Webhook {
    address: SocketAddr,
    certificate: String,
    asked: Arc<Mutex<Vec<Asked>>>,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

/// A self-signed certificate for `hosts`, marked as a CA as `openssl req -x509` does, and its key.
pub fn self_signed(hosts: &[&str]) -> [String; 2] {
    let hosts = Vec::from_iter(hosts.iter().map(ToString::to_string));
    let mut parameters = CertificateParams::new(hosts).expect(SOUND);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect(SOUND);
    [parameters.self_signed(&key).expect(SOUND).pem(), key.serialize_pem()]
}

impl Answer {
    /// The answer to a review of either kind, with these fields in its `response`.
    pub fn to(review: &Value, mut response: Value) -> Self {
        response["uid"] = review["request"]["uid"].clone();
        let (version, kind) = (&review["apiVersion"], &review["kind"]);
        Self::Json(json!({"apiVersion": version, "kind": kind, "response": response}))
    }

    /// Allows an admission, with this JSON patch.
    pub fn patch(review: &Value, patch: &Value) -> Self {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        Self::to(review, json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }
}

impl Webhook {
    /// Serves on a free port of loopback. `handler` gets each path and body, and may block.
    pub fn start(handler: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static) -> Self {
        Self::showing("127.0.0.1:0", &self_signed(&["127.0.0.1"]), handler)
    }

    /// Serves at `address`, under a certificate and its key in PEM.
    pub fn showing(
        address: &str,
        [certificate, key]: &[String; 2],
        handler: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).expect("the address is this machine's, and free");
        let address = listener.local_addr().expect("a bound socket has an address");
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).expect(SOUND)];
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).expect(SOUND);
        #[expect(deprecated, reason = "it is the provider that the product uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let tls = TlsAcceptor::from(Arc::new(tls.expect(SOUND)));

        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let handler = Arc::new(move |path: &str, body: &Value| {
            log.lock().expect("no holder panics").push((path.to_owned(), body.clone()));
            handler(path, body)
        });
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || run(listener, &tls, handler, stopped));
        Self { address, certificate: certificate.clone(), asked, running: Some((stop, thread)) }
    }

    /// The port that it serves on.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Its certificate, as a `caBundle`.
    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.certificate)
    }

    /// The `clientConfig` for one of its paths.
    pub fn config(&self, path: &str) -> Value {
        json!({"url": format!("https://{}{path}", self.address), "caBundle": self.ca_bundle()})
    }

    /// The requests since this was last called.
    pub fn take_asked(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock().expect("no holder panics"))
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn run(
    listener: TcpListener,
    tls: &TlsAcceptor,
    handler: Arc<Handler>,
    stop: oneshot::Receiver<()>,
) {
    let accept = async {
        listener.set_nonblocking(true).expect("the socket is open");
        let listener = tokio::net::TcpListener::from_std(listener).expect("the socket is open");
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let (handshake, handler) = (tls.accept(stream), Arc::clone(&handler));
            let service = service_fn(move |request| answer(Arc::clone(&handler), request));
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                http1::Builder::new().serve_connection(stream, service).await.ok()
            });
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime can be built").block_on(async {
        tokio::select! {
            () = accept => {}
            _ = stop => {}
        }
    });
}

async fn answer(
    handler: Arc<Handler>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let answer = tokio::task::spawn_blocking(move || handler(head.uri.path(), &body)).await;
    let response = match answer.expect("the test's handler does not panic") {
        Answer::Json(body) => Response::builder()
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.to_string().into()),
        Answer::Redirect(url) => Response::builder()
            .status(StatusCode::TEMPORARY_REDIRECT)
            .header(header::LOCATION, url)
            .body(Full::default()),
        Answer::Silence => std::future::pending().await,
    };
    Ok(response.expect("its headers are valid"))
}
