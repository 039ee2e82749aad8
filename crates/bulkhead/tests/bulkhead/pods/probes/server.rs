//! What probes are aimed at: HTTP and gRPC, on every address of the test's own network.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::stream::{self, Iter};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

type Body = StreamBody<Iter<std::vec::IntoIter<Result<Frame<Bytes>, Infallible>>>>;

pub(super) struct Server {
    pub(super) port: u16,
    paths: Arc<Mutex<Vec<String>>>,
    _threads: Runtime,
}

impl Server {
    pub(super) fn start() -> Self {
        let threads = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = threads.block_on(TcpListener::bind("0.0.0.0:0")).unwrap();
        let (port, paths) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let seen = paths.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            seen.lock().unwrap().push(request.uri().path().to_owned());
            answer(request, port)
        });
        threads.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (http, service) = (auto::Builder::new(TokioExecutor::new()), service.clone());
                tokio::spawn(
                    async move { http.serve_connection(TokioIo::new(stream), service).await },
                );
            }
        });
        Self { port, paths, _threads: threads }
    }

    pub(super) fn has_seen(&self, path: &str) -> bool {
        self.paths.lock().unwrap().iter().any(|seen| seen == path)
    }
}

async fn answer(request: Request<Incoming>, port: u16) -> http::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (answer, mut frames) = (Response::builder(), Vec::new());
    let answer = match head.uri.path() {
        "/grpc.health.v1.Health/Check" => {
            let is_up = body.collect().await.unwrap().to_bytes() == b"\0\0\0\0\x04\x0a\x02up"[..];
            let message = vec![0, 0, 0, 0, 2, 0x08, if is_up { 1 } else { 2 }];
            let done = ("grpc-status".try_into()?, HeaderValue::from(0));
            frames = vec![
                Ok(Frame::data(message.into())),
                Ok(Frame::trailers(HeaderMap::from_iter([done]))),
            ];
            answer
        }
        "/header" if head.headers.get("x-key").is_some_and(|key| key == "open") => answer,
        "/near" => answer.status(302).header("location", "broken"),
        "/far" => {
            answer.status(302).header("location", format!("http://127.0.0.2:{port}/elsewhere"))
        }
        "/silent" => std::future::pending().await,
        _ => answer.status(500),
    };
    answer.body(StreamBody::new(stream::iter(frames)))
}
