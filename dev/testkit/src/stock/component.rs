//! Stock's controller manager and scheduler, as clients of any cluster.

use std::path::Path;

use super::free_ports;
use super::keys::Keys;
use crate::client::Client;
use crate::needs;
use crate::process::Process;

/// One of the two, started but perhaps not ready. Dropping it kills it.
pub struct Component {
    process: Process,
    health: Client,
    health_path: &'static str,
    _keys: Keys,
}

impl Component {
    /// Starts kube-controller-manager against `kubeconfig`, with more `flags`.
    pub fn controller_manager(kubeconfig: &Path, flags: &[&str]) -> Option<Self> {
        let flags = [&["--flex-volume-plugin-dir=plugins"], flags].concat();
        Self::start("kube-controller-manager", "/healthz", kubeconfig, &flags)
    }

    /// Starts kube-scheduler against `kubeconfig`, with more `flags`.
    pub fn scheduler(kubeconfig: &Path, flags: &[&str]) -> Option<Self> {
        Self::start("kube-scheduler", "/readyz", kubeconfig, flags)
    }

    fn start(
        name: &str,
        health_path: &'static str,
        kubeconfig: &Path,
        flags: &[&str],
    ) -> Option<Self> {
        let program = needs::program(name)?;
        let keys = Keys::new();
        let [port] = free_ports();
        let mut command = keys.serving_command(&program, port);
        command.arg("--kubeconfig").arg(kubeconfig).arg("--leader-elect=false").args(flags);
        let health = Client::from_kubeconfig(&keys.kubeconfig(port, "probe", "probes")).anonymous();
        Some(Self { process: Process::spawn(&mut command), health, health_path, _keys: keys })
    }

    /// Waits until it says that it is healthy.
    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        let Self { process, health, health_path, .. } = self;
        process.wait_until(health_path, |_| health.answers(health_path).then_some(()));
    }

    /// Its process, for its log and its memory.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}
