//! A first visit with stock kubectl, and a real pod.

use std::fs;

use objects::codec::to_yaml;
use testkit::cluster::{Cluster, NODE};
use testkit::need;

use crate::BULKHEAD;
use crate::fixtures::{Busybox, assert_says};

/// Prints the Secret, and again whenever it changes.
const READER: &str = r#"(while :; do now=$(cat /secret/password)
    [ "$now" = "$last" ] || echo "read $now"; last=$now; sleep 0.2; done) & true"#;

#[test]
fn pod_is_applied_watched_described_read_and_deleted() {
    let busybox = need!(Busybox::in_isolation());
    let cluster = Cluster::start(BULKHEAD, &[]);
    let kubectl = need!(cluster.kubectl());
    let ok = |line: &str| kubectl.ok(&Vec::from_iter(line.split(' ')));

    assert_eq!(ok("create namespace shop"), "namespace/shop created\n");
    ok("create secret generic db -n shop --from-literal=password=hunter2");
    let mut watching = kubectl.spawn(&["get", "pods", "-n", "shop", "-w"]);
    let file = cluster.scratch().join("pod.yaml");
    fs::write(&file, to_yaml(&busybox.pod("web", "db", READER))).unwrap();
    let apply = format!("apply -n shop -f {}", file.display());
    assert_eq!(ok(&apply), "pod/web created\n");
    assert_says(&watching.wait_for_line("Running"), &["web", "1/1"]);
    let spec = || ok("get pod web -n shop -o jsonpath={.metadata.uid}{.spec}");
    let before = spec();
    ok(&apply);
    assert_eq!(spec(), before);

    assert_says(&ok("get nodes"), &[NODE, " Ready "]);
    assert_says(&ok("get pod web -n shop -o yaml"), &["phase: Running", "nodeName: local"]);
    assert_says(&ok("describe node local"), &["Ready", "shop", "web"]);
    testkit::wait::until("the pod's events", || {
        let description = ok("describe pod web -n shop");
        assert_says(&description, &["SecretName:  db", "/secret from secret"]);
        ["Scheduled", "Pulled", "Started  "].iter().all(|event| description.contains(event))
    });

    let mut following = kubectl.spawn(&["logs", "-f", "web", "-n", "shop"]);
    following.wait_for_line("read hunter2");
    assert_eq!(ok("logs web -n shop"), "read hunter2\n");
    ok(r#"patch secret db -n shop -p {"stringData":{"password":"changed"}}"#);
    following.wait_for_line("read changed");

    assert_says(&ok("delete pod web -n shop"), &[r#"pod "web" deleted"#]);
    assert_eq!(following.finish().code, Some(0));
    watching.wait_for_line("Terminating");
    assert_says(&kubectl.run(&["get", "pod", "web", "-n", "shop"]).stderr, &["NotFound"]);
    assert!(
        !testkit::cluster::traces::mounts_under(&cluster.data_dir())
            .iter()
            .any(|mount| { mount.components().any(|step| step.as_os_str() == "volumes") })
    );
}

#[test]
fn created_token_can_do_what_can_i_says_and_no_more() {
    need!(testkit::isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let kubectl = need!(cluster.kubectl());
    let ok = |line: &str| kubectl.ok(&Vec::from_iter(line.split(' ')));
    ok("create serviceaccount viewer");
    ok("create role pods --verb=list --resource=pods");
    ok("create rolebinding pods --role=pods --serviceaccount=default:viewer");
    let viewer = cluster.admin().with_token(ok("create token viewer").trim());

    assert_eq!(ok("auth can-i delete nodes -A"), "yes\n");
    for (resource, code, status) in [("pods", 0, 200), ("secrets", 1, 403)] {
        let question =
            ["auth", "can-i", "list", resource, "--as=system:serviceaccount:default:viewer"];
        assert_eq!(kubectl.run(&question).code, Some(code));
        assert_eq!(viewer.get(&format!("/api/v1/namespaces/default/{resource}")).status, status);
    }
}
