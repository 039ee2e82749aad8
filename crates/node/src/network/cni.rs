//! The Container Network Interface.
//!
//! This file runs plugins, as their [`config`] says, and [`result`] reads what they answer. `offer`
//! is for a runtime that runs them itself.

pub mod config;
mod offer;
pub mod result;

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ipnet::Ipv4Net;
use objects::meta::Meta;
use runtime::{PodIdentity, Sandbox, SandboxId, SandboxNetwork};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::process::Command;

pub(super) use self::offer::{offer_bridge, withdraw_bridge};
use super::kernel::veth::POD_LINK;
use super::program;

pub(super) struct Plugins {
    config_folder: PathBuf,
    program_folder: PathBuf,
}

/// All that it takes to connect one sandbox, and to undo that whatever is configured by then.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    program_folder: PathBuf,
    inputs: Vec<Value>,
    sandbox: SandboxId,
    pod: PodIdentity,
    result: Option<Value>,
}

impl Plugins {
    pub(super) fn new(config_folder: PathBuf, program_folder: PathBuf) -> Self {
        Self { config_folder, program_folder }
    }

    /// Reads the first configuration anew, since a DaemonSet may install it at any time.
    pub(super) fn call(&self, sandbox: &Sandbox, range: Option<Ipv4Net>) -> io::Result<Call> {
        let inputs = config::read(&self.config_folder, range)?;
        let program_folder = self.program_folder.clone();
        // Checked now, since a missing plugin could not undo anything either.
        for name in inputs.iter().map(|input| input.text("/type")) {
            if !program_folder.join(name).is_file() {
                let folder = program_folder.display();
                return Err(io::Error::other(format!("the CNI plugin {name} is not in {folder}")));
            }
        }
        let (sandbox, pod) = (sandbox.id.clone(), sandbox.spec.pod.clone());
        Ok(Call { program_folder, inputs, sandbox, pod, result: None })
    }
}

impl Call {
    pub(super) async fn add(&mut self, namespace: &Path) -> io::Result<Ipv4Addr> {
        for input in &self.inputs {
            self.result = self.run("ADD", input, namespace).await?.or(self.result.take());
        }
        let address = self.result.as_ref().and_then(result::address);
        address.ok_or_else(|| io::Error::other("the CNI plugins gave it no IPv4 address"))
    }

    pub(super) async fn delete(&self, sandboxes: &[Sandbox]) -> io::Result<()> {
        let own = sandboxes.iter().find(|sandbox| sandbox.id == self.sandbox && sandbox.ready);
        let namespace = match own.map(|sandbox| &sandbox.network) {
            Some(SandboxNetwork::Namespace(path)) => path,
            _ => Path::new(""),
        };
        for input in self.inputs.iter().rev() {
            // A configuration that could not connect the pod must not keep it from a mended one.
            if let (Err(error), Some(_)) = (self.run("DEL", input, namespace).await, &self.result) {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn run(&self, verb: &str, input: &Value, namespace: &Path) -> io::Result<Option<Value>> {
        let name = input.text("/type");
        let failed = |why| io::Error::other(format!("the CNI plugin {name} failed: {why}"));
        let PodIdentity { namespace: pod_namespace, name: pod, uid } = &self.pod;
        let arguments = format!(
            "IgnoreUnknown=1;K8S_POD_NAMESPACE={pod_namespace};K8S_POD_NAME={pod};\
             K8S_POD_INFRA_CONTAINER_ID={};K8S_POD_UID={uid}",
            self.sandbox
        );
        let mut command = Command::new(self.program_folder.join(name));
        command.env("CNI_COMMAND", verb).env("CNI_CONTAINERID", &self.sandbox.0);
        command.env("CNI_NETNS", namespace).env("CNI_IFNAME", POD_LINK);
        command.env("CNI_PATH", &self.program_folder).env("CNI_ARGS", arguments);
        let mut input = input.clone();
        if let Some(result) = &self.result {
            input["prevResult"] = result.clone();
        }
        let output = program::run(&mut command, input.to_string().as_bytes()).await;
        let output = output.map_err(|error| failed(error.to_string()))?;
        let answer = serde_json::from_slice::<Value>(&output.stdout).ok();
        if output.has_succeeded {
            return Ok(answer);
        }
        let complaint = answer.as_ref().and_then(result::complaint);
        Err(failed(complaint.unwrap_or_else(|| output.complaint())))
    }
}
