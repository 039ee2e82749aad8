//! Sandboxes, each inside a cgroup that this side makes for its pod.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::client::Answer;
use super::proto::{self, PodSandboxState, PodSandboxStatusResponse};
use super::{Engine, config};
use crate::host::cgroup::Cgroup;
use crate::host::{blocking, namespaces};
use crate::{Error, Result, Sandbox, SandboxId, SandboxNetwork, SandboxSpec, Step};

/// How long the engine gets to notice a CNI configuration that has just been written.
const NETWORK_PATIENCE: Duration = Duration::from_secs(2);

impl Engine {
    pub(super) fn cgroup_of(&self, pod_uid: &str) -> Cgroup {
        self.cgroup.child(pod_uid)
    }

    /// The cgroup that the engine has made for a pod's container or pause process.
    pub(super) fn cgroup_in(&self, pod_uid: &str, id: &str) -> Option<Cgroup> {
        let pod = self.cgroup_of(pod_uid);
        let is_it = |name: &String| name.trim_start_matches("crio-") == id;
        pod.child_names().into_iter().find(is_it).map(|name| pod.child(&name))
    }

    /// Removes the cgroups that an earlier process made for sandboxes that never came.
    pub(super) async fn clear_leftovers(&self) -> Result<()> {
        let sandboxes = self.sandboxes().await?;
        for uid in self.cgroup.child_names() {
            if !sandboxes.iter().any(|sandbox| sandbox.spec.pod.uid == uid) {
                remove(self.cgroup_of(&uid)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        let config = config::sandbox(&spec, self.folder.owner())?;
        if !spec.host_network {
            self.wait_for_network().await?;
        }
        let _starting = self.starts.read().await;
        let (folder, cgroup) = (self.folder.clone(), self.cgroup_of(&spec.pod.uid));
        let prepare = move || {
            folder.note_use()?;
            cgroup.create()?;
            cgroup.of_volumes().create()
        };
        blocking(prepare).await.step("create the pod's cgroup")?;
        let request = proto::RunPodSandboxRequest { config: Some(config) };
        let id = match self.client.call(request).await.to("create the sandbox") {
            Ok(response) => SandboxId(response.pod_sandbox_id),
            Err(error) => return remove(self.cgroup_of(&spec.pod.uid)).await.and(Err(error)),
        };
        let finished = self.finish(&id, &spec).await;
        if finished.is_err()
            && let Err(error) = self.remove_sandbox(&id).await
        {
            tracing::warn!(%error, sandbox = %id, "a failed sandbox left remains");
        }
        finished
    }

    /// The limits come last, since starting the pause process can take more than they allow.
    async fn finish(&self, id: &SandboxId, spec: &SandboxSpec) -> Result<Sandbox> {
        if self.cgroup_in(&spec.pod.uid, &id.0).is_none() {
            return Err(Error::Unavailable(format!(
                "{} did not put the pod in its cgroup, so its limits would not hold: run it and \
                 the agent in one cgroup namespace, with the cgroupfs driver",
                self.peer.name
            )));
        }
        let (cgroup, resources) = (self.cgroup_of(&spec.pod.uid), spec.resources);
        blocking(move || cgroup.limit(resources)).await.step("set the pod's limits")?;
        let mut sandbox = self.sandbox(id).await?;
        if let SandboxNetwork::Connected(address) = &mut sandbox.network {
            let network = self.status(id, false).await?.status.and_then(|status| status.network);
            *address = network.and_then(|network| network.ip.parse().ok());
        }
        Ok(sandbox)
    }

    async fn wait_for_network(&self) -> Result<()> {
        let deadline = Instant::now() + NETWORK_PATIENCE;
        loop {
            let status = self.client.call(proto::StatusRequest::default()).await;
            let conditions =
                status.to("ask after the network")?.status.unwrap_or_default().conditions;
            match conditions.into_iter().find(|it| it.r#type == "NetworkReady" && !it.status) {
                None => return Ok(()),
                Some(_) if Instant::now() < deadline => sleep(NETWORK_PATIENCE / 40).await,
                Some(proto::RuntimeCondition { message, .. }) => {
                    return Err(Error::Unavailable(format!(
                        "{} has no pod network ({message}): give it a CNI configuration, or the \
                         agent --write-cni-config",
                        self.peer.name
                    )));
                }
            }
        }
    }

    /// Oldest first.
    pub(super) async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        let mut sandboxes = self.list_sandboxes("").await?;
        sandboxes.sort_by_key(|sandbox| sandbox.created_at);
        Ok(sandboxes)
    }

    /// Every call that is given an id begins here, so that another owner's is never acted on.
    pub(super) async fn sandbox(&self, id: &SandboxId) -> Result<Sandbox> {
        let found = self.list_sandboxes(&id.0).await?.into_iter().find(|each| each.id == *id);
        found.ok_or_else(|| missing(id))
    }

    async fn list_sandboxes(&self, id: &str) -> Result<Vec<Sandbox>> {
        let label_selector = config::owned_by(self.folder.owner());
        let filter = Some(proto::PodSandboxFilter { id: id.to_owned(), label_selector });
        let listed = self.client.call(proto::ListPodSandboxRequest { filter }).await;
        Ok(listed.to("list sandboxes")?.items.into_iter().filter_map(observed).collect())
    }

    async fn status(&self, id: &SandboxId, verbose: bool) -> Result<PodSandboxStatusResponse> {
        let request = proto::PodSandboxStatusRequest { pod_sandbox_id: id.0.clone(), verbose };
        self.client.call(request).await.unless_gone("read the sandbox")?.ok_or_else(|| missing(id))
    }

    pub(super) async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        let sandbox = match self.sandbox(id).await {
            Err(Error::NotFound(_)) => return Ok(()),
            found => found?,
        };
        for member in self.members(id).await? {
            self.images.note_use(&member.notes.image);
        }
        let stop = proto::StopPodSandboxRequest { pod_sandbox_id: id.0.clone() };
        self.client.call(stop).await.unless_gone("stop the sandbox")?;
        // The sandbox goes last, so that another try still finds it.
        remove(self.cgroup_of(&sandbox.spec.pod.uid)).await?;
        let removal = proto::RemovePodSandboxRequest { pod_sandbox_id: id.0.clone() };
        self.client.call(removal).await.unless_gone("remove the sandbox").map(drop)
    }

    pub(super) async fn connect(&self, id: &SandboxId, address: SocketAddr) -> Result<TcpStream> {
        let network = match self.sandbox(id).await?.spec.host_network {
            true => None,
            false => Some(network_namespace(&self.status(id, true).await?).ok_or_else(|| {
                Error::NotFound(format!("the network namespace of sandbox {:?}", id.0))
            })?),
        };
        let socket = blocking(move || namespaces::socket(network.as_deref(), address)).await;
        let socket = socket.step("enter the pod's network")?;
        socket.connect(address).await.step(format!("connect to {address}"))
    }

    pub(super) async fn tear_down(&self) -> Result<()> {
        let _no_starts = self.starts.write().await;
        let sandboxes = self.sandboxes().await?;
        let removals = join_all(sandboxes.iter().map(|each| self.remove_sandbox(&each.id))).await;
        removals.into_iter().collect::<Result<()>>()?;
        remove(self.cgroup.clone()).await?;
        self.folder.release().step("note that the pods are gone")
    }
}

fn observed(listed: proto::PodSandbox) -> Option<Sandbox> {
    let spec: SandboxSpec = config::read_notes(&listed.annotations)?;
    Some(Sandbox {
        network: if spec.host_network {
            SandboxNetwork::Host
        } else {
            SandboxNetwork::Connected(None)
        },
        ready: listed.state == i32::from(PodSandboxState::Ready),
        created_at: Timestamp::from_nanosecond(listed.created_at.into()).unwrap_or_default(),
        id: SandboxId(listed.id),
        spec,
    })
}

/// CRI has no field for it, and a verbose status shows the pause process's runtime spec.
fn network_namespace(status: &PodSandboxStatusResponse) -> Option<PathBuf> {
    let info: Value = serde_json::from_str(status.info.get("info")?).ok()?;
    let all = info["runtimeSpec"]["linux"]["namespaces"].as_array()?;
    all.iter().find(|each| each["type"] == "network")?["path"].as_str().map(PathBuf::from)
}

async fn remove(cgroup: Cgroup) -> Result<()> {
    blocking(move || cgroup.remove()).await.step("remove the pod's cgroup")
}

fn missing(id: &SandboxId) -> Error {
    Error::NotFound(format!("sandbox {:?}", id.0))
}
