//! What `up` prints once it serves: the node, the manifests, each [`pod`], and each Secret.

mod pod;

use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use jiff::Timestamp;
use objects::meta::Meta;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::manifests::{Manifests, Name};
use crate::api::{self, Api};
use crate::{agent, terminal};

/// The server is in this process, so asking often costs next to nothing.
pub(super) const POLL: Duration = Duration::from_millis(50);

pub(super) struct Report {
    pub(super) api: Api,
    pub(super) node: Option<LocalNode>,
}

/// The node that `up` has started.
pub(super) struct LocalNode {
    pub(super) agent: agent::Arguments,
    pub(super) started: Timestamp,
    pub(super) given_up: CancellationToken,
}

impl Report {
    pub(super) async fn run(self, manifests: Manifests) {
        if let Err(error) = self.tell(manifests).await {
            terminal::error(format_args!("cannot follow the cluster's start: {error}"));
        }
    }

    async fn tell(&self, manifests: Manifests) -> Result<()> {
        let mut ready = None;
        if let Some(node) = &self.node
            && let Some(waited) = node.given_up.run_until_cancelled(node.ready(&self.api)).await
        {
            waited?;
            terminal::say(format_args!("Node {} is Ready.", node.agent.node_name));
            ready = Some(node);
        }
        let applied = manifests.apply(&self.api).await;
        let pods = applied.pods.iter().map(|pod| pod::tell(&self.api, pod, ready.is_some()));
        for line in futures::future::try_join_all(pods).await? {
            terminal::say(line);
        }
        match ready {
            Some(node) if !applied.secrets.is_empty() => node.try_secrets(&applied.secrets).await,
            _ => Ok(()),
        }
    }
}

impl LocalNode {
    /// The stored Node may say Ready from the last run; a fresh Lease shows that this agent is up.
    async fn ready(&self, api: &Api) -> Result<()> {
        let name = &self.agent.node_name;
        let node = api::object_path("v1", "nodes", "", name);
        let lease = api::object_path("coordination.k8s.io/v1", "leases", "kube-node-lease", name);
        while api.get(&lease).await?.body.time("/spec/renewTime") < Some(self.started)
            || !api.get(&node).await?.body.condition_holds("Ready")
        {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Asks over the network with the agent's own certificate, as root on the node could.
    async fn try_secrets(&self, secrets: &[Name]) -> Result<()> {
        let as_node = Api::direct(&self.agent.kubeconfig).await?;
        let node = &self.agent.node_name;
        for secret in secrets {
            let path = api::object_path("v1", "secrets", &secret.namespace, &secret.name);
            let answer = as_node.get_metadata(&path).await?;
            terminal::say(match answer.status {
                StatusCode::OK => format!("Node {node} may read Secret {secret}."),
                StatusCode::FORBIDDEN => {
                    format!("Node {node} is refused Secret {secret} (403): no pod there uses it.")
                }
                _ => format!("Node {node} cannot read Secret {secret}: {answer}"),
            });
        }
        Ok(())
    }
}
