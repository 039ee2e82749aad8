//! The node's heartbeat.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tracing::warn;

use crate::api::{self, Client, Path};
use crate::backoff::Backoff;

const DURATION: Duration = Duration::from_secs(40);
const RENEWAL: Duration = Duration::from_secs(10);

/// Renews the Lease for ever, beginning once `registered` holds the uid of the Node that owns it.
pub(crate) async fn renew(
    client: &Client,
    name: &str,
    mut registered: watch::Receiver<Option<String>>,
) {
    let mut backoff = Backoff::default();
    loop {
        let Ok(uid) = registered.wait_for(Option::is_some).await.map(|uid| uid.clone()) else {
            return;
        };
        let pause = match write(client, name, &uid.unwrap_or_default()).await {
            Ok(IgnoredAny) => {
                backoff.clear();
                RENEWAL.mul_f64(0.9 + fastrand::f64() / 5.0)
            }
            Err(error) => {
                if backoff.is_clear() && !error.is_transient() {
                    warn!("cannot renew the lease of node {name}, and will keep trying: {error}");
                }
                backoff.next()
            }
        };
        let _ = tokio::time::timeout(pause, registered.changed()).await;
    }
}

async fn write(client: &Client, name: &str, uid: &str) -> Result<IgnoredAny, api::Error> {
    let leases = Path::within::<Lease>("kube-node-lease");
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid});
    let mut lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        // A Node that was registered anew has another uid, and must displace the old owner.
        "metadata": {"name": name, "ownerReferences": [owner, {"$patch": "replace"}]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": MicroTime(Timestamp::now()),
        },
    });
    match client.patch(&leases.join(name), &lease).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => {
            lease["metadata"]["ownerReferences"] = json!([owner]);
            client.create(&leases, &lease).await
        }
        renewed => renewed,
    }
}
