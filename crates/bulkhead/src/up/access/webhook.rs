//! The connection to the authorization webhook, which a kubeconfig describes as on stock.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use apiserver::WebhookTransport;
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::uri::{PathAndQuery, Scheme};
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};

use crate::client::config;

/// A reply may repeat the question, which is no larger than a request's headers.
const LONGEST_REPLY: usize = 256 << 10;

pub(super) async fn transport(kubeconfig: &Path) -> Result<WebhookTransport> {
    let mut config = config::find(Some(kubeconfig), None).await?;
    let server = config.cluster_url.clone();
    ensure!(
        server.scheme() == Some(&Scheme::HTTPS) && !config.accept_invalid_certs
            || is_loopback(&server),
        "anyone on the way to {server} could grant themselves anything; in {}, give an https \
         address and its certificate-authority",
        kubeconfig.display()
    );
    // The client would put its address's path before each request's, and a slash between them.
    let mut origin = server.into_parts();
    let root = PathAndQuery::from_static("/");
    let path = origin.path_and_query.replace(root.clone()).unwrap_or(root);
    config.cluster_url = Uri::from_parts(origin)?;
    let client = config::client(config)?;
    Ok(Arc::new(move |review| {
        let reply = post(client.clone(), path.clone(), review);
        reply.map_err(|error| error.root_cause().to_string()).boxed()
    }))
}

async fn post(client: kube::Client, path: PathAndQuery, review: String) -> Result<Bytes> {
    const JSON: &str = "application/json";
    let head = Request::post(path).header(CONTENT_TYPE, JSON).header(ACCEPT, JSON);
    let reply = client.send(head.body(review.into_bytes().into())?).await?;
    ensure!(reply.status().is_success(), "it answered {}", reply.status());
    let body = Limited::new(reply.into_body(), LONGEST_REPLY).collect().await;
    Ok(body.map_err(|error| anyhow!("its reply cannot be read: {error}"))?.to_bytes())
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
