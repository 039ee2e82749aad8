//! A client whose only credential is a short-lived token of one service account.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::Body;
use objects::meta::Meta;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{self, Api};

pub(super) const NAMESPACE: &str = "kube-system";
const TOKEN_SECONDS: u32 = 3600;

pub(super) fn manifest(name: &str) -> Value {
    let metadata = json!({"namespace": NAMESPACE, "name": name});
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
}

pub(super) struct Account {
    name: &'static str,
    /// May make accounts and tokens. No request of the client's is ever sent through it.
    issuer: Api,
    anonymous: kube::Client,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    /// By the wall clock, which expiry follows and which runs on while the machine sleeps.
    renew_at: Timestamp,
}

impl Account {
    pub(super) fn new(name: &'static str, issuer: Api, anonymous: kube::Client) -> Self {
        Self { name, issuer, anonymous, token: Mutex::default() }
    }

    /// Gets the first token.
    pub(super) async fn into_client(self) -> Result<kube::Client> {
        self.authorization(None).await?;
        // Whichever thread asks, the request is carried out where all others are.
        let (account, server) = (Arc::new(self), Handle::current());
        let send = move |request| {
            let sending = AbortOnDropHandle::new(server.spawn(Arc::clone(&account).send(request)));
            async { sending.await? }
        };
        Ok(kube::Client::new(tower::service_fn(send), "default"))
    }

    /// A request that gets 401 has had no effect, so it is sent once more with a new token.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let attempt = |authorization| {
            let mut request = Request::from_parts(head.clone(), Body::from(body.clone()));
            request.headers_mut().insert(AUTHORIZATION, authorization);
            self.anonymous.send(request)
        };
        let authorization = self.authorization(None).await?;
        let response = attempt(authorization.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        Ok(attempt(self.authorization(Some(&authorization)).await?).await?)
    }

    /// The current token, unless it is half spent or is the one that was just `refused`.
    async fn authorization(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let mut token = self.token.lock().await;
        match &*token {
            Some(Token { header, renew_at })
                if Timestamp::now() < *renew_at && Some(header) != refused =>
            {
                Ok(header.clone())
            }
            _ => Ok(token.insert(self.new_token().await?).header.clone()),
        }
    }

    async fn new_token(&self) -> Result<Token> {
        let path = api::object_path("v1", "serviceaccounts", NAMESPACE, self.name);
        let tokens = format!("{path}/token");
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": TOKEN_SECONDS},
        });
        let mut answer = self.issuer.create(&tokens, &request).await?;
        if answer.status == StatusCode::NOT_FOUND {
            tracing::warn!(
                "the service account {NAMESPACE}/{} is gone; making it again",
                self.name
            );
            self.issuer.apply(&path, &manifest(self.name)).await?.into_object()?;
            answer = self.issuer.create(&tokens, &request).await?;
        }
        let granted = answer.into_object()?;
        let mut header =
            HeaderValue::try_from(format!("Bearer {}", granted.text("/status/token")))?;
        header.set_sensitive(true);
        let expires =
            granted.time("/status/expirationTimestamp").context("a token has no expiry")?;
        let now = Timestamp::now();
        Ok(Token { header, renew_at: now + now.duration_until(expires) / 2 })
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use jiff::SignedDuration;

    use super::*;

    fn serve(answer: impl Fn(Request<Body>) -> Value + Send + 'static) -> kube::Client {
        let service = tower::service_fn(move |request| {
            let body = Body::from(answer(request).to_string().into_bytes());
            async { Ok::<_, Infallible>(Response::new(body)) }
        });
        kube::Client::new(service, "default")
    }

    /// A client whose tokens are numbered and last for `lifetime`, of a server that echoes them.
    async fn client_with_tokens_of(lifetime: SignedDuration) -> Api {
        let issued = AtomicUsize::new(1);
        let issuer = serve(move |_| {
            let token = issued.fetch_add(1, Ordering::Relaxed).to_string();
            json!({"status": {"token": token, "expirationTimestamp": Timestamp::now() + lifetime}})
        });
        let echo = serve(|request| json!(request.headers()[AUTHORIZATION].to_str().unwrap()));
        Api::new(Account::new("tester", Api::new(issuer), echo).into_client().await.unwrap())
    }

    #[tokio::test]
    async fn fresh_token_is_used_again() {
        let client = client_with_tokens_of(SignedDuration::from_hours(1)).await;
        for _ in 0..3 {
            assert_eq!(client.get("/").await.unwrap().body, "Bearer 1");
        }
    }

    #[tokio::test]
    async fn token_is_renewed_once_half_of_its_life_is_over() {
        let lifetime = SignedDuration::from_millis(400);
        let client = client_with_tokens_of(lifetime).await;
        tokio::time::sleep(lifetime.unsigned_abs() * 5 / 8).await;
        assert_eq!(client.get("/").await.unwrap().body, "Bearer 2");
    }
}
