//! A pod as the server describes it.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use objects::pod::{Referent, references};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::machine::Machine;
use crate::sources::{Contents, Key};

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// That of `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// A Pod whose three parts are always there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    /// The server alone keeps this.
    #[serde(skip_serializing)]
    pub status: PodStatus,
}

/// What a container is to its pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Must succeed before the next container starts.
    Init,
    /// Must start before the next container does, and runs until the main ones have ended.
    Sidecar,
    Main,
}

/// All that a pod's volumes and environment are made from.
#[derive(Clone, Debug)]
pub struct Facts {
    pub pod: Arc<Pod>,
    pub machine: Arc<Machine>,
    pub sources: Contents,
    /// The address of the pod's own network, once it has one.
    pub address: Option<IpAddr>,
}

impl Pod {
    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(crate) fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub(crate) fn revision(&self) -> Option<u64> {
        self.metadata.resource_version.as_ref()?.parse().ok()
    }

    /// Its spec, for the rules that the node shares with the server and the scheduler.
    pub(crate) fn as_value(&self) -> Value {
        json!({"spec": self.spec})
    }

    /// Such a pod is neither evicted nor kept out for a pressure on the node.
    pub(crate) fn is_critical(&self) -> bool {
        self.spec.priority >= Some(CRITICAL_PRIORITY)
    }

    pub(crate) fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    pub(crate) fn service_account(&self) -> &str {
        self.spec.service_account_name.as_deref().unwrap_or("default")
    }

    /// Its containers, in the order in which they start.
    pub fn containers(&self) -> impl Iterator<Item = (Role, &Container)> {
        let init = self.spec.init_containers.iter().flatten().map(|container| {
            let is_sidecar = container.restart_policy.as_deref() == Some("Always");
            (if is_sidecar { Role::Sidecar } else { Role::Init }, container)
        });
        init.chain(self.spec.containers.iter().map(|container| (Role::Main, container)))
    }

    pub(crate) fn container(&self, name: &str) -> Option<&Container> {
        self.containers().map(|(_, container)| container).find(|container| container.name == name)
    }

    /// How an Event names one of its containers.
    pub(crate) fn field_path(&self, container: &str) -> String {
        let is_main = self.spec.containers.iter().any(|main| main.name == container);
        format!("spec.{}{{{container}}}", if is_main { "containers" } else { "initContainers" })
    }

    pub(crate) fn is_on_host_network(&self) -> bool {
        self.spec.host_network == Some(true)
    }

    /// Where it is reached: at the node's address, or at its `own`.
    pub(crate) fn address(&self, machine: &Machine, own: Option<IpAddr>) -> Option<IpAddr> {
        if self.is_on_host_network() { Some(machine.address) } else { own }
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// How long its containers get to stop.
    pub(crate) fn grace(&self) -> SignedDuration {
        let own = self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        let seconds = self.metadata.deletion_grace_period_seconds.unwrap_or(own);
        SignedDuration::from_secs(seconds.clamp(0, i32::MAX.into()))
    }

    /// The Secrets and ConfigMaps that it uses, by the same reckoning as the server's node rules.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Key> + use<> {
        references(&self.as_value()).into_iter().filter_map(|found| match found.to {
            Referent::Secret => Some(Key::Secret(found.name)),
            Referent::ConfigMap => Some(Key::ConfigMap(found.name)),
            Referent::VolumeClaim => None,
        })
    }

    /// Whether containers and volumes made from `other` would be the same.
    pub(crate) fn asks_the_same_as(&self, other: &Self) -> bool {
        self.spec == other.spec
            && self.metadata.labels == other.metadata.labels
            && self.metadata.annotations == other.metadata.annotations
    }
}
