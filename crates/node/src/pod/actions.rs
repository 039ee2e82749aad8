//! Carries out what the plan decides.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use runtime::{Exit, PodIdentity, SandboxId, SandboxSpec};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::health::{Finding, Hook, Probe};
use super::history::{End, Run};
use super::worker::Standing;
use super::{Action, Facts, Outcome, Problem};
use crate::agent::Agent;
use crate::backoff::Backoff;
use crate::container::check::Checker;
use crate::container::launch::Launch;
use crate::container::{etc, image, message, resources, security};
use crate::events::Event;
use crate::folder::{PodFolder, replace_file};
use crate::volumes::{Occasion, Volumes, projection};

const ABANDONED: &str = "the pod is ending";

/// What an action has to work with.
pub(super) struct Performer {
    pub(super) agent: Arc<Agent>,
    pub(super) folder: PodFolder,
    pub(super) facts: Facts,
    pub(super) standing: Standing,
    pub(super) volumes: Arc<Mutex<Volumes>>,
    pub(super) abandoned: CancellationToken,
}

impl Performer {
    pub(super) async fn perform(self, action: Action) -> Option<Outcome> {
        let Self { agent, folder, facts, .. } = &self;
        match action {
            Action::Prepare { sandbox } => {
                let prepared = self.prepare(sandbox).await;
                return Some(prepared.unwrap_or_else(|message| Outcome::NotPrepared { message }));
            }
            Action::Pull { container } => return self.pull(container).await,
            Action::Start { container, sandbox, image, follows } => {
                let container = facts.pod.container(&container)?;
                let launch = Launch { agent, folder, facts, container };
                return Some(launch.start(sandbox, image, follows).await);
            }
            Action::Await { container, run } => {
                let id = run.id.as_ref()?;
                let mut end = self.until_ended(|| agent.runtime.wait_container(id)).await;
                end.message =
                    message::read(agent, folder, &facts.pod, &container, run.attempt, end.code)
                        .await;
                return Some(Outcome::Ran { container, run: Run { end: Some(end), ..run } });
            }
            Action::Probe { container, run, probe } => {
                return self.probe(container, run, probe).await;
            }
            Action::Hook { container, run, hook } => return self.hook(container, run, hook).await,
            Action::Release { with_logs } => return Some(self.release(with_logs).await),
            Action::Stop { run, grace, .. } => self.stop(&run, grace).await,
            Action::Abandon => self.abandoned.cancel(),
            Action::Announce(event) => self.announce(event),
        }
        None
    }

    fn announce(&self, event: Event) {
        self.agent.events.record(&self.facts.pod, event);
    }

    /// The sandbox comes first, since the volumes are charged to it.
    async fn prepare(&self, sandbox: Option<SandboxId>) -> Result<Outcome, String> {
        let mut volumes = self.volumes.lock().await;
        let is_first_time = sandbox.is_none();
        let sandbox = match sandbox.or(volumes.unfinished.take()) {
            Some(sandbox) => sandbox,
            None => self.create_sandbox().await.map_err(|error| {
                let message = format!("the pod's sandbox cannot be made: {error}");
                self.announce(Event::warning("FailedCreatePodSandBox", &message));
                message
            })?,
        };
        let account = self.agent.runtime.memory_account(&sandbox).await;
        let account =
            account.map_err(|error| format!("the pod's memory cannot be charged: {error}"))?;
        let occasion = Occasion { facts: &self.facts, account, standing: self.standing };
        volumes.unfinished = is_first_time.then(|| sandbox.clone());
        let set_up = self.set_up_volumes(&mut volumes, &occasion, is_first_time);
        let renew_at = self.abandoned.run_until_cancelled(set_up).await.ok_or(ABANDONED)??;
        volumes.unfinished = None;
        let address = self.agent.network.address(self.facts.pod.uid());
        Ok(Outcome::Prepared { sandbox, address, renew_at })
    }

    /// Returns when the volumes next need attention. One that fails does not hold up the others.
    async fn set_up_volumes(
        &self,
        volumes: &mut Volumes,
        occasion: &Occasion<'_>,
        is_first_time: bool,
    ) -> Result<Option<Timestamp>, String> {
        let mut first_failure = None;
        for volume in self.facts.pod.spec.volumes.iter().flatten() {
            if (is_first_time || projection::of(volume).is_some())
                && let Err(reason) = volumes.set_up(volume, occasion).await
            {
                let message = format!("volume {:?} cannot be set up: {reason}", volume.name);
                self.announce(Event::warning("FailedMount", &message));
                first_failure.get_or_insert(message);
            }
        }
        first_failure.map_or_else(|| Ok(volumes.next_renewal()), Err)
    }

    async fn create_sandbox(&self) -> Result<SandboxId, Box<dyn std::error::Error + Send + Sync>> {
        let pod = self.facts.pod.clone();
        self.agent.remove_sandboxes(pod.uid()).await?;
        let network = &self.agent.network;
        self.abandoned.run_until_cancelled(network.await_ready(&pod)).await.ok_or(ABANDONED)??;
        let spec = SandboxSpec {
            pod: PodIdentity {
                namespace: pod.namespace().into(),
                name: pod.name().into(),
                uid: pod.uid().into(),
            },
            hostname: etc::hostname(&pod).unwrap_or_default(),
            host_network: pod.is_on_host_network(),
            host_pid: pod.spec.host_pid == Some(true),
            host_ipc: pod.spec.host_ipc == Some(true),
            log_folder: self.agent.logs.of_pod(&pod)?,
            resources: resources::of_pod(&pod, self.agent.settings.pod_max_pids),
            ..security::sandbox(&pod)
        };
        let sandbox = self.agent.runtime.create_sandbox(spec).await?;
        network.connect(&pod, &sandbox).await?;
        let (address, name_server) = (network.address(pod.uid()), network.name_server());
        let write_etc = move |folder: &PodFolder| {
            let contents = etc::contents(&pod, address, &etc::Host::read(name_server));
            let mut files = etc::FILES.into_iter().zip(contents);
            files.try_for_each(|(name, text)| {
                replace_file(&folder.etc().join(name), text.as_bytes())
            })
        };
        self.folder.work(write_etc).await?;
        Ok(sandbox.id)
    }

    async fn pull(&self, container: String) -> Option<Outcome> {
        let spec = self.facts.pod.container(&container)?;
        let pulled =
            self.abandoned.run_until_cancelled(image::obtain(&self.agent, &self.facts, spec));
        let abandoned = || Err(Problem { reason: "ContainerCreating", message: ABANDONED.into() });
        let reference = spec.image.clone().unwrap_or_default();
        Some(match pulled.await.unwrap_or_else(abandoned) {
            Ok(image) => Outcome::Pulled { container, reference, image },
            Err(problem) => Outcome::Held { container, problem },
        })
    }

    fn checker<'a>(&'a self, container: &str, run: &'a Run) -> Option<Checker<'a>> {
        let (agent, pod) = (&*self.agent, &*self.facts.pod);
        let (id, sandbox) = (run.id.as_ref()?, run.sandbox.as_ref()?);
        Some(Checker { agent, pod, container: pod.container(container)?, id, sandbox })
    }

    async fn probe(&self, container: String, run: Run, probe: Probe) -> Option<Outcome> {
        let checker = self.checker(&container, &run)?;
        let finding = checker.probe(probe.of(checker.container)?).await;
        Some(Outcome::Probed { container, attempt: run.attempt, probe, finding })
    }

    async fn hook(&self, container: String, run: Run, hook: Hook) -> Option<Outcome> {
        let checker = self.checker(&container, &run)?;
        let finding = checker.hook(hook.of(checker.container)?).await;
        if let Finding::Failed(why) = &finding {
            let event = Event::warning(
                format!("Failed{hook:?}Hook"),
                format!("{hook:?} hook failed: {why}"),
            );
            self.announce(event.about(&container));
        }
        let has_failed = finding != Finding::Passed;
        Some(Outcome::Hooked { container, attempt: run.attempt, hook, has_failed })
    }

    async fn stop(&self, run: &Run, grace: Duration) {
        if let Some(id) = &run.id {
            self.until_ended(|| self.agent.runtime.stop_container(id, grace)).await;
        }
    }

    /// Repeats a call until the container is known to have ended: a failure does not show that.
    async fn until_ended<F: Future<Output = runtime::Result<Exit>>>(
        &self,
        call: impl Fn() -> F,
    ) -> End {
        let mut backoff = Backoff::default();
        loop {
            match call().await {
                Ok(exit) => return exit.into(),
                Err(runtime::Error::NotFound(_)) => return End::unseen(Timestamp::now()),
                Err(error) if backoff.is_clear() => self.warn("reach a container", &error),
                Err(_) => {}
            }
            backoff.wait().await;
        }
    }

    async fn release(&self, with_logs: bool) -> Outcome {
        self.volumes.lock().await.forget_tokens();
        let sandboxes = self.agent.remove_sandboxes(self.facts.pod.uid()).await;
        // The containers have ended, so the Secrets go even if the sandbox will not.
        let (logs, pod) = (self.agent.logs.clone(), self.facts.pod.clone());
        let release = move |folder: &PodFolder| {
            folder.release()?;
            if with_logs { logs.remove(pod.uid()) } else { Ok(()) }
        };
        match (sandboxes, self.folder.work(release).await) {
            (Ok(()), Ok(())) => return Outcome::Released,
            (Err(error), _) => self.warn("remove the sandbox", &error),
            (_, Err(error)) => self.warn("remove the volumes", &error),
        }
        Outcome::NotReleased
    }

    fn warn(&self, step: &str, error: &dyn std::error::Error) {
        let (namespace, name) = (self.facts.pod.namespace(), self.facts.pod.name());
        warn!("cannot {step} of pod {namespace}/{name}, and will keep trying: {error}");
    }
}
