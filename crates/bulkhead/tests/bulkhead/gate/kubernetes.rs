//! Stock kube-apiserver as a tenant of the gate.

use serde_json::json;
use testkit::etcd::{Etcd, Options};
use testkit::stock::Stock;
use testkit::{isolation, need, wait};

use super::{ANY_TLS_PORT, Shell, files, serving_like, start};
use crate::fixtures::{SECRETS, assert_says};

#[test]
fn kube_apiserver_compacts_with_the_preset_on_the_embedded_store() {
    two_tenants(|_| vec!["--data-dir=.".into()]);
}

#[test]
fn kube_apiserver_compacts_with_the_preset_in_front_of_etcd() {
    two_tenants(|etcd| {
        etcd.enable_authentication();
        let mut flags = files(["etcd-cafile", "etcd-certfile", "etcd-keyfile"], etcd, "root");
        flags.push(format!("--etcd-endpoints={}", etcd.endpoints().join(",")));
        flags
    });
}

fn two_tenants(storage: impl FnOnce(&mut Etcd) -> Vec<String>) {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options { tls: true, ..Options::default() }));
    let authority = format!("--trusted-ca-file={}", etcd.ca_file().display());
    let flags = [ANY_TLS_PORT, &authority, "--client-cert-auth", "--auto-compaction-retention=0"];
    let gate = start(&flags, &[storage(&mut etcd), serving_like(&etcd)].concat());
    let shell = need!(Shell::at(&gate));
    let [root, other] = ["root", "other"].map(|user| shell.certified(&etcd, user));
    root.run("etcdctl user add root --no-password");
    root.run("store auth enable");
    root.add_user("kubernetes");
    root.run("store grant kubernetes --preset kube-apiserver");
    root.add_user("other");
    root.run("etcdctl role grant-permission other --prefix readwrite /registry2/");

    let mut flags = files(["etcd-cafile", "etcd-certfile", "etcd-keyfile"], &etcd, "kubernetes");
    flags.push("--etcd-compaction-interval=1s".into());
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let stock = need!(Stock::behind(etcd, &gate.url, &flags));
    let admin = stock.admin();
    let mut watch = admin.watch(&format!("{SECRETS}?watch=true"));
    let secret = admin.post(SECRETS, &json!({"metadata": {"name": "kept"}})).ok();
    assert_eq!(watch.next().unwrap()["object"]["metadata"]["name"], "kept");
    // Events have leases.
    let about = json!({"kind": "Secret", "namespace": "default", "name": "kept"});
    let event = json!({"metadata": {"name": "made"}, "involvedObject": about});
    admin.post("/api/v1/namespaces/default/events", &event).ok();
    assert_eq!(admin.get(SECRETS).ok()["items"][0]["metadata"]["name"], "kept");

    let written = secret["metadata"]["resourceVersion"].as_str().unwrap();
    wait::until("kube-apiserver to compact", || {
        let past = root.spawn(&format!("etcdctl get any --rev={written}")).finish();
        past.stderr.contains("has been compacted")
    });
    assert_eq!(gate.process.stderr().lines().find(|line| line.contains("denied")), None);

    other.run("etcdctl put /registry2/own 1");
    let key = "/registry/secrets/default/kept";
    assert_says(&root.run(&format!("etcdctl get --keys-only {key}")), &[key]);
    for line in
        [&format!("get {key}"), "get --prefix /registry", "get compact_rev_key", "compact 9"]
    {
        assert_says(&other.expect(&format!("etcdctl {line}"), 1), &["permission denied"]);
    }
}
