//! Puts changes to sandboxes and containers in a safe order.

use std::fs;
use std::path::PathBuf;

use futures::future::join_all;
use jiff::Timestamp;
use ring::rand::{SystemRandom, generate};
use tokio::sync::RwLock;

use super::sandboxes::Record;
use super::{containers, sandboxes};
use crate::host::cgroup::Cgroup;
use crate::host::ids::IdRange;
use crate::host::layout::container_file::RECORD;
use crate::host::layout::{Layout, children};
use crate::host::turns::Turns;
use crate::host::{blocking, record};
use crate::images::{Images, hex};
use crate::shim::{self, Job, Launcher, Request};
use crate::{
    Container, ContainerId, ContainerSpec, Error, Result, Sandbox, SandboxId, SandboxSpec, Step,
    remove_tree, validation,
};

pub(super) struct Engine {
    pub(super) layout: Layout,
    pub(super) images: Images,
    launcher: Launcher,
    /// The parent of this data folder's sandboxes.
    cgroup: Cgroup,
    /// Held to read while a sandbox is made, which the parent cgroup must outlast.
    builds: RwLock<()>,
    /// By the folder of a sandbox or container; a sandbox's comes first. That of all sandboxes is
    /// for choosing ids.
    turns: Turns<PathBuf>,
}

impl Engine {
    pub(super) fn new(layout: Layout, shim: shim::Command, max_layer_bytes: u64) -> Result<Self> {
        let name = layout.unique_name().step("identify the data folder")?;
        Ok(Self {
            cgroup: Cgroup::base().step("find this process's cgroups")?.child(&name),
            images: Images::new(layout.clone(), max_layer_bytes),
            launcher: Launcher::new(shim, layout.clone()),
            builds: RwLock::default(),
            turns: Turns::default(),
            layout,
        })
    }

    /// Removes what an earlier process was making or removing when it died.
    pub(super) async fn clear_leftovers(&self) -> Result<()> {
        let containers = children(&self.layout.containers()).step("list containers")?;
        for folder in containers.iter().filter(|folder| !folder.join(RECORD).exists()) {
            self.remove_container(folder.clone()).await?;
        }
        let sandboxes = children(&self.layout.sandboxes()).step("list sandboxes")?;
        for folder in sandboxes.into_iter().filter(|folder| !sandboxes::exists(folder)) {
            self.dismantle(folder).await?;
        }
        let programs = self.layout.programs();
        blocking(move || {
            // Each upgrade leaves a copy of the binary, which only a container can be using.
            if containers.is_empty() {
                remove_tree(&programs)?;
            }
            fs::create_dir_all(programs)
        })
        .await
        .step("clear away old copies of the binary")
    }

    pub(super) async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        validation::sandbox(&spec)?;
        let id = SandboxId(new_id());
        let folder = self.layout.sandboxes().join(&id.0);
        let _turn = self.turns.lock(folder.clone()).await;
        let (ids, _choosing) = match spec.own_users {
            true => {
                let turn = self.turns.lock(self.layout.sandboxes()).await;
                (Some(self.free_ids(&spec).await?), Some(turn))
            }
            false => (None, None),
        };
        let cgroup = self.cgroup.child(&id.0);
        let record = Record { id, spec, created_at: Timestamp::now(), cgroup, ids, folder };
        if let Err(error) = self.build(&record).await {
            if let Err(error) = self.dismantle(record.folder).await {
                tracing::warn!(%error, sandbox = %record.id, "a failed sandbox left remains");
            }
            return Err(error);
        }
        Ok(record.observed())
    }

    async fn free_ids(&self, spec: &SandboxSpec) -> Result<IdRange> {
        let layout = self.layout.clone();
        let all = blocking(move || Record::all(&layout)).await?;
        let taken: Vec<_> = all.iter().filter_map(|record| record.ids).collect();
        IdRange::choose(&spec.pod.uid, &taken).ok_or_else(|| {
            Error::InvalidSpec("every range of user ids on the node is taken".to_owned())
        })
    }

    async fn build(&self, record: &Record) -> Result<()> {
        let _building = self.builds.read().await;
        let (first, last) = (record.clone(), record.clone());
        blocking(move || first.furnish()).await.step("create the sandbox")?;
        let mut reaper = None;
        if record.spec.share_processes {
            let (folder, cgroup) = (record.folder.clone(), record.cgroup.child("reaper"));
            reaper = Some(self.launcher.launch(&Job::Reaper { folder, cgroup }).await?);
        }
        blocking(move || last.publish(reaper)).await.step("record the sandbox")
    }

    pub(super) async fn remove_sandbox(&self, id: SandboxId) -> Result<()> {
        let Some(folder) = self.layout.sandbox(&id) else { return Ok(()) };
        let _turn = self.turns.lock(folder.clone()).await;
        let layout = self.layout.clone();
        let members = blocking(move || containers::of_sandbox(&layout, &id)).await?;
        all(members.into_iter().map(|member| self.remove_container(member))).await?;
        self.dismantle(folder).await
    }

    /// Removes a sandbox that has no containers, however much of it was made.
    async fn dismantle(&self, folder: PathBuf) -> Result<()> {
        // An earlier agent may have been in other cgroups than this one is.
        let cgroup = match Record::read(&folder) {
            Ok(Some(record)) => record.cgroup,
            _ => self.cgroup.child(&folder.file_name().unwrap_or_default().to_string_lossy()),
        };
        let removal = blocking(move || sandboxes::remove(&folder, &cgroup).map(|()| cgroup));
        let cgroup = removal.await.step("remove the sandbox")?;
        let _no_builds = self.builds.write().await;
        blocking(move || cgroup.prune_parent()).await;
        Ok(())
    }

    pub(super) async fn start_container(
        &self,
        sandbox: SandboxId,
        spec: ContainerSpec,
    ) -> Result<Container> {
        validation::container(&spec)?;
        let _turn = self.turns.lock(Record::find(&self.layout, &sandbox)?.folder).await;
        // It may have been removed while this waited for its turn.
        let found = Record::find(&self.layout, &sandbox)?;
        if !found.is_ready() {
            return Err(Error::Start("its sandbox has lost its namespaces: make another".into()));
        }
        let (image, _pin) = self.images.for_container(&spec.image).await?;
        let container = Container {
            id: ContainerId(new_id()),
            sandbox,
            name: spec.name.clone(),
            attempt: spec.attempt,
            labels: spec.labels.clone(),
            image: spec.image.clone(),
            log_path: spec.log.path.clone(),
            started_at: Timestamp::now(),
            exit: None,
        };
        let folder = self.layout.containers().join(&container.id.0);
        let request = Request {
            folder: folder.clone(),
            cgroup: found.cgroup.child(&container.id.0),
            ids: found.ids,
            container: container.clone(),
            sandbox: found.spec,
            sandbox_folder: found.folder,
            layers: image.layers,
            defaults: image.defaults,
            spec,
        };
        if let Err(error) = self.launch(request).await {
            if let Err(error) = self.remove_container(folder).await {
                tracing::warn!(%error, container = %container.id, "a failed start left remains");
            }
            return Err(error);
        }
        Ok(container)
    }

    async fn launch(&self, request: Request) -> Result<()> {
        let (folder, cgroup) = (request.folder.clone(), request.cgroup.clone());
        blocking(move || containers::create(&folder, &cgroup))
            .await
            .step("record the container")?;
        self.launcher.launch(&Job::Container(Box::new(request))).await.map(drop)
    }

    pub(super) async fn remove_container(&self, folder: PathBuf) -> Result<()> {
        let _turn = self.turns.lock(folder.clone()).await;
        containers::halt(folder.clone()).await?;
        if let Ok(Some(container)) = record::read::<Container>(&folder.join(RECORD)) {
            self.images.note_use(&container.image);
        }
        blocking(move || containers::forget(&folder)).await.step("remove the container's files")
    }

    pub(super) async fn tear_down(&self) -> Result<()> {
        let sandboxes = children(&self.layout.sandboxes()).step("list sandboxes")?;
        let ids = sandboxes.iter().filter_map(|folder| folder.file_name()?.to_str());
        let removed = all(ids.map(|id| self.remove_sandbox(SandboxId(id.to_owned())))).await;
        let strays = children(&self.layout.containers()).step("list containers")?;
        all(strays.into_iter().map(|folder| self.remove_container(folder))).await.and(removed)
    }
}

/// Lets every removal run to its end, and reports the first that failed.
async fn all(removals: impl Iterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    join_all(removals).await.into_iter().collect()
}

fn new_id() -> String {
    let random = generate::<[u8; 16]>(&SystemRandom::new()).expect("the kernel has random bytes");
    hex(&random.expose())
}
