//! A Kubernetes KMS v2 plugin on a Unix socket.
//!
//! It shares no code with Bulkhead's client, and refuses a request that lacks any field. A field
//! with the wrong number reads as absent, so whatever client it serves has the protocol right.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::UnixListener;
use tokio::runtime::{Builder, Runtime};

const ANNOTATION: &str = "plugin.bulkhead.test";

/// A running plugin. Dropping it stops it.
pub struct Kms {
    socket: PathBuf,
    vault: Arc<Mutex<Vault>>,
    _runtime: Runtime,
}

/// What the plugin holds, for a test to look at and to change.
#[derive(Default)]
pub struct Vault {
    /// The key that it encrypts with.
    pub key_id: String,
    /// Why it is not healthy, and refuses every request, unless it is.
    pub fault: Option<String>,
    /// The key and the plaintext of each ciphertext, which is its position here.
    pub held: Vec<(String, Vec<u8>)>,
    /// How many ciphertexts it has decrypted.
    pub decrypted: usize,
}

#[derive(Message)]
struct StatusReply {
    #[prost(string, tag = "1")]
    api: String,
    #[prost(string, tag = "2")]
    health: String,
    #[prost(string, tag = "3")]
    key: String,
}

/// A request to encrypt is the first two fields of one to decrypt.
#[derive(Message)]
struct Asked {
    #[prost(bytes = "vec", tag = "1")]
    text: Vec<u8>,
    #[prost(string, tag = "2")]
    request: String,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(btree_map = "string, bytes", tag = "4")]
    notes: BTreeMap<String, Vec<u8>>,
}

/// The reply to a decryption is the first field of that to an encryption.
#[derive(Message)]
struct Answered {
    #[prost(bytes = "vec", tag = "1")]
    text: Vec<u8>,
    #[prost(string, tag = "2")]
    key: String,
    #[prost(btree_map = "string, bytes", tag = "3")]
    notes: BTreeMap<String, Vec<u8>>,
}

impl Kms {
    /// Listens on `kms.sock` in `folder`, with the key `key-1`.
    pub fn start(folder: &Path) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (runtime, socket) =
            (runtime.expect("a thread can be started"), folder.join("kms.sock"));
        let listener = runtime.block_on(async { UnixListener::bind(&socket) });
        let listener = listener.expect("the socket's path is free");
        let vault = Arc::new(Mutex::new(Vault { key_id: "key-1".into(), ..Vault::default() }));
        let shared = Arc::clone(&vault);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let vault = Arc::clone(&shared);
                let service = service_fn(move |request| serve(Arc::clone(&vault), request));
                let server = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { socket, vault, _runtime: runtime }
    }

    /// Its address, as `unix:///PATH`.
    pub fn endpoint(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    /// The plugin answers nothing while this is held.
    pub fn vault(&self) -> MutexGuard<'_, Vault> {
        self.vault.lock().expect("the plugin has not panicked")
    }
}

async fn serve(
    vault: Arc<Mutex<Vault>>,
    request: Request<Incoming>,
) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, hyper::Error> {
    let (head, body) = request.into_parts();
    let frame = body.collect().await?.to_bytes();
    let asked = Asked::decode(frame.get(5..).unwrap_or_default()).unwrap_or_default();
    let answer = vault.lock().expect("no test panicked with it").answer(head.uri.path(), asked);
    let (frame, code, message) = match answer {
        Ok(reply) => {
            ([&[0][..], &(reply.len() as u32).to_be_bytes(), &reply].concat(), "0", String::new())
        }
        Err(message) => (Vec::new(), "9", message),
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", code.parse().expect("a digit"));
    trailers.insert("grpc-message", message.parse().expect("plain words"));
    let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
    Ok(Response::builder()
        .header("content-type", "application/grpc")
        .body(body)
        .expect("it is valid"))
}

impl Vault {
    fn answer(&mut self, path: &str, asked: Asked) -> Result<Vec<u8>, String> {
        let notes =
            |text: &[u8]| BTreeMap::from([(ANNOTATION.to_owned(), [b"\xff", text].concat())]);
        let key = self.key_id.clone();
        match (path.strip_prefix("/v2.KeyManagementService/"), &self.fault) {
            (Some("Status"), fault) => {
                let health = fault.clone().unwrap_or("ok".into());
                Ok(StatusReply { api: "v2".into(), health, key }.encode_to_vec())
            }
            (_, Some(fault)) => Err(fault.clone()),
            _ if asked.text.is_empty() || asked.request.is_empty() => {
                Err("a field is missing".into())
            }
            (Some("Encrypt"), _) => {
                let text = self.held.len().to_be_bytes().to_vec();
                self.held.push((key.clone(), asked.text));
                Ok(Answered { notes: notes(&text), text, key }.encode_to_vec())
            }
            (Some("Decrypt"), _) => {
                let position = asked.text.first_chunk().map(|bytes| usize::from_be_bytes(*bytes));
                let held = position.and_then(|position| self.held.get(position));
                let fits = |(key, _): &&(String, _)| {
                    *key == asked.key && asked.notes == notes(&asked.text)
                };
                let (_, text) = held.filter(fits).ok_or("no such key")?;
                self.decrypted += 1;
                Ok(Answered { text: text.clone(), ..Answered::default() }.encode_to_vec())
            }
            _ => Err("no such call".into()),
        }
    }
}
