//! The pull half of the OCI distribution protocol.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Access, Blob, PASSWORD, USERNAME};

const SERVICE: &str = "test-registry";

type Reply = http::Result<Response<Full<Bytes>>>;

/// What a registry holds, and what it has sent.
pub(super) struct Contents {
    access: Access,
    address: SocketAddr,
    pub(super) paths: HashMap<String, Blob>,
    pub(super) substitutes: HashMap<String, Bytes>,
    pub(super) downloads: HashMap<String, usize>,
    /// By path.
    pub(super) redirects: HashMap<String, String>,
    pub(super) saw_credentials: bool,
    /// What comes before the challenge for a token.
    pub(super) other_challenges: String,
}

impl Contents {
    pub(super) fn new(access: Access, address: SocketAddr) -> Self {
        let (paths, substitutes, downloads, redirects, saw_credentials, other_challenges) =
            Default::default();
        Self {
            access,
            address,
            paths,
            substitutes,
            downloads,
            redirects,
            saw_credentials,
            other_challenges,
        }
    }

    fn answer(&mut self, request: &Request<Incoming>) -> Reply {
        let path = request.uri().path();
        let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        self.saw_credentials |= given.is_some();
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}")));
        if path == "/token" {
            let known = given.map_or(self.access == Access::AnonymousToken, |given| given == login);
            return if known { grant(request.uri().query()) } else { refuse("Basic") };
        }
        let repository = path.trim_start_matches("/v2/").rsplitn(3, '/').last().unwrap_or_default();
        let scope = format!("repository:{repository}:pull");
        match self.access {
            Access::Basic if given != Some(&login) => refuse("Basic realm=\"tests\""),
            Access::Token | Access::AnonymousToken if given != Some(&format!("Bearer {scope}")) => {
                let realm = format!("http://{}/token", self.address);
                let own = format!(r#"Bearer realm="{realm}",service="{SERVICE}",scope="{scope}""#);
                refuse(&format!("{}{own}", self.other_challenges))
            }
            _ => self.send(path),
        }
    }

    fn send(&mut self, path: &str) -> Reply {
        if let Some(location) = self.redirects.get(path) {
            let reply = Response::builder().status(StatusCode::TEMPORARY_REDIRECT);
            return reply.header(LOCATION, location).body(Full::default());
        }
        let Some(blob) = self.paths.get(path) else {
            let status = if path == "/v2/" { StatusCode::OK } else { StatusCode::NOT_FOUND };
            return Response::builder().status(status).body(Full::default());
        };
        *self.downloads.entry(blob.digest.clone()).or_default() += 1;
        let bytes = self.substitutes.get(&blob.digest).unwrap_or(&blob.bytes);
        Response::builder()
            .header(CONTENT_TYPE, &blob.media_type)
            .header("docker-content-digest", &blob.digest)
            .body(Full::new(bytes.clone()))
    }
}

/// A token is the scope that it was asked for, so it opens that repository alone.
fn grant(query: Option<&str>) -> Reply {
    let asked: HashMap<_, _> = form_urlencoded::parse(query.unwrap_or("").as_bytes()).collect();
    match (asked.get("service"), asked.get("scope")) {
        (Some(service), Some(scope)) if service == SERVICE => {
            Response::builder().body(json!({"token": scope}).to_string().into())
        }
        _ => Response::builder().status(StatusCode::BAD_REQUEST).body(Full::default()),
    }
}

fn refuse(challenge: &str) -> Reply {
    Response::builder()
        .status(StatusCode::UNAUTHORIZED)
        .header(WWW_AUTHENTICATE, challenge)
        .body(Full::default())
}

/// Serves until `stopped` resolves.
pub(super) fn run(
    listener: TcpListener,
    contents: &Arc<Mutex<Contents>>,
    stopped: oneshot::Receiver<()>,
) {
    let accept = async {
        listener.set_nonblocking(true).expect("the socket is open");
        let listener = tokio::net::TcpListener::from_std(listener).expect("the socket is open");
        while let Ok((stream, _)) = listener.accept().await {
            let contents = contents.clone();
            let service = service_fn(move |request| {
                let reply = contents.lock().expect("the registry does not panic").answer(&request);
                async { Ok::<_, Infallible>(reply.expect("its headers are valid")) }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime can be built").block_on(async {
        tokio::select! {
            () = accept => {}
            _ = stopped => {}
        }
    });
}
