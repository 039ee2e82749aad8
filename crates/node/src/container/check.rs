//! Carries out probes and hooks.
//!
//! Commands run in the container, and connections are made from inside the pod's network, so
//! neither reaches anything that the pod could not reach by itself.

mod grpc;
mod http;
pub mod target;
mod tls;

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::{self, Container, LifecycleHandler};
use runtime::{ContainerId, ExecOutput, SandboxId};
use tokio::net::TcpStream;
use tracing::warn;

use self::target::Target;
use super::environment::Environment;
use crate::agent::Agent;
use crate::events::Event;
use crate::pod::Pod;
use crate::pod::health::{Finding, seconds};

/// How much of a command's output or a server's answer is read.
const MOST_BYTES: usize = 10 << 10;
/// What servers know the kubelet's probes by.
const USER_AGENT: &str = "kube-probe/1.34";

/// A running container, as its probes and hooks see it.
pub(crate) struct Checker<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) pod: &'a Pod,
    pub(crate) container: &'a Container,
    pub(crate) id: &'a ContainerId,
    pub(crate) sandbox: &'a SandboxId,
}

/// Why a check did not pass.
enum Failure {
    Failed(String),
    Runtime(runtime::Error),
}

impl<T: ToString> From<T> for Failure {
    fn from(reason: T) -> Self {
        Self::Failed(reason.to_string())
    }
}

impl Checker<'_> {
    pub(crate) async fn probe(&self, probe: &v1::Probe) -> Finding {
        let limit = seconds(probe.timeout_seconds, 1);
        let outcome = tokio::time::timeout(limit, self.try_probe(probe)).await;
        self.finding(
            outcome
                .unwrap_or_else(|_| Err(format!("no answer within {} s", limit.as_secs()).into())),
        )
    }

    /// As on stock, a hook has no time limit but the life of its container.
    pub(crate) async fn hook(&self, hook: &LifecycleHandler) -> Finding {
        tokio::select! {
            outcome = self.try_hook(hook) => self.finding(outcome),
            Ok(_) = self.agent.runtime.wait_container(self.id) => Finding::Inconclusive,
        }
    }

    fn finding(&self, outcome: Result<(), Failure>) -> Finding {
        match outcome {
            Ok(()) => Finding::Passed,
            Err(Failure::Failed(reason)) => Finding::Failed(reason),
            Err(Failure::Runtime(runtime::Error::NotFound(_))) => Finding::Inconclusive,
            Err(Failure::Runtime(error)) => {
                warn!("cannot check on pod {}/{}: {error}", self.pod.namespace(), self.pod.name());
                Finding::Inconclusive
            }
        }
    }

    async fn try_probe(&self, probe: &v1::Probe) -> Result<(), Failure> {
        if let Some(exec) = &probe.exec {
            let mut literals = Environment::of_literals(self.container);
            let command = exec.command.iter().flatten().map(|word| literals.expand(word));
            let command = command.collect::<Result<_, _>>()?;
            let ExecOutput { code, output } = self.exec(command).await?;
            let output = String::from_utf8_lossy(&output);
            require(code == 0, || format!("the command exited with {code}: {}", output.trim_end()))
        } else if let Some(get) = &probe.http_get {
            let status = http::get(self, get).await?;
            require((200..400).contains(&status.as_u16()), || {
                format!("the server answered {status}")
            })
        } else if let Some(call) = &probe.grpc {
            grpc::check(self, call).await
        } else {
            self.tcp(probe.tcp_socket.as_ref().ok_or("this node does not know its kind")?).await
        }
    }

    async fn try_hook(&self, hook: &LifecycleHandler) -> Result<(), Failure> {
        if let Some(exec) = &hook.exec {
            // A hook often handles the pod's Secrets, so its output goes into no Event.
            let code = self.exec(exec.command.clone().unwrap_or_default()).await?.code;
            require(code == 0, || format!("the command exited with {code}"))
        } else if let Some(get) = &hook.http_get {
            // As on stock, any answer will do.
            http::get(self, get).await.map(drop)
        } else {
            let sleep = hook.sleep.as_ref().ok_or("a hook can only exec, get or sleep")?;
            tokio::time::sleep(Duration::from_secs(sleep.seconds.try_into().unwrap_or(0))).await;
            Ok(())
        }
    }

    async fn exec(&self, command: Vec<String>) -> Result<ExecOutput, Failure> {
        self.agent.runtime.run(self.id, command, MOST_BYTES).await.map_err(|error| match error {
            runtime::Error::Exec(_) | runtime::Error::InvalidSpec(_) => error.into(),
            other => Failure::Runtime(other),
        })
    }

    async fn tcp(&self, socket: &v1::TCPSocketAction) -> Result<(), Failure> {
        let target = self.target();
        let address = target.address(&target.host(socket.host.as_deref()))?;
        self.connect((address, target.port(&socket.port)?).into()).await.map(drop)
    }

    async fn connect(&self, address: SocketAddr) -> Result<TcpStream, Failure> {
        self.agent.runtime.connect(self.sandbox, address).await.map_err(|error| match error {
            runtime::Error::System { .. } => error.into(),
            other => Failure::Runtime(other),
        })
    }

    fn target(&self) -> Target<'_> {
        let (machine, address) = (&*self.agent.machine, self.agent.network.address(self.pod.uid()));
        Target { pod: self.pod, container: self.container, machine, address }
    }

    fn announce(&self, event: Event) {
        self.agent.events.record(self.pod, event.about(&self.container.name));
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}
