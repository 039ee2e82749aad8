//! The servers that share a store. Each keeps a Lease in `kube-system` that says where it is.
//!
//! Others may be able to write such a Lease, so it proves nothing: a peer proves itself by TLS.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use objects::edit::Edit;
use objects::meta::Meta;
use policy::Resource;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::call::Call;
use crate::error::Result;
use crate::server::{Error, Shared};
use crate::storage::Current;
use crate::verbs;

pub(crate) const NAME_PREFIX: &str = "bulkhead-server-";
const ADDRESS: &str = "bulkhead.dev/address";
const ENDPOINT: &str = "bulkhead.dev/endpoint";
const RUNS_CONTROLLERS: &str = "bulkhead.dev/controllers";

const RENEWAL: Duration = Duration::from_secs(5);
/// A server that has been silent for this long is taken to be gone.
const LIFETIME: SignedDuration = SignedDuration::from_secs(30);

/// What a server needs to share its store with others.
pub struct Sharing {
    /// No other server may have it, nor an earlier run of this one.
    pub id: String,
    /// The `HOST:PORT` at which the others reach this server.
    pub address: String,
    /// Why the store's history is not being compacted, while that is so.
    pub compaction_trouble: watch::Receiver<Option<String>>,
}

impl Sharing {
    fn lease(&self) -> Resource {
        leases().named(&format!("{NAME_PREFIX}{}", self.id))
    }
}

pub(crate) fn leases() -> Resource {
    Resource::new("coordination.k8s.io", "leases").within("kube-system")
}

/// The Leases of all servers.
fn all(server: &Shared) -> Vec<Current> {
    let mut all = server.storage.look_up_all(leases()).unwrap_or_default();
    all.retain(|lease| lease.document.name().starts_with(NAME_PREFIX));
    all
}

/// The Leases of the other servers. There are none unless the store is shared.
fn others(server: &Shared) -> Vec<Current> {
    let Some(own) = server.sharing.as_ref().map(Sharing::lease) else { return Vec::new() };
    all(server).into_iter().filter(|lease| lease.document.name() != own.name).collect()
}

fn annotation<'a>(lease: &'a Current, name: &str) -> &'a str {
    lease.document["metadata"]["annotations"][name].as_str().unwrap_or_default()
}

/// Where the other servers say that they are.
pub(crate) fn addresses(server: &Shared) -> Vec<String> {
    let mut all: Vec<_> = others(server).iter().map(|it| annotation(it, ADDRESS).into()).collect();
    // A server that crashed has left a Lease with the address of its next run.
    all.sort();
    all.dedup();
    all
}

/// Where the servers, this one too, say that pods reach them.
pub(crate) fn endpoints(server: &Shared) -> Vec<SocketAddrV4> {
    all(server).iter().filter_map(|lease| annotation(lease, ENDPOINT).parse().ok()).collect()
}

/// Whether a server's Lease has been renewed lately, by this machine's clock.
pub(crate) fn is_live(lease: &Value) -> bool {
    let renewed = lease.time("/spec/renewTime");
    renewed.is_some_and(|renewed| Timestamp::now().duration_since(renewed).abs() < LIFETIME)
}

/// Servers that differ in this would each remove the roles that the other's controllers need.
pub(crate) fn check_agreement(server: &Shared, runs_controllers: bool) -> Result<(), Error> {
    let differs =
        |lease: &&Current| annotation(lease, RUNS_CONTROLLERS) == (!runs_controllers).to_string();
    match others(server).iter().filter(|lease| is_live(&lease.document)).find(differs) {
        Some(lease) => Err(Error::Disagreement { address: annotation(lease, ADDRESS).into() }),
        None => Ok(()),
    }
}

/// Creates or renews this server's Lease.
pub(crate) async fn announce(server: &Arc<Shared>, runs_controllers: bool) -> Result<()> {
    let Some(sharing) = &server.sharing else { return Ok(()) };
    let target = sharing.lease();
    let call = Call::own(server, "update", target.clone())?;
    let current = call.access.current();
    let mut lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "namespace": target.namespace,
            "name": target.name,
            "labels": {"bulkhead.dev/server": "true"},
            "annotations": {ADDRESS: sharing.address, RUNS_CONTROLLERS: runs_controllers.to_string()},
        },
        "spec": {
            "holderIdentity": sharing.id,
            "leaseDurationSeconds": LIFETIME.as_secs(),
            "renewTime": format!("{:.6}", Timestamp::now()),
        },
    });
    if let Some(endpoint) = server.endpoint {
        lease["metadata"]["annotations"][ENDPOINT] = endpoint.to_string().into();
    }
    if let Some(current) = &current {
        lease.copy("/metadata/resourceVersion", &current.document);
    }
    verbs::store(&call, &call.access, current, lease).await.map(drop)
}

/// Renews this server's Lease, and removes those that it has seen stand still for a lifetime.
pub(crate) async fn attend(server: &Arc<Shared>, runs_controllers: bool) -> Result<()> {
    let mut first_seen = HashMap::new();
    loop {
        sleep(RENEWAL).await;
        announce(server, runs_controllers).await?;
        let earlier = std::mem::take(&mut first_seen);
        for lease in others(server) {
            let version = lease.document.text("/metadata/resourceVersion").to_owned();
            let since = earlier.get(&version).copied().unwrap_or_else(Instant::now);
            first_seen.insert(version, since);
            if since.elapsed() >= LIFETIME.unsigned_abs() {
                remove(server, &lease).await?;
            }
        }
    }
}

/// Removes this server's Lease.
pub(crate) async fn leave(server: &Shared) -> Result<()> {
    let Some(sharing) = &server.sharing else { return Ok(()) };
    // A renewal that was cut short may still get there first.
    while let Some(lease) = server.storage.look_up(sharing.lease()) {
        remove(server, &lease).await?;
    }
    Ok(())
}

async fn remove(server: &Shared, lease: &Current) -> Result<()> {
    let access = server.storage.own("delete", leases().named(lease.document.name()))?;
    access.approve(Some(lease), None)?.commit().await.map(drop)
}
