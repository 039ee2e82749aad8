//! Stock Kubernetes, to compare with.
//!
//! Call [`isolation::enter`](crate::isolation::enter) first. Every function that starts a program
//! skips the test where that program is absent.

mod component;
mod keys;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

pub use self::component::Component;
pub(crate) use self::keys::Keys;
use crate::client::Client;
use crate::etcd::{self, Etcd};
use crate::kubectl::Kubectl;
use crate::needs;
use crate::process::Process;

/// etcd and kube-apiserver, with the Node and RBAC authorizers. Dropping it kills them.
pub struct Stock {
    apiserver: Process,
    command: Command,
    etcd: Etcd,
    port: u16,
    kubeconfig: PathBuf,
    keys: Keys,
}

impl Stock {
    /// Starts both, with more `flags` for kube-apiserver, and waits for `/readyz`.
    pub fn start(flags: &[&str]) -> Option<Self> {
        let etcd = Etcd::start(etcd::Options::default())?;
        let servers = etcd.endpoints().join(",");
        Self::behind(etcd, &servers, flags)
    }

    /// The same, but kube-apiserver reaches its store at `servers`, which may be a gate.
    pub fn behind(etcd: Etcd, servers: &str, flags: &[&str]) -> Option<Self> {
        let apiserver = needs::program("kube-apiserver")?;
        let keys = Keys::new();
        let [port] = free_ports();

        let mut command = keys.serving_command(&apiserver, port);
        command.args([
            &format!("--etcd-servers={servers}"),
            "--client-ca-file=ca.crt",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            // The test's network has only loopback, which Endpoints may not hold.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]);
        if !flags.iter().any(|flag| flag.starts_with("--authorization-config")) {
            command.arg("--authorization-mode=Node,RBAC");
        }
        let apiserver = Process::spawn(command.args(flags));
        let kubeconfig = keys.kubeconfig(port, "admin", "system:masters");
        let mut stock = Self { apiserver, command, etcd, port, kubeconfig, keys };
        stock.wait_until_ready();
        Some(stock)
    }

    /// Kills kube-apiserver, starts it again, and waits for `/readyz`.
    pub fn restart_apiserver(&mut self) {
        self.apiserver.kill();
        self.apiserver = Process::spawn(&mut self.command);
        self.wait_until_ready();
    }

    fn wait_until_ready(&mut self) {
        let admin = self.admin();
        self.apiserver.wait_until("kube-apiserver", |_| admin.answers("/readyz").then_some(()));
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// A kubeconfig with a certificate for any user, such as `system:node:a` in `system:nodes`.
    pub fn kubeconfig_for(&self, user: &str, group: &str) -> PathBuf {
        self.keys.kubeconfig(self.port, user, group)
    }

    /// A new client for the administrator.
    pub fn admin(&self) -> Client {
        Client::from_kubeconfig(&self.kubeconfig)
    }

    /// kubectl for the administrator.
    pub fn kubectl(&self) -> Option<Kubectl> {
        Kubectl::new(&self.kubeconfig)
    }

    /// etcd and kube-apiserver.
    pub fn processes(&self) -> [&Process; 2] {
        [self.etcd.process(0), &self.apiserver]
    }

    /// The resident memory of both programs, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        self.apiserver.resident_bytes() + self.etcd.process(0).resident_bytes()
    }
}

/// Ports that stay free for a moment, since the test has its network to itself.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let bind = |()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback is up");
    [(); N].map(bind).map(|held| held.local_addr().expect("a bound socket has an address").port())
}
