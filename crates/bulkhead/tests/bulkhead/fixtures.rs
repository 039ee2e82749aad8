//! What several tests set up or expect.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::{Cluster, traces};
use testkit::isolation;
use testkit::machines::Network;
use testkit::process::{Finished, Pid, Process};
use testkit::registry::{Access, Image, Registry};

pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const SECRETS: &str = "/api/v1/namespaces/default/secrets";
pub(crate) const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// Runs a command that must be refused, and returns the one line that says why.
#[track_caller]
pub(crate) fn refusal(command: &mut Command) -> String {
    let Finished { code, stdout, stderr } = Process::spawn(command).finish();
    assert_eq!((code, &*stdout, stderr.lines().count()), (Some(2), "", 1), "{stderr}");
    assert!(stderr.starts_with("error: "), "{stderr}");
    stderr
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let Finished { code, stdout, stderr } = Process::spawn(command).finish();
    assert_eq!(code, Some(0), "{command:?}: {stderr}");
    stdout
}

/// One of the binary's client commands, for the cluster's administrator.
pub(crate) fn client_command(cluster: &Cluster, arguments: &[&str]) -> Command {
    let mut command = Command::new(crate::BULKHEAD);
    command.args(arguments).env("KUBECONFIG", cluster.kubeconfig()).stdin(Stdio::null());
    command.current_dir(cluster.scratch());
    command
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The contents of every file in a folder that is on the folder's own file system.
pub(crate) fn files_on_disk(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let disk = folder.metadata().unwrap().dev();
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        match entry.metadata() {
            Ok(found) if found.dev() != disk => {}
            Ok(found) if found.is_dir() => files.extend(files_on_disk(&entry.path())),
            Ok(found) if found.is_file() => {
                files.extend(fs::read(entry.path()).map(|contents| (entry.path(), contents)));
            }
            _ => {}
        }
    }
    files
}

/// Runs Helm in the namespace `shop`, and returns what it printed. It must succeed.
#[track_caller]
pub(crate) fn helm(program: &Path, cluster: &Cluster, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", cluster.scratch()).env("KUBECONFIG", cluster.kubeconfig());
    succeed(command.args(arguments).arg("--namespace=shop").stdin(Stdio::null()))
}

pub(crate) fn create_secret(admin: &Client, name: &str, value: &str) {
    admin.post(SECRETS, &json!({"metadata": {"name": name}, "stringData": {"key": value}})).ok();
}

/// A registry that serves busybox, in namespaces that the test has to itself.
pub(crate) struct Busybox {
    pub(crate) image: String,
    _registry: Option<Registry>,
}

impl Busybox {
    /// Comes first in a test, which it skips without root or busybox.
    pub(crate) fn in_isolation() -> Option<Self> {
        isolation::enter()?;
        Self::here()
    }

    /// Serves in the calling thread's network, which must already be the test's own.
    pub(crate) fn here() -> Option<Self> {
        let registry = Registry::start(Access::Open);
        let image = registry.push("busybox:1", &Image::busybox()?);
        Some(Self { image, _registry: Some(registry) })
    }

    /// Served to every machine of a network.
    pub(crate) fn on(network: &Network) -> Option<Self> {
        let image = network.registry().push("busybox:1", &Image::busybox()?);
        Some(Self { image, _registry: None })
    }

    /// A pod that has the Secret `secret` at `/secret`, runs `script`, and waits for SIGTERM.
    pub(crate) fn pod(&self, name: &str, secret: &str, script: &str) -> Value {
        let script = format!("trap 'exit 0' TERM; {script}; sleep 1000 & wait");
        let container = json!({
            "name": "main",
            "image": self.image,
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "secret", "mountPath": "/secret"}],
        });
        let volume = json!({"name": "secret", "secret": {"secretName": secret}});
        let spec = json!({"containers": [container], "volumes": [volume]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    }
}

/// Waits until a pod's log has `text`, and returns the log.
#[track_caller]
pub(crate) fn wait_for_log(admin: &Client, pod: &str, text: &str) -> String {
    wait_for_log_in(admin, "default", pod, text)
}

#[track_caller]
pub(crate) fn wait_for_log_in(admin: &Client, namespace: &str, pod: &str, text: &str) -> String {
    testkit::wait::until_some(&format!("{text:?} in the log of {pod}"), || {
        let reply = admin.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}/log"));
        (reply.status == 200).then(|| reply.text()).filter(|log| log.contains(text))
    })
}

/// A running pod named `resident`, whose process a test can find from outside.
pub(crate) struct Resident {
    /// An argument that no other process on the machine has.
    mark: String,
}

impl Resident {
    pub(crate) const NAME: &str = "resident";

    pub(crate) fn start(cluster: &Cluster, busybox: &Busybox) -> Self {
        let admin = cluster.admin();
        let mark = format!("resident-of-{}", cluster.scratch().display());
        create_secret(&admin, "own", "value");
        let mut pod = busybox.pod(Self::NAME, "own", "echo started");
        pod["spec"]["containers"][0]["args"] = json!([mark]);
        admin.post(PODS, &pod).ok();
        cluster.wait_for_pod("default", Self::NAME);
        wait_for_log(&admin, Self::NAME, "started");
        Self { mark }
    }

    /// The container's shell, if it runs.
    pub(crate) fn process(&self) -> Option<Pid> {
        let is_first_in_its_namespace = |pid: &Pid| {
            let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero()));
            let status = status.unwrap_or_default();
            status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
        };
        let marked = traces::processes_with_argument(self.mark.as_ref());
        marked.into_iter().find(is_first_in_its_namespace)
    }

    /// Checks that the pod has its mounts and cgroups, and that after `stop` nothing is left.
    #[track_caller]
    pub(crate) fn assert_wiped_by(&self, cluster: &mut Cluster, stop: impl FnOnce(&mut Cluster)) {
        let cgroups = traces::cgroups_of(self.process().unwrap());
        assert!(!cgroups.is_empty() && !traces::mounts_under(cluster.scratch()).is_empty());
        stop(cluster);
        assert_eq!((self.process(), cluster.agents()), (None, vec![]));
        assert_eq!(traces::mounts_under(cluster.scratch()), Vec::<PathBuf>::new());
        assert_eq!(Vec::from_iter(cgroups.iter().filter(|each| each.exists())), [""; 0]);
    }
}
