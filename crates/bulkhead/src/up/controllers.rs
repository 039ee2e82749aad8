//! Runs each controller as an ordinary client, under its own [`account`], while this server has
//! won the [`election`]. They have [`threads`] of their own.

mod account;
mod denials;
mod election;
mod signer;
mod threads;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use apiserver::Server;
use authority::Authority;
use controllers::{Controller, Queues, Settings};
use futures::FutureExt;
use objects::meta::Meta;
use objects::volumes::local;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::account::{Account, NAMESPACE};
use self::election::Candidate;
use self::signer::Notary;
use self::threads::Threads;
use super::RestartPause;
use super::arguments::Arguments;
use crate::api::Api;

const LEASE_DURATION: Duration = Duration::from_secs(20);
/// Only one process at a time can open the embedded store, so a Lease in this name was left by an
/// earlier run that has ended, and need not be waited out.
const SOLE_CANDIDATE: &str = "embedded-store";

/// Has the server install an account, a role and a binding for each controller and for their
/// election, and hold those accounts to the controllers' bounds. The default StorageClass comes
/// with them, since they serve it.
pub(super) fn enrol(wanted: &[Controller], config: &mut apiserver::Config) {
    let own = wanted.iter().map(|controller| (controller.name, controller.role(), None));
    let election = (election::ACCOUNT, election::role(), Some(NAMESPACE));
    for (name, role, namespace) in own.chain((!wanted.is_empty()).then_some(election)) {
        let binding = json!({
            "apiVersion": role["apiVersion"],
            "kind": if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
            "metadata": {"namespace": namespace, "name": role.name()},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role.name()},
            "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": name}],
        });
        config.install.extend([account::manifest(name), role, binding]);
        config.controllers.push(name.to_owned());
    }
    config.install.extend((!wanted.is_empty()).then(local::default_class));
}

/// The controllers, which run while this server leads.
#[derive(Default)]
pub(super) struct Controllers {
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl Controllers {
    /// Returns once each has a token. `issuer` gets the tokens, and no controller sees it.
    /// A server that shares its store stands for election as `candidate`.
    pub(super) async fn start(
        wanted: Vec<Controller>,
        candidate: Option<String>,
        server: &Server,
        issuer: &Api,
        authority: &Arc<Authority>,
        arguments: &Arguments,
    ) -> Result<Self> {
        let Self { mut tasks, stop } = Self::default();
        if wanted.is_empty() {
            return Ok(Self { tasks, stop });
        }
        let client_of = async |name| {
            let anonymous = kube::Client::new(server.connect(), "default");
            let client = Account::new(name, issuer.clone(), anonymous).into_client().await;
            client.map_err(|error| anyhow!("cannot start {name}: {error}"))
        };
        let mut clients = Vec::new();
        for controller in wanted {
            clients.push((controller, client_of(controller.name).await?));
        }
        let (denials, denied) = mpsc::channel(denials::QUEUE);
        let recording = denials::record(issuer.clone(), denied);
        tasks.spawn(stop.clone().run_until_cancelled_owned(recording).map(drop));
        let queues = Queues::default();
        let reported = queues.clone();
        server.report_queues(move || reported.depths());
        let settings = Settings {
            root_ca_pem: authority.ca_pem().to_owned(),
            signer: Arc::new(Notary(Arc::clone(authority))),
            node_grace: Duration::from_secs(arguments.node_grace),
            pod_range: arguments.pod_range,
            denials,
            queues,
        };
        let threads = Threads::start()?;
        let start = move || {
            let _on_them = threads.enter();
            let each = clients.iter().cloned().map(|(controller, client)| {
                let settings = settings.clone();
                keep_running(controller.name, move || {
                    controller.run(client.clone(), settings.clone())
                })
            });
            each.collect()
        };
        let api = Api::new(client_of(election::ACCOUNT).await?);
        let identity = candidate.as_deref().unwrap_or(SOLE_CANDIDATE);
        tasks.spawn(Candidate::new(api, identity, LEASE_DURATION).campaign(start, stop.clone()));
        Ok(Self { tasks, stop })
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        self.tasks.join_all().await;
    }
}

/// Each run starts from nothing but its client, so a panic leaves no broken state behind.
async fn keep_running<F: Future<Output = ()>>(name: &str, mut run: impl FnMut() -> F) {
    let mut pause = RestartPause::default();
    loop {
        let started = Instant::now();
        let ending = AssertUnwindSafe(async { run().await }).catch_unwind().await;
        let how = if ending.is_ok() { "returned" } else { "panicked" };
        tracing::error!("the controller {name} {how}; starting it again");
        sleep(pause.after(started.elapsed())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn controller_that_panics_or_returns_is_started_again() {
        let (starts, mut started) = tokio::sync::mpsc::unbounded_channel();
        let mut runs = 0;
        tokio::spawn(keep_running("faulty", move || {
            runs += 1;
            starts.send(runs).unwrap();
            async move { assert!(runs > 1, "the first run panics") }
        }));
        for run in 1..=3 {
            assert_eq!(started.recv().await, Some(run));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn panics_of_one_controller_leave_another_running() {
        let (steps, mut taken) = mpsc::unbounded_channel();
        let _running = JoinSet::from_iter(["faulty", "sound"].map(|name| {
            let steps = steps.clone();
            keep_running(name, move || {
                let steps = steps.clone();
                async move {
                    for step in 0.. {
                        steps.send((name, step)).unwrap();
                        assert_ne!(name, "faulty", "it panics on purpose");
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            })
        }));
        let (mut restarts, mut progress) = (0, 0);
        while restarts < 3 || progress < 3 {
            match taken.recv().await.unwrap() {
                ("faulty", _) => restarts += 1,
                (_, step) => progress = (step == progress).then_some(step + 1).expect("no restart"),
            }
        }
    }
}
