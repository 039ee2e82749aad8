//! Several servers on one etcd.

mod endpoints;
mod failover;
mod killing;
mod through_the_gate;

use std::fs;
use std::process::Command;

use objects::meta::Meta;
use serde_json::json;
use store::etcd::proto::{AlarmAction, AlarmRequest, AlarmType};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::etcd::{Etcd, Options};
use testkit::process::Signal;
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::fixtures::{SECRETS, assert_says, create_secret, refusal};

const BARE: &[&str] = &["--no-node", "--no-controllers"];

/// A server on `endpoints` that has not been started.
fn server(endpoints: &[String], flags: &[&str]) -> Cluster {
    Cluster::new(BULKHEAD, &[&["--etcd-endpoints", &endpoints.join(",")], flags].concat())
}

fn copy_keys(from: &Cluster, to: &Cluster) {
    fs::create_dir_all(to.data_dir()).unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-a").arg(from.data_dir().join("keys")).arg(to.data_dir());
    assert!(copy.status().unwrap().success());
}

/// Two running servers of one cluster.
pub(crate) fn pair(endpoints: &[String], flags: &[&str]) -> [Cluster; 2] {
    let [mut first, mut second] = [(); 2].map(|()| server(endpoints, flags));
    first.up();
    copy_keys(&first, &second);
    second.up();
    [first, second]
}

/// Waits until `/readyz`, which stays green, and the metric agree on whether compaction fails.
fn wait_for_compaction(admin: &Client, is_failing: bool) -> String {
    let report = wait::until_some("the state of compaction to be reported", || {
        let reply = admin.get("/readyz?verbose");
        assert_eq!(reply.status, 200);
        Some(reply.text()).filter(|report| report.contains("[!]compaction") == is_failing)
    });
    let metric = format!("bulkhead_store_compaction_failing {}\n", u8::from(is_failing));
    wait::until("the metric", || admin.get("/metrics").text().contains(&metric));
    assert_says(&admin.get("/metrics").text(), &["\nbulkhead_store_size_bytes "]);
    report
}

#[test]
fn two_servers_share_a_cluster_as_a_confined_user_beside_another_tenant() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options { tls: true, ..Options::default() }));
    etcd.add_tenant("bulkhead", "/ours/");
    etcd.enable_authentication();
    etcd.etcdctl_ok(&["put", "/ours-not/key", "theirs"]);
    let [certificate, key] = etcd.certificate("bulkhead");
    let tls = [("cafile", etcd.ca_file()), ("certfile", certificate), ("keyfile", key)]
        .map(|(flag, file)| format!("--etcd-{flag}={}", file.display()));
    let tls = [BARE, &tls.each_ref().map(String::as_str)].concat();
    let denied = refusal(&mut server(&etcd.endpoints(), &tls).command());
    assert_says(&denied, &["permission denied", "grant-permission", "/bulkhead/"]);

    let flags = [&tls[..], &["--etcd-prefix=/ours"]].concat();
    let [first, second] = pair(&etcd.endpoints(), &flags);
    let [a, b] = [first.admin(), second.admin()];
    for round in 0..20 {
        let (writer, reader) = if round % 2 == 0 { (&a, &b) } else { (&b, &a) };
        create_secret(writer, &format!("s{round}"), "hunter2");
        reader.get(&format!("{SECRETS}/s{round}")).ok();
    }

    // A token from one server is good on the other, until the first revokes it.
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    a.post(accounts, &json!({"metadata": {"name": "robot"}})).ok();
    let token = a.post(&format!("{accounts}/robot/token"), &json!({"spec": {}})).ok();
    let binding = json!({
        "metadata": {"name": "robot"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "robot"}],
    });
    a.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).ok();
    let robot = b.with_token(token.text("/status/token"));
    let watch = robot.watch(&format!("{SECRETS}?watch=true&fieldSelector=metadata.name=late"));
    a.delete(&format!("{accounts}/robot")).ok();
    assert_eq!(robot.get(SECRETS).status, 401);
    create_secret(&a, "late", "hunter2");
    assert!(watch.into_iter().all(|event| event["type"] == "ERROR"));

    let keys = etcd.etcdctl_ok(&["get", "--from-key", "", "--keys-only"]);
    let foreign: Vec<_> =
        keys.split_whitespace().filter(|key| !key.starts_with("/ours/")).collect();
    assert_eq!(foreign, ["/ours-not/key"]);

    // A stream does not outlast the server's knowledge of what is revoked.
    let watch = b.watch(&format!("{SECRETS}?watch=true"));
    etcd.process_mut(0).signal(Signal::STOP);
    watch.for_each(drop);
    etcd.process_mut(0).signal(Signal::CONT);
    b.get(SECRETS).ok();
}

#[test]
fn a_server_with_the_wrong_keys_or_store_or_none_changes_nothing() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let new = |flags: &[&str]| server(&etcd.endpoints(), &[BARE, flags].concat());
    let mut first = new(&["--etcd-compaction-interval=0"]);
    first.up();
    first.stop(Signal::TERM);
    assert_eq!(etcd.calls(0, "Compact"), 0);
    let contents = || etcd.etcdctl_ok(&["get", "--from-key", "", "--write-out=fields"]);
    let before = contents();

    let keyless = new(&[]);
    assert_says(&refusal(&mut keyless.command()), &["lacks its keys", "nothing was changed"]);
    assert!(!keyless.data_dir().join("keys").exists());

    authority::Authority::create(keyless.data_dir().join("keys")).unwrap();
    assert_says(&refusal(&mut keyless.command()), &["keys"]);

    let mistyped = refusal(first.command().arg("--etcd-prefix=/bulkhaed"));
    assert_says(&mistyped, &["etcd holds none", "--etcd-prefix"]);
    let mut embedded = Command::new(BULKHEAD);
    embedded.args(["up", "--listen=127.0.0.1:0", "--data-dir"]).arg(first.data_dir());
    assert_says(&refusal(embedded.args(BARE)), &["give --etcd-endpoints"]);
    assert_eq!(contents(), before);
}

#[test]
fn failing_compaction_is_reported_with_its_remedy_until_that_is_applied() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let mut cluster =
        server(&etcd.endpoints(), &[BARE, &["--etcd-compaction-interval=1s"]].concat());
    cluster.up();
    let admin = cluster.admin();
    wait_for_compaction(&admin, false);

    let (action, alarm) = (AlarmAction::Activate.into(), AlarmType::NoSpace.into());
    let connection = store::etcd::Connection { endpoints: etcd.endpoints(), ..Default::default() };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = store::etcd::Client::new(&connection).unwrap();
        client.call(AlarmRequest { action, member_id: 1, alarm }).await.unwrap();
    });
    assert_says(&wait_for_compaction(&admin, true), &["etcdctl alarm disarm"]);
    cluster.process().wait_for_line("compaction is failing");
    let refused = admin.post(SECRETS, &json!({"metadata": {"name": "a"}}));
    assert_says(&refused.text(), &["database space exceeded"]);

    etcd.etcdctl_ok(&["alarm", "disarm"]);
    wait_for_compaction(&admin, false);
    create_secret(&admin, "a", "b");
}
