//! One request, built step by step.

use std::error::Error;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use serde_json::Value;

use super::{Client, JSON, Reply, Watch};
use crate::wait::PATIENCE;

type Failure = Box<dyn Error + Send + Sync>;

/// A request that has not been sent yet.
#[must_use]
pub struct Request<'a> {
    client: &'a Client,
    head: http::request::Builder,
    body: Bytes,
}

impl<'a> Request<'a> {
    pub(super) fn new(client: &'a Client, method: &str, path: &str) -> Self {
        let uri = format!("https://{}{path}", client.address());
        let head = http::Request::builder().method(method).uri(uri);
        let request = Self { client, head, body: Bytes::new() };
        match &client.token {
            Some(token) => request.header("authorization", &format!("Bearer {token}")),
            None => request,
        }
    }

    /// Adds a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: self.head.header(name, value), ..self }
    }

    /// Sets the body and its type.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", content_type) }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        self.body(JSON, body.to_string())
    }

    /// Sends it and reads the whole reply. Fails the test if there is none.
    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().expect("the server answers")
    }

    /// Sends it and reads the whole reply, or says why there is none.
    pub fn try_send(self) -> Result<Reply, Failure> {
        let client = self.client;
        patiently(client, async { read_whole(self.begin().await?).await })
    }

    /// Sends it as a watch. An answer other than 200 is the error.
    #[track_caller]
    pub fn watch(self) -> Result<Watch, Box<Reply>> {
        self.try_watch().expect("the server answers")
    }

    /// As [`watch`](Self::watch), or says why there is no answer.
    pub fn try_watch(self) -> Result<Result<Watch, Box<Reply>>, Failure> {
        let client = self.client;
        let response = patiently(client, self.begin())?;
        Ok(if response.status() == 200 {
            Ok(Watch::new(client.clone(), response.into_body()))
        } else {
            Err(patiently(client, read_whole(response))?.into())
        })
    }

    /// Asks to go on in another protocol, which takes HTTP/1.1. An answer other than 101 is the error.
    #[track_caller]
    pub fn upgrade(self, protocol: &str) -> Result<Upgraded, Box<Reply>> {
        let client = self.client;
        let upgrade = async {
            let request = self.header("connection", "upgrade").header("upgrade", protocol);
            let response = request.begin().await?;
            Ok(match response.status().as_u16() {
                101 => Ok(hyper::upgrade::on(response).await?),
                _ => Err(read_whole(response).await?.into()),
            })
        };
        patiently(client, upgrade).expect("the server answers")
    }

    async fn begin(self) -> Result<http::Response<Incoming>, Failure> {
        Ok(self.client.pool.request(self.head.body(Full::new(self.body))?).await?)
    }
}

pub(super) fn patiently<T>(
    client: &Client,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    client.runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await? })
}

async fn read_whole(response: http::Response<Incoming>) -> Result<Reply, Failure> {
    let (head, body) = response.into_parts();
    let body = body.collect().await?.to_bytes();
    Ok(Reply { status: head.status.as_u16(), version: head.version, headers: head.headers, body })
}
