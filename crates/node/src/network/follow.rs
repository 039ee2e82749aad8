//! Keeps the node's [`Cluster`] as the server has it, and a copy for an agent that has no server.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::{fs, io};

use k8s_openapi::api::core::v1::Service as ServiceObject;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use objects::enrolment::API_VERSION;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::cluster::{self, Cluster, NodePeer, Service, Slice};
use crate::agent::Agent;
use crate::api::{self, Change, Watch};
use crate::folder::record;

const RECORD: &str = "cluster.json";

/// An object as its text, so that a long list is never all in the form of documents at once.
#[derive(Deserialize)]
#[serde(transparent)]
struct Object(Box<RawValue>);

/// What an earlier agent last knew.
pub(super) fn recall(folder: &Path) -> Cluster {
    record::load(&folder.join(RECORD)).unwrap_or_default()
}

/// Leaves no older copy if it fails, since that could bring a revoked node back.
pub(super) fn remember(folder: &Path, cluster: &Cluster) -> io::Result<()> {
    let path = folder.join(RECORD);
    record::save(&path, cluster).inspect_err(|_| drop(fs::remove_file(&path)))
}

pub(super) async fn run(agent: &Agent) -> Infallible {
    let (network, node) = (&agent.network, &agent.machine.name);
    let watch = |path| Watch::<Object>::new(agent.client.clone(), path);
    let mut services = watch(api::Path::all::<ServiceObject>());
    let mut slices = watch(api::Path::all::<EndpointSlice>());
    let mut nodes = watch(api::Path::of_group(API_VERSION).join("nodepeers"));
    let (mut has_services, mut has_slices, mut has_nodes) = (false, false, false);
    loop {
        let has_changed = tokio::select! {
            change = next(&mut services) => {
                has_services = true;
                apply(&mut network.cluster.write().services, change, |it| Service::from(it))
            }
            change = next(&mut slices) => {
                has_slices = true;
                apply(&mut network.cluster.write().slices, change, |it| Slice::read(it, node))
            }
            change = next(&mut nodes) => {
                has_nodes = true;
                apply(&mut network.cluster.write().nodes, change, |it| NodePeer::from(it))
            }
        };
        let mut cluster = network.cluster.write();
        cluster.range = cluster.nodes.get(node).and_then(|own| own.range).or(cluster.range);
        if has_changed || !cluster.is_complete {
            cluster.is_complete |= has_services && has_slices && has_nodes;
            network.changed.notify_one();
        }
    }
}

/// Passes over failures: the watch of pods reports a lost server.
async fn next(watch: &mut Watch<Object>) -> Change<Object> {
    loop {
        if let Ok(change) = watch.next().await {
            return change;
        }
    }
}

/// Returns whether anything that the node keeps has changed.
fn apply<T: PartialEq>(
    kept: &mut BTreeMap<String, T>,
    change: Change<Object>,
    project: impl Fn(&Value) -> T,
) -> bool {
    let read = |Object(text)| {
        let object = serde_json::from_str(text.get()).unwrap_or_default();
        (cluster::key(&object), project(&object))
    };
    match change {
        Change::Listed(objects) => {
            std::mem::replace(kept, objects.into_iter().map(read).collect()) != *kept
        }
        Change::Applied(object) => {
            let (key, value) = read(object);
            kept.insert(key.clone(), value).as_ref() != kept.get(&key)
        }
        Change::Deleted(object) => kept.remove(&read(object).0).is_some(),
    }
}
