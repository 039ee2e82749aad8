//! Containers, from their start to their end.

use std::fs::DirBuilder;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use jiff::Timestamp;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep};

use super::Engine;
use super::client::{Answer, PATIENCE};
use super::config::{self, Notes};
use super::proto::{self, ContainerFilter, ContainerState};
use crate::host::cgroup::Cgroup;
use crate::host::{blocking, if_present};
use crate::{
    Container, ContainerId, ContainerSpec, DiskUsage, Error, Exit, ExitCause, Result, SandboxId,
    Step, Usage,
};

/// How soon, and how seldom, the engine is asked whether it has noticed a container's end.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// One of this folder's containers, as the engine lists it.
pub(super) struct Listed {
    pub(super) id: ContainerId,
    sandbox: SandboxId,
    pub(super) state: ContainerState,
    pub(super) notes: Notes,
}

impl Listed {
    fn read(listed: proto::Container) -> Option<Self> {
        Some(Self {
            notes: config::read_notes(&listed.annotations)?,
            state: listed.state.try_into().unwrap_or(ContainerState::Unknown),
            id: ContainerId(listed.id),
            sandbox: SandboxId(listed.pod_sandbox_id),
        })
    }

    fn observed(self, exit: Option<Exit>) -> Container {
        let Notes { name, attempt, labels, image, log, started_at, .. } = self.notes;
        let Self { id, sandbox, .. } = self;
        Container {
            id,
            sandbox,
            name,
            attempt,
            labels,
            image,
            log_path: log.path,
            started_at,
            exit,
        }
    }
}

impl Engine {
    pub(super) async fn start_container(
        &self,
        sandbox: SandboxId,
        spec: ContainerSpec,
    ) -> Result<Container> {
        let _starting = self.starts.read().await;
        let (pod, owner) = (self.sandbox(&sandbox).await?.spec, self.folder.owner());
        let image = self.images.for_container(&spec.image).await?;
        let notes = Notes::of(&spec, &pod.pod);
        let request = proto::CreateContainerRequest {
            pod_sandbox_id: sandbox.0.clone(),
            config: Some(config::container(&spec, &notes, &pod, &image, &self.peer, owner)?),
            sandbox_config: Some(config::sandbox(&pod, owner)?),
        };
        // A start that was cut short may still hold the name.
        for member in self.members(&sandbox).await? {
            if (&member.notes.name, member.notes.attempt) == (&spec.name, spec.attempt) {
                self.remove_container(&member.id).await?;
            }
        }
        let logs = spec.log.path.parent().unwrap_or(&pod.log_folder);
        DirBuilder::new().recursive(true).mode(0o750).create(logs).step("make the log's folder")?;

        let created = self.client.call(request).await.to("create the container")?;
        let id = ContainerId(created.container_id);
        let start = proto::StartContainerRequest { container_id: id.0.clone() };
        let Err(failure) = self.client.call(start).await else {
            return Ok(Listed { id, sandbox, state: ContainerState::Running, notes }.observed(None));
        };
        if let Err(error) = self.remove_container(&id).await {
            tracing::warn!(%error, container = %id, "a failed start left remains");
        }
        if !self.sandbox(&sandbox).await?.ready {
            return Err(Error::NotFound(format!("a running sandbox {:?}", sandbox.0)));
        }
        Err(failure.into_error(|reason| Error::Start(without_secrets(reason, &spec))))
    }

    /// Oldest first. One whose start was broken off has failed, since its command may have begun.
    pub(super) async fn containers(&self) -> Result<Vec<Container>> {
        let mut containers = Vec::new();
        for listed in self.list_containers(ContainerFilter::default()).await? {
            let exit = match listed.state {
                ContainerState::Created => continue,
                ContainerState::Running | ContainerState::Unknown => None,
                ContainerState::Exited => match self.exit(&listed.id).await {
                    Err(Error::NotFound(_)) => continue,
                    exit => Some(exit?),
                },
            };
            containers.push(listed.observed(exit));
        }
        containers.sort_by_key(|container| container.started_at);
        Ok(containers)
    }

    pub(super) async fn members(&self, sandbox: &SandboxId) -> Result<Vec<Listed>> {
        let pod_sandbox_id = sandbox.0.clone();
        self.list_containers(ContainerFilter { pod_sandbox_id, ..Default::default() }).await
    }

    /// Every call that is given an id begins here, so that another owner's is never acted on.
    async fn container(&self, id: &ContainerId) -> Result<Listed> {
        let found =
            self.list_containers(ContainerFilter { id: id.0.clone(), ..Default::default() });
        found.await?.into_iter().find(|each| each.id == *id).ok_or_else(|| missing(id))
    }

    pub(super) async fn running(&self, id: &ContainerId) -> Result<Listed> {
        let found =
            Some(self.container(id).await?).filter(|it| it.state == ContainerState::Running);
        found.ok_or_else(|| not_running(id))
    }

    pub(super) async fn list_containers(&self, filter: ContainerFilter) -> Result<Vec<Listed>> {
        let label_selector = config::owned_by(self.folder.owner());
        let filter = Some(ContainerFilter { label_selector, ..filter });
        let listed = self.client.call(proto::ListContainersRequest { filter }).await;
        Ok(listed.to("list containers")?.containers.into_iter().filter_map(Listed::read).collect())
    }

    /// How a container that has exited did so.
    async fn exit(&self, id: &ContainerId) -> Result<Exit> {
        let request = proto::ContainerStatusRequest { container_id: id.0.clone() };
        let answer = self.client.call(request).await.unless_gone("read how the container ended")?;
        let status = answer.and_then(|answer| answer.status).ok_or_else(|| missing(id))?;
        let cause = match (status.reason.as_str(), status.exit_code) {
            ("OOMKilled", 1..) => ExitCause::OutOfMemory,
            ("Unknown", _) => ExitCause::Lost,
            _ => ExitCause::Ended,
        };
        let finished_at = Timestamp::from_nanosecond(status.finished_at.into()).unwrap_or_default();
        Ok(Exit { code: status.exit_code, cause, finished_at })
    }

    /// CRI has no call for this. No container ends before any one of its processes does, so this
    /// waits on one of those, and asks the engine only afterwards.
    pub(super) async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        let mut pause = PAUSES.0;
        loop {
            let listed = self.container(id).await?;
            match listed.state {
                ContainerState::Exited => return self.exit(id).await,
                ContainerState::Created => return Err(missing(id)),
                // The engine has lost track of it, and nothing may run on unwatched.
                ContainerState::Unknown => self.stop(id, Duration::ZERO).await?,
                ContainerState::Running => {}
            }
            let began = Instant::now();
            if let Some(process) = self.cgroup_for(&listed).and_then(|it| it.first_process()) {
                ended(process).await.step("wait for the container's process")?;
            }
            pause = if began.elapsed() > PAUSES.1 { PAUSES.0 } else { pause };
            sleep(pause).await;
            pause = PAUSES.1.min(pause * 3 / 2);
        }
    }

    pub(super) async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        self.container(id).await?;
        self.stop(id, grace).await?;
        self.wait_container(id).await
    }

    async fn stop(&self, id: &ContainerId, grace: Duration) -> Result<()> {
        // The engine counts in nanoseconds, which a longer time would overflow.
        let seconds = grace.as_millis().div_ceil(1000).try_into().unwrap_or(u32::MAX);
        let request =
            proto::StopContainerRequest { container_id: id.0.clone(), timeout: seconds.into() };
        let stopped = self.client.call_within(grace.saturating_add(PATIENCE), request).await;
        stopped.unless_gone("stop the container").map(drop)
    }

    pub(super) async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        match self.container(id).await {
            Err(Error::NotFound(_)) => return Ok(()),
            found => self.images.note_use(&found?.notes.image),
        }
        let request = proto::RemoveContainerRequest { container_id: id.0.clone() };
        self.client.call(request).await.unless_gone("remove the container").map(drop)
    }

    pub(super) async fn container_usage(&self, id: &ContainerId) -> Result<Usage> {
        let cgroup = self.cgroup_for(&self.running(id).await?).ok_or_else(|| not_running(id))?;
        let usage = blocking(move || if_present(cgroup.usage())).await;
        usage.step("read what the container consumes")?.ok_or_else(|| not_running(id))
    }

    /// As the engine last measured it.
    pub(super) async fn disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        self.container(id).await?;
        let request = proto::ContainerStatsRequest { container_id: id.0.clone() };
        let answer =
            self.client.call(request).await.to("measure what the container has written")?;
        let layer = answer.stats.and_then(|stats| stats.writable_layer).unwrap_or_default();
        let [bytes, inodes] =
            [layer.used_bytes, layer.inodes_used].map(|count| count.unwrap_or_default().value);
        Ok(DiskUsage { bytes, inodes })
    }

    pub(super) fn cgroup_for(&self, container: &Listed) -> Option<Cgroup> {
        self.cgroup_in(&container.notes.pod_uid, &container.id.0)
    }
}

#[allow(unsafe_code)]
async fn ended(process: OwnedFd) -> std::io::Result<()> {
    // SAFETY: the descriptor is owned, and is handed over.
    let process = unsafe { AsyncFd::register_with_interest(process, Interest::READABLE) }?;
    process.readable().await.map(drop)
}

/// The engine's reason quotes the command's first word, which may have come from a Secret.
fn without_secrets(reason: String, spec: &ContainerSpec) -> String {
    let first = spec.command.iter().chain(&spec.args).next();
    let Some(written) = spec.first_word_as_written.as_ref().filter(|it| Some(*it) != first) else {
        return reason;
    };
    let causes = ["executable file not found", "no such file or directory", "permission denied"];
    let cause = causes.into_iter().find(|cause| reason.contains(cause));
    format!("{written:?}: {}", cause.unwrap_or("the runtime's log says why"))
}

fn missing(id: &ContainerId) -> Error {
    Error::NotFound(format!("container {:?}", id.0))
}

fn not_running(id: &ContainerId) -> Error {
    Error::NotFound(format!("a running container {:?}", id.0))
}
