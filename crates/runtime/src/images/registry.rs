//! A client for one repository of an OCI registry, on behalf of one caller.

mod challenge;

use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, LOCATION};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::Deserialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use self::challenge::Challenge;
use super::digest::{Digest, Mismatch};
use super::failure::Failure;
use super::manifest::{Descriptor, MEDIA_TYPES};
use super::reference::{Reference, Version};
use crate::{Credentials, PullProgress};

/// The most that is read into memory for a manifest, a configuration or a token.
const DOCUMENT_LIMIT: usize = 4 << 20;
const REDIRECT_LIMIT: usize = 10;

pub(super) struct Repository<'a> {
    client: Client,
    base: Url,
    name: &'a str,
    credentials: Option<&'a Credentials>,
    authorization: Mutex<Authorization>,
}

/// What requests carry. Nothing is sent before the registry has asked for it.
#[derive(Clone)]
enum Authorization {
    Nothing,
    Basic,
    Bearer(String),
}

impl<'a> Repository<'a> {
    pub(super) fn new(
        reference: &'a Reference,
        credentials: Option<&'a Credentials>,
    ) -> Result<Self, Failure> {
        let url = |scheme| {
            let text = format!("{scheme}://{}/v2/{}/", reference.authority(), reference.repository);
            Url::parse(&text).map_err(Failure::other)
        };
        let local = is_loopback(&url("https")?);
        Ok(Self {
            client: client(local)?,
            base: url(if local { "http" } else { "https" })?,
            name: &reference.repository,
            credentials,
            authorization: Mutex::new(Authorization::Nothing),
        })
    }

    /// Whether the caller's credentials had a part in what was fetched so far.
    pub(super) fn used_credentials(&self) -> bool {
        self.credentials.is_some() && !matches!(*self.authorization.lock(), Authorization::Nothing)
    }

    /// A manifest or index, with its verified digest.
    pub(super) async fn manifest(&self, version: &Version) -> Result<(Digest, Vec<u8>), Failure> {
        let (response, digest) = match version {
            Version::Digest(digest) => {
                (self.get(&format!("manifests/{digest}")).await?, Some(digest.clone()))
            }
            Version::Tag(tag) => {
                let response = self.get(&format!("manifests/{tag}")).await?;
                let announced = response.headers().get("docker-content-digest");
                let digest = announced.and_then(|value| value.to_str().ok()?.parse().ok());
                (response, digest)
            }
        };
        let bytes = read_document(response).await?;
        let digest = digest.unwrap_or_else(|| Digest::of(&bytes));
        digest.verify(&bytes)?;
        Ok((digest, bytes))
    }

    /// A small blob, verified.
    pub(super) async fn document(&self, digest: &Digest) -> Result<Vec<u8>, Failure> {
        let bytes = read_document(self.get(&format!("blobs/{digest}")).await?).await?;
        digest.verify(&bytes)?;
        Ok(bytes)
    }

    /// Streams a blob. What was written may be used only if this succeeds.
    pub(super) async fn download(
        &self,
        blob: &Descriptor,
        mut target: impl AsyncWrite + Unpin,
        progress: &PullProgress,
    ) -> Result<(), Failure> {
        let mut response = self.get(&format!("blobs/{}", blob.digest)).await?;
        let mut verifier = blob.digest.verifier();
        let mut left = blob.size;
        while let Some(chunk) = response.chunk().await? {
            left = left.checked_sub(chunk.len() as u64).ok_or(Mismatch(blob.digest.clone()))?;
            verifier.update(&chunk);
            target.write_all(&chunk).await?;
            progress.advance(chunk.len() as u64);
        }
        target.flush().await?;
        verifier.finish()?;
        match left {
            0 => Ok(()),
            _ => Err(Failure::Other(format!("{} is shorter than its manifest says", blob.digest))),
        }
    }

    async fn get(&self, path: &str) -> Result<Response, Failure> {
        let is_refusal = |response: &Response| response.status() == StatusCode::UNAUTHORIZED;
        let is_own = |response: &Response| response.url().origin() == self.base.origin();
        let mut response = self.send(self.request(path)).await?;
        if is_refusal(&response) && is_own(&response) {
            let authorization = match Challenge::find(response.headers()) {
                Some(asked) => Authorization::Bearer(self.token(&asked, self.credentials).await?),
                None => self.credentials.map(|_| Authorization::Basic).ok_or(Failure::Denied)?,
            };
            *self.authorization.lock() = authorization;
            response = self.send(self.request(path)).await?;
        }
        // A host that we were redirected to has no claim on the registry's credentials. It may be
        // another registry, which wants a token even of strangers.
        if is_refusal(&response)
            && !is_own(&response)
            && let Some(asked) = Challenge::find(response.headers())
        {
            let token = self.token(&asked, None).await?;
            let again = self.client.get(response.url().clone()).header(ACCEPT, accepted(path));
            response = self.send(again.bearer_auth(token)).await?;
        }
        successful(response, path)
    }

    /// Follows redirects. The client's own way would give the credentials back to a request that
    /// another host redirects to itself.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let mut request = request.build()?;
        for _ in 0..=REDIRECT_LIMIT {
            let mut headers = request.headers().clone();
            let response = self.client.execute(request).await?;
            let Some(next) = redirection(&response) else { return Ok(response) };
            if !may_contact(&next, is_loopback(&self.base)) {
                return Err(Failure::other(
                    "the registry redirects to a place that does not use HTTPS",
                ));
            }
            if next.origin() != response.url().origin() {
                headers.remove(AUTHORIZATION);
            }
            request = self.client.get(next).headers(headers).build()?;
        }
        Err(Failure::other("the registry redirects without end"))
    }

    fn request(&self, path: &str) -> RequestBuilder {
        let request =
            self.client.get(format!("{}{path}", self.base)).header(ACCEPT, accepted(path));
        match self.authorization.lock().clone() {
            Authorization::Nothing => request,
            Authorization::Basic => with_login(request, self.credentials),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    async fn token(
        &self,
        challenge: &Challenge,
        login: Option<&Credentials>,
    ) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }

        let realm = Url::parse(&challenge.realm)
            .ok()
            .filter(|realm| may_contact(realm, is_loopback(&self.base)))
            .ok_or_else(|| Failure::other("the registry's token service must use HTTPS"))?;
        let request = self.client.get(realm).query(&challenge.query(self.name));
        let response = self.send(with_login(request, login)).await?;
        let document = read_document(successful(response, "a token")?).await?;
        serde_json::from_slice(&document)
            .ok()
            .and_then(|it: Grant| it.token.filter(|token| !token.is_empty()).or(it.access_token))
            .ok_or_else(|| Failure::other("the registry's token service sent no token"))
    }
}

fn with_login(request: RequestBuilder, login: Option<&Credentials>) -> RequestBuilder {
    match login {
        Some(login) => request.basic_auth(&login.username, Some(&login.password)),
        None => request,
    }
}

/// The `Accept` header for a path of the repository.
fn accepted(path: &str) -> String {
    if path.starts_with("manifests/") { MEDIA_TYPES.join(", ") } else { "*/*".to_owned() }
}

fn client(local: bool) -> Result<Client, Failure> {
    // An error means that the process already has a provider.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is all that is linked"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        Client::builder()
            .user_agent(concat!("bulkhead/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60))
    };
    if local {
        // Loopback needs no CA bundle, so its absence must not stand in the way.
        let without_roots = |_| builder().no_proxy().tls_certs_only([]).build();
        Ok(builder().no_proxy().build().or_else(without_roots)?)
    } else {
        Ok(builder().build()?)
    }
}

fn redirection(response: &Response) -> Option<Url> {
    let location =
        response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// Plain HTTP never leaves the machine, and only a registry on the machine may ask for it.
fn may_contact(url: &Url, registry_is_local: bool) -> bool {
    url.scheme() == "https" || (registry_is_local && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn successful(response: Response, wanted: &str) -> Result<Response, Failure> {
    match response.status() {
        StatusCode::OK => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Failure::Denied),
        status => Err(Failure::Other(format!("the registry answered {status} for {wanted}"))),
    }
}

async fn read_document(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > DOCUMENT_LIMIT {
            return Err(Failure::other("the registry sent a document of more than 4 MiB"));
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_alone() {
        for (url, registry_is_local, allowed) in [
            ("https://auth.example/token", false, true),
            ("https://auth.example/token", true, true),
            ("http://127.0.0.1:5000/token", true, true),
            ("http://[::1]/token", true, true),
            ("http://localhost/token", true, true),
            ("http://127.0.0.1:5000/token", false, false),
            ("http://auth.example/token", true, false),
            ("http://localhost.example/token", true, false),
            ("http://127.0.0.1.example/token", true, false),
        ] {
            assert_eq!(may_contact(&url.parse().unwrap(), registry_is_local), allowed, "{url}");
        }
    }
}
