//! `bulkhead guard`: its folder, and what it makes of a stock kube-apiserver.

mod folder;
mod kubeadm;
mod life;
mod rules;
mod shop;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use testkit::client::Client;
use testkit::process::Process;
use testkit::stock::{self, Stock};

use crate::BULKHEAD;
use crate::fixtures::succeed;

/// A guard's folder and its address.
pub(crate) struct Guard {
    parent: TempDir,
    listen: String,
}

impl Guard {
    pub(crate) fn on_a_free_port() -> Self {
        let [port] = stock::free_ports();
        Self::on(&format!("127.0.0.1:{port}"))
    }

    fn on(listen: &str) -> Self {
        Self { parent: TempDir::new().unwrap(), listen: listen.to_owned() }
    }

    /// The folder's name is one that YAML and a shell must both quote.
    fn path(&self, name: &str) -> PathBuf {
        self.parent.path().join("the guard's: #1").join(name)
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(BULKHEAD);
        command.env_clear().args(["guard", verb, "--dir"]).arg(self.path(""));
        command
    }

    fn init_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command("init");
        command.args(["--listen", &self.listen]).args(flags);
        command
    }

    pub(crate) fn init(&self, flags: &[&str]) -> String {
        succeed(&mut self.init_command(flags))
    }

    /// Starts kube-apiserver with the guard's files, while the guard is not running.
    pub(crate) fn start_stock(&self) -> Option<Stock> {
        let flag = |flag, name| format!("--{flag}={}", self.path(name).display());
        Stock::start(&[
            &flag("authorization-config", "authorization.yaml"),
            &flag("admission-control-config-file", "admission.yaml"),
        ])
    }

    pub(crate) fn install(&self, stock: &Stock) -> Option<()> {
        stock.kubectl()?.apply(&std::fs::read_to_string(self.path("install.yaml")).unwrap());
        Some(())
    }

    /// Does what a labelled role and the controller that aggregates roles would.
    pub(crate) fn let_read(admin: &Client, group: &str, resource: &str) {
        let role =
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/bulkhead-guard:custom-resources";
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": ["get"]});
        admin.merge(role, &json!({"rules": [rule]})).ok();
    }

    fn spawn(&self, kubeconfig: &Path) -> Process {
        Process::spawn(self.command("run").arg("--kubeconfig").arg(kubeconfig))
    }

    /// Runs the guard with no rights but its own role's, and waits until it has read the cluster.
    pub(crate) fn run(&self, stock: &Stock) -> Process {
        let mut process = self.spawn(&stock.kubeconfig_for("bulkhead-guard", "nobody"));
        process.wait_for_line("Guarding in");
        process
    }
}
