//! The manual's configuration for kubeadm.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use testkit::{isolation, need, needs};

use crate::fixtures::{assert_says, succeed};

/// What kubeadm would otherwise find out from the machine and the internet.
const SETTING: &str = "kubernetesVersion: v1.34.3
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: a, criSocket: 'unix:///nonexistent.sock'}
";

#[test]
fn kubeadm_makes_a_server_with_the_guards_files_from_the_manuals_configuration() {
    let kubeadm = need!(needs::program("kubeadm"));
    need!(isolation::enter());
    let mut blocks = include_str!("../../../../../docs/guard.md").split("```");
    let shown = blocks.find(|block| block.contains("kind: ClusterConfiguration")).unwrap();
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("kubeadm.yaml");
    fs::write(&file, format!("{}{SETTING}", shown.trim_start_matches("yaml"))).unwrap();
    let run = |arguments: &str| {
        let mut command = Command::new(&kubeadm);
        command.env_clear().env("KUBEADM_INIT_DRYRUN_DIR", folder.path());
        succeed(command.args(arguments.split(' ')).arg("--config").arg(&file))
    };
    run("config validate");
    run("init phase control-plane apiserver --dry-run");

    let pod = fs::read_to_string(folder.path().join("kube-apiserver.yaml")).unwrap();
    let expected = [
        "--authorization-config=/etc/bulkhead-guard/authorization.yaml",
        "--admission-control-config-file=/etc/bulkhead-guard/admission.yaml",
        "mountPath: /etc/bulkhead-guard\n",
    ];
    assert_says(&pod, &expected);
    assert!(!pod.contains("--authorization-mode"), "{pod}");
}
