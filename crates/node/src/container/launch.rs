//! Starts one run of a container.

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, VolumeMount};
use runtime::{ContainerSpec, Error, Image, LogFile, Mount, SandboxId};
use tracing::warn;

use super::environment::Environment;
use super::{etc, message, resources, security};
use crate::agent::Agent;
use crate::events::Event;
use crate::folder::PodFolder;
use crate::pod::history::{End, IMAGE_LABEL, PINNED_IMAGE_LABEL, Run};
use crate::pod::{Facts, Outcome, Problem};
use crate::volumes::claimed::{self, Attachment};
use crate::volumes::{nested, projection, sub_path};

pub(crate) struct Launch<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) folder: &'a PodFolder,
    pub(crate) facts: &'a Facts,
    pub(crate) container: &'a Container,
}

impl Launch<'_> {
    pub(crate) async fn start(
        &self,
        sandbox: SandboxId,
        image: Image,
        follows: Option<Run>,
    ) -> Outcome {
        let container = self.container.name.clone();
        let attempt = follows.as_ref().map_or(0, |run| run.attempt.saturating_add(1));
        let spec = match self.spec(&image, attempt).await {
            Ok(spec) => spec,
            Err(message) => return self.held("CreateContainerConfigError", message),
        };
        let run = match self.agent.runtime.start_container(&sandbox, spec).await {
            Ok(started) => {
                self.announce(Event::normal("Created", format!("Created container: {container}")));
                self.announce(Event::normal("Started", format!("Started container {container}")));
                self.link_log(&started).await;
                Run::from(&started)
            }
            // As on stock, a command that cannot be started counts as a run, and a failed one.
            Err(error @ Error::Start(_)) => {
                self.announce(Event::warning("Failed", error.to_string()));
                let (at, message) = (Timestamp::now(), Some(error.to_string()));
                Run {
                    attempt,
                    sandbox: Some(sandbox),
                    image: self.container.image.clone().unwrap_or_default(),
                    pinned_image: image.pinned_reference,
                    started_at: at,
                    end: Some(End { code: 128, reason: "StartError".into(), message, at }),
                    ..Run::default()
                }
            }
            Err(_) if self.is_lost(&sandbox).await => return Outcome::SandboxLost { container },
            Err(error) => return self.held("CreateContainerError", error.to_string()),
        };
        if let Some(earlier) = follows
            && let Err(error) = self.clear_away(earlier).await
        {
            warn!(
                "cannot clear away a run of {container} in pod {}: {error}",
                self.facts.pod.name()
            );
        }
        Outcome::Ran { container, run }
    }

    fn announce(&self, event: Event) {
        self.agent.events.record(&self.facts.pod, event.about(&self.container.name));
    }

    fn held(&self, reason: &'static str, message: String) -> Outcome {
        self.announce(Event::warning("Failed", &message));
        Outcome::Held {
            container: self.container.name.clone(),
            problem: Problem { reason, message },
        }
    }

    async fn is_lost(&self, sandbox: &SandboxId) -> bool {
        let all = self.agent.runtime.sandboxes().await;
        all.is_ok_and(|all| !all.iter().any(|each| each.id == *sandbox && each.ready))
    }

    async fn link_log(&self, started: &runtime::Container) {
        let (logs, pod, started) =
            (self.agent.logs.clone(), self.facts.pod.clone(), started.clone());
        let mark = self.agent.log_mark.clone();
        let link = move |_: &PodFolder| {
            logs.claim(pod.uid(), &mark);
            logs.link(&pod, &started.name, started.attempt, &started.id)
        };
        if let Err(error) = self.folder.work(link).await {
            warn!("cannot link to a log of pod {}: {error}", self.facts.pod.name());
        }
    }

    /// Removes the earlier run's container. Its log stays, for `--previous`; the one before goes.
    async fn clear_away(
        &self,
        earlier: Run,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        if let Some(id) = &earlier.id {
            self.agent.runtime.remove_container(id).await?;
        }
        if let Some(attempt) = earlier.attempt.checked_sub(1) {
            let logs = self.agent.logs.clone();
            let log = logs.file(&self.facts.pod, &self.container.name, attempt)?;
            self.folder.work(move |_| logs.remove_file(&log)).await?;
        }
        Ok(())
    }

    async fn spec(&self, image: &Image, attempt: u32) -> Result<ContainerSpec, String> {
        let Self { container, facts, .. } = self;
        let profiles = &self.agent.settings.seccomp_profile_root;
        let security = security::of(facts, container, &image.user, profiles)?;
        let services = self.agent.network.service_variables(&facts.pod);
        let mut environment = Environment::on_top_of(services, container, facts)?;
        let mut expand = |words: &Option<Vec<String>>| {
            words.iter().flatten().map(|word| environment.expand(word)).collect::<Result<_, _>>()
        };
        let (command, args) = (expand(&container.command)?, expand(&container.args)?);
        let first_word_as_written =
            container.command.iter().chain(&container.args).flatten().next().cloned();
        let log = self
            .agent
            .logs
            .file(&facts.pod, &container.name, attempt)
            .map_err(|error| error.to_string())?;
        let labels = [
            (IMAGE_LABEL.into(), container.image.clone().unwrap_or_default()),
            (PINNED_IMAGE_LABEL.into(), image.pinned_reference.clone()),
        ];
        Ok(ContainerSpec {
            attempt,
            labels: labels.into(),
            command,
            args,
            first_word_as_written,
            working_dir: container.working_dir.as_ref().map(PathBuf::from),
            mounts: self.mounts(&mut environment, security.read_only_root).await?,
            env: environment.into_variables(),
            resources: resources::of(container)?,
            security,
            log: LogFile {
                path: log.clone(),
                max_bytes: self.agent.settings.container_log_max_size,
                max_files: self.agent.settings.container_log_max_files,
            },
            console: runtime::Console {
                stdin: container.stdin == Some(true),
                stdin_once: container.stdin_once == Some(true),
                terminal: container.tty == Some(true),
            },
            ..ContainerSpec::new(&container.name, image.id.clone(), log)
        })
    }

    async fn mounts(
        &self,
        environment: &mut Environment,
        read_only: bool,
    ) -> Result<Vec<Mount>, String> {
        let mut mounts = Vec::new();
        for (index, wanted) in self.container.volume_mounts.iter().flatten().enumerate() {
            let mount = self.mount(index, wanted, environment).await;
            mounts.push(mount.map_err(|reason| {
                format!(
                    "volume {:?} cannot be mounted at {:?}: {reason}",
                    wanted.name, wanted.mount_path
                )
            })?);
        }
        for name in etc::FILES {
            let destination = Path::new("/etc").join(name);
            if !mounts.iter().any(|mount| destination.starts_with(&mount.destination)) {
                mounts.push(Mount {
                    source: self.folder.etc().join(name),
                    destination,
                    read_only,
                    relabel: true,
                });
            }
        }
        if let Some(destination) = message::destination(&self.facts.pod, self.container) {
            let name = self.container.name.clone();
            let made = self.folder.work(move |folder| {
                let file = folder.termination_message(&name)?;
                message::reset(&file).map(|()| file)
            });
            let failed =
                |error| format!("the file for its termination message cannot be made: {error}");
            mounts.push(Mount {
                source: made.await.map_err(failed)?,
                destination,
                read_only: false,
                relabel: true,
            });
        }
        // A mount must come after the one that it lies in.
        mounts.sort_by_key(|mount| mount.destination.components().count());
        let prepared = self.make_mount_points(mounts).await;
        prepared.map_err(|error| format!("a volume cannot be mounted inside another: {error}"))
    }

    async fn make_mount_points(&self, mounts: Vec<Mount>) -> io::Result<Vec<Mount>> {
        let projected: Vec<_> = (self.facts.pod.spec.volumes.iter().flatten())
            .filter(|volume| projection::of(volume).is_some())
            .map(|volume| self.folder.volume(&volume.name))
            .collect::<io::Result<_>>()?;
        self.folder
            .work(move |_| nested::make_mount_points(&mounts, &projected).map(|()| mounts))
            .await
    }

    async fn mount(
        &self,
        index: usize,
        wanted: &VolumeMount,
        environment: &mut Environment,
    ) -> Result<Mount, Box<dyn std::error::Error + Send + Sync>> {
        let mut volumes = self.facts.pod.spec.volumes.iter().flatten();
        let volume = volumes.find(|volume| volume.name == wanted.name).ok_or("the pod lacks it")?;
        let (mut source, read_only, relabel) = if claimed::is_claimed(volume) {
            let found = Attachment::find(self.folder, &volume.name).await?;
            let found = found.ok_or("its claim has not been set up")?;
            (found.path(self.agent.folder.volumes())?, found.read_only, found.is_managed())
        } else if let Some(host) = &volume.host_path {
            (PathBuf::from(&host.path), false, false)
        } else {
            (self.folder.volume(&volume.name)?, projection::of(volume).is_some(), true)
        };
        let part = match &wanted.sub_path_expr {
            Some(expression) => environment.expand_strictly(expression)?,
            None => wanted.sub_path.clone().unwrap_or_default(),
        };
        if !part.is_empty() {
            let target = self.folder.sub_path(&self.container.name, index)?;
            let whole = std::mem::replace(&mut source, target.clone());
            let bound =
                self.folder.work(move |_| sub_path::bind(&whole, Path::new(&part), &target));
            bound.await.map_err(|error| format!("its subPath cannot be used: {error}"))?;
        }
        Ok(Mount {
            source,
            destination: Path::new("/").join(&wanted.mount_path),
            read_only: wanted.read_only == Some(true) || read_only,
            relabel,
        })
    }
}
