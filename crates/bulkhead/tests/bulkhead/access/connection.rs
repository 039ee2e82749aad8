//! How client commands find their cluster, and what they say when they cannot.

use std::fs;

use serde_json::json;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need};

use super::{command, edit_kubeconfig, run};
use crate::BULKHEAD;
use crate::fixtures::{assert_says, refusal};

#[test]
fn cluster_is_found_as_kubectl_finds_it_and_each_failure_says_what_to_do() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let (admin, home) = (cluster.kubeconfig(), cluster.scratch().to_owned());
    let [contexts, broken, absent] = ["contexts", "broken", "absent"].map(|name| home.join(name));
    let context = |name| json!({"name": name, "context": {"cluster": "bulkhead", "user": name, "namespace": name}});
    edit_kubeconfig(&admin, &contexts, |config| {
        let mut ann = config["users"][0]["user"].clone();
        ann["as"] = "ann".into();
        *config = json!({
            "current-context": "ann",
            "contexts": [context("ann"), context("stale")],
            "users": [{"name": "ann", "user": ann}, {"name": "stale", "user": {"token": "old"}}],
        });
    });
    fs::write(&broken, "users: [{user: {token: hunter2}\n").unwrap();
    fs::create_dir(home.join(".kube")).unwrap();
    fs::copy(&admin, home.join(".kube/config")).unwrap();
    let merged = std::env::join_paths([&absent, &contexts, &admin]).unwrap();

    let says = |command: &mut std::process::Command| Process::spawn(command).finish().stdout;
    let (as_admin, as_ann) =
        ("yes - user \"admin\"", r#"no - user "ann" may not get pods in namespace "ann""#);
    assert_says(&says(command("can-i get pods").env("HOME", &home)), &[as_admin]);
    assert_says(&says(command("can-i get pods").env("KUBECONFIG", &merged)), &[as_ann]);
    assert_says(&run(merged.as_ref(), "can-i get pods --context bulkhead").stdout, &[as_admin]);
    let given = format!("can-i get pods --kubeconfig {}", admin.display());
    assert_says(&run(&broken, &given).stdout, &[as_admin]);

    let fails = |kubeconfig: &std::ffi::OsStr, words: &str, expected: &str| {
        let line = refusal(command(words).env("KUBECONFIG", kubeconfig));
        assert_says(&line, &[expected]);
        assert!(!line.contains("hunter2"), "{line}");
    };
    fails("".as_ref(), "can-i get pods", "there is no kubeconfig at /nonexistent/.kube/config");
    fails(absent.as_ref(), "can-i get pods", "give --kubeconfig");
    fails(broken.as_ref(), "can-i get pods", "is not a kubeconfig");
    fails(&merged, "can-i get pods --context odd", "choose one of: ann, stale, bulkhead");
    fails(&merged, "can-i get pods --context stale", "does not accept the kubeconfig's credential");
    fails(&merged, "who-can get pods", r#"user "ann" cannot post path "/bulkhead/v1/who-can""#);
    fails(&merged, "can-i get pods --as-node a", "the cluster refused");
    cluster.stop(Signal::TERM);
    fails(admin.as_ref(), "can-i get pods", "check that it is running");
}
