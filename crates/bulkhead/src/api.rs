//! Requests to a cluster, with plain documents for bodies.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{Request, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use objects::meta::Meta;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A cluster, as one identity sees it.
#[derive(Clone)]
pub(crate) struct Api(kube::Client);

/// What a request came to. A refusal is an answer too.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    /// The object, or the Status that explains a refusal.
    pub(crate) body: Value,
    /// The body as it came, for one that is not JSON.
    pub(crate) bytes: bytes::Bytes,
    pub(crate) warnings: Vec<String>,
}

impl Api {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self(client)
    }

    /// Connects straight to the server of a kubeconfig, whatever proxy the environment names.
    pub(crate) async fn direct(kubeconfig: &Path) -> Result<Self> {
        Self::through(Kubeconfig::read_from(kubeconfig)?).await
    }

    /// As [`direct`](Self::direct), with a kubeconfig that is in no file.
    pub(crate) async fn through(kubeconfig: Kubeconfig) -> Result<Self> {
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.proxy_url = None;
        Ok(Self(config.try_into()?))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Answer> {
        self.send(Request::get(path), None).await
    }

    /// Asks for an object without its contents.
    pub(crate) async fn get_metadata(&self, path: &str) -> Result<Answer> {
        self.get_as(path, METADATA_ONLY).await
    }

    pub(crate) async fn get_as(&self, path: &str, media_type: &str) -> Result<Answer> {
        self.send(Request::get(path).header(ACCEPT, media_type), None).await
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Answer> {
        self.send(Request::post(path).header(CONTENT_TYPE, "application/json"), Some(object)).await
    }

    pub(crate) async fn replace(&self, path: &str, object: &Value) -> Result<Answer> {
        self.send(Request::put(path).header(CONTENT_TYPE, "application/json"), Some(object)).await
    }

    /// A server-side apply, which takes over the fields that it names.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<Answer> {
        let uri = format!("{path}?fieldManager=bulkhead&force=true&fieldValidation=Strict");
        let head = Request::patch(uri).header(CONTENT_TYPE, objects::managed::APPLY_MEDIA_TYPE);
        self.send(head, Some(object)).await
    }

    /// As [`get_as`](Self::get_as), but what may be a long list is left in `bytes`.
    pub(crate) async fn get_unparsed(&self, path: &str, media_type: &str) -> Result<Answer> {
        let answer = self.exchange(Request::get(path).header(ACCEPT, media_type), None).await?;
        Ok(if answer.status.is_success() { answer } else { answer.parsed() })
    }

    async fn send(&self, head: http::request::Builder, body: Option<&Value>) -> Result<Answer> {
        Ok(self.exchange(head, body).await?.parsed())
    }

    async fn exchange(&self, head: http::request::Builder, body: Option<&Value>) -> Result<Answer> {
        let body = body.map_or_else(Vec::new, |body| body.to_string().into_bytes());
        let (head, body) = self.0.send(head.body(body.into())?).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        let warnings = head.headers.get_all(WARNING).iter();
        let warnings = warnings.filter_map(|header| warning_text(header.as_bytes())).collect();
        Ok(Answer { status: head.status, body: Value::Null, bytes, warnings })
    }
}

impl Answer {
    fn parsed(self) -> Self {
        Self { body: serde_json::from_slice(&self.bytes).unwrap_or_default(), ..self }
    }

    /// The object, or the refusal as an error.
    pub(crate) fn into_object(self) -> Result<Value> {
        anyhow::ensure!(self.status.is_success(), "{self}");
        Ok(self.body)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.body.text("/message") {
            "" => write!(out, "the server answered {}", self.status),
            message => out.write_str(message),
        }
    }
}

/// The path of a group and version, which is also where its kinds are listed.
pub(crate) fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// The path of one object. `namespace` is empty for a kind that has none.
pub(crate) fn object_path(api_version: &str, plural: &str, namespace: &str, name: &str) -> String {
    let (version, plural, name) = (version_path(api_version), escape(plural), escape(name));
    match namespace {
        "" => format!("{version}/{plural}/{name}"),
        _ => format!("{version}/namespaces/{}/{plural}/{name}", escape(namespace)),
    }
}

fn escape(step: &str) -> impl fmt::Display {
    utf8_percent_encode(step, ESCAPED)
}

/// The text of `299 - "text"`, whose escapes are a subset of JSON's.
fn warning_text(header: &[u8]) -> Option<String> {
    serde_json::from_slice(header.splitn(3, |byte| *byte == b' ').nth(2)?).ok()
}
