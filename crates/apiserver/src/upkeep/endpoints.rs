//! Keeps the servers' addresses behind the `kubernetes` Service.
//!
//! The Endpoints object is the record, and the EndpointSlices follow from it. A server adds no
//! address but its own, since others may be able to write a server's Lease. It removes those that no
//! Lease claims any more, which is how a dead server drops out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use futures::future::select_all;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use policy::Resource;
use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::server::Shared;
use crate::storage::{Start, Watch};
use crate::{bootstrap, peers};

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

type Addresses = BTreeSet<SocketAddrV4>;

fn record() -> Resource {
    Resource::new("", "endpoints").within(NAMESPACE).named(NAME)
}

fn slices() -> Resource {
    Resource::new("discovery.k8s.io", "endpointslices").within(NAMESPACE)
}

/// Publishes again whenever the objects or the servers change.
pub(super) async fn follow(server: &Arc<Shared>) -> Result<()> {
    if server.endpoint.is_none() && server.sharing.is_none() {
        return Ok(());
    }
    let watch = |target, labels| server.storage.own("watch", target)?.watch(labels, Start::Now);
    let ours = LabelSelector::from_labels(&json!({SERVICE_LABEL: NAME}));
    let mut watches: Vec<Watch> = vec![
        watch(record(), LabelSelector::default())?,
        watch(slices(), ours.map_err(ApiError::internal)?)?,
    ];
    if server.sharing.is_some() {
        watches.push(watch(peers::leases(), LabelSelector::default())?);
    }
    loop {
        publish(server).await?;
        while !has_news(&mut watches)? {
            select_all(watches.iter().map(|watch| Box::pin(watch.woken()))).await;
        }
    }
}

fn has_news(watches: &mut [Watch]) -> Result<bool> {
    watches.iter_mut().try_fold(false, |news, watch| Ok(!watch.next_changes()?.is_empty() || news))
}

/// Puts the objects right. They are absent while no server has an address that a pod can reach.
pub(crate) async fn publish(server: &Arc<Shared>) -> Result<()> {
    let mut due = Addresses::from_iter(server.endpoint);
    if server.sharing.is_some() {
        let published = server.storage.look_up(record());
        due.extend(published.iter().flat_map(|record| addresses_in(&record.document)));
        let claimed = peers::endpoints(server);
        due.retain(|address| claimed.contains(address));
    }
    let mut by_port = BTreeMap::<_, Vec<_>>::new();
    for address in due {
        by_port.entry(address.port()).or_default().push(*address.ip());
    }

    if by_port.is_empty() {
        bootstrap::remove(&server.storage.own("delete", record())?).await?;
    } else {
        bootstrap::ensure(server, endpoints(&by_port)).await?;
    }
    for (index, (port, hosts)) in by_port.iter().enumerate() {
        bootstrap::ensure(server, slice(index, *port, hosts)).await?;
    }
    for index in by_port.len().. {
        let surplus = server.storage.own("delete", slices().named(&slice_name(index)))?;
        if surplus.get().is_none() {
            break;
        }
        bootstrap::remove(&surplus).await?;
    }
    Ok(())
}

fn addresses_in(endpoints: &Value) -> impl Iterator<Item = SocketAddrV4> {
    endpoints.items("/subsets").iter().flat_map(|subset| {
        subset.items("/addresses").iter().filter_map(|address| {
            let port = subset.integer("/ports/0/port")?.try_into().ok()?;
            Some(SocketAddrV4::new(address.text("/ip").parse().ok()?, port))
        })
    })
}

fn ports(port: u16) -> Value {
    json!([{"name": "https", "port": port, "protocol": "TCP"}])
}

fn endpoints(by_port: &BTreeMap<u16, Vec<Ipv4Addr>>) -> Value {
    let subset = |(port, hosts): (&u16, &Vec<Ipv4Addr>)| {
        let addresses = Value::from_iter(hosts.iter().map(|host| json!({"ip": host})));
        json!({"addresses": addresses, "ports": ports(*port)})
    };
    let labels = json!({"endpointslice.kubernetes.io/skip-mirror": "true"});
    json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": {"namespace": NAMESPACE, "name": NAME, "labels": labels},
        "subsets": Value::from_iter(by_port.iter().map(subset)),
    })
}

/// A slice has one port for all its addresses, so servers on different ports take several.
fn slice(index: usize, port: u16, hosts: &[Ipv4Addr]) -> Value {
    let endpoint = |host| json!({"addresses": [host], "conditions": {"ready": true}});
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": NAMESPACE, "name": slice_name(index), "labels": {SERVICE_LABEL: NAME}},
        "addressType": "IPv4",
        "endpoints": Value::from_iter(hosts.iter().map(endpoint)),
        "ports": ports(port),
    })
}

fn slice_name(index: usize) -> String {
    if index == 0 { NAME.to_owned() } else { format!("{NAME}-{index}") }
}
