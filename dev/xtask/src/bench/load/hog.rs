//! Nodes that misbehave. Each has a certificate and a connection, but no Node and no pods.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::Method;
use tokio::time::sleep;

use super::layout::certify;
use super::link::{Link, in_time};

/// The longest list that a node may read.
const PEERS: &str = "/apis/bulkhead.dev/v1/nodepeers";
const SERVICE: &str = "/api/v1/namespaces/default/services/kubernetes";
const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
/// How many requests each hog keeps open.
const AT_ONCE: usize = 256;
static HALF_A_BODY: [u8; 512 << 10] = [b' '; _];

#[derive(Clone, Copy)]
enum Vice {
    /// Asks again at once, whatever the answer.
    Flooding,
    /// Asks for long lists, and reads none.
    Deaf,
    /// Sends half of each body.
    Stalling,
}

/// Starts one of each kind, numbered from `first`. They run until their runtime ends.
pub(crate) async fn unleash(admin: &Link, first: usize) -> Result<()> {
    for (number, vice) in (first..).zip([Vice::Flooding, Vice::Deaf, Vice::Stalling]) {
        let dialer = certify(admin, number).await?.of_node(number);
        let link = Arc::new(Link::new(dialer, &admin.record));
        for _ in 0..AT_ONCE {
            tokio::spawn(indulge(vice, link.clone()));
        }
    }
    Ok(())
}

async fn indulge(vice: Vice, link: Arc<Link>) {
    loop {
        match vice {
            Vice::Flooding => {
                let _ = link.call_once(Method::GET, SERVICE, Bytes::new()).await;
                let _ = link.list_once(PEERS).await;
                continue;
            }
            Vice::Deaf => {
                let hold = async {
                    let _unread = link.begin(Method::GET, PEERS, Bytes::new()).await?;
                    pending().await
                };
                let _: Result<(), _> = in_time(hold).await;
            }
            Vice::Stalling => {
                let _ = in_time(link.stall(REVIEWS, Bytes::from_static(&HALF_A_BODY))).await;
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}
