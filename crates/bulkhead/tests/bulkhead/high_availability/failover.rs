//! A node and the controllers, when the server that they use is killed.

use objects::meta::Meta;
use serde_json::json;
use testkit::etcd::{Etcd, Options};
use testkit::need;
use testkit::process::{Process, Signal};

use super::pair;
use crate::fixtures::{Busybox, PODS, create_secret, wait_for_log};
use crate::joining::{invite, join, machine};

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/bulkhead-controllers";

#[test]
fn logs_and_streams_come_through_any_server_and_the_agent_and_the_controllers_outlive_theirs() {
    let busybox = need!(Busybox::in_isolation());
    let etcd = need!(Etcd::start(Options::default()));
    let [mut first, second] = pair(&etcd.endpoints(), &["--no-node"]);
    let (a, b, edge) = (first.admin(), second.admin(), machine());
    let servers = [&a, &b].map(|client| format!("--server=https://{}", client.address()));
    let token = invite(&second, &["edge"]);
    let _agent = Process::spawn(&mut join(&edge, &[&servers[0], &servers[1], "--token", &token]));

    create_secret(&b, "word", "hello");
    b.wait_for("/api/v1/namespaces/default/serviceaccounts/default", "made", |it| it.is_object());
    b.post(PODS, &busybox.pod("before", "word", "cat /secret/key; echo")).ok();
    wait_for_log(&a, "before", "hello");
    assert_eq!(b.get(&format!("{PODS}/before/log")).text(), "hello\n");
    // The node's refusals come through too.
    assert_eq!(b.get(&format!("{PODS}/before/log?previous=true")).status, 400);

    b.post(PODS, &busybox.pod("idle", "word", "echo up; exec sleep 1000")).ok();
    wait_for_log(&b, "idle", "up");
    let exec = format!("{PODS}/idle/exec?command=wc&command=-c&stdin=1&stdout=1");
    let mut relayed = b.socket(&exec, "v5.channel.k8s.io").unwrap();
    assert!(relayed.send(0, vec![0; 2 << 20]) && relayed.send(255, [0]));
    assert_eq!(relayed.text(1), "2097152\n");
    assert!(relayed.text(3).contains("Success"));

    let leader = b.get(LEASE).ok().text("/spec/holderIdentity").to_owned();
    let its_lease = LEASE.replace("controllers", &format!("server-{leader}"));
    let address = &b.get(&its_lease).ok()["metadata"]["annotations"]["bulkhead.dev/address"];
    assert_eq!(*address, json!(a.address()));
    let renewed = b.get(&its_lease).ok()["spec"]["renewTime"].take();
    b.wait_for(&its_lease, "renewed", |lease| lease["spec"]["renewTime"] != renewed);
    first.stop(Signal::KILL);

    // This takes the scheduler, the agent's watch and its tunnel.
    b.post(PODS, &busybox.pod("after", "word", "cat /secret/key; echo")).ok();
    wait_for_log(&b, "after", "hello");
    assert_ne!(b.get(LEASE).ok().text("/spec/holderIdentity"), leader);
    let before = b.get(&format!("{PODS}/before")).ok();
    assert_eq!(before.integer("/status/containerStatuses/0/restartCount"), Some(0));
}
