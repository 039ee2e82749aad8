//! Makes the archive of this release, by using it. `README.md` says what goes in.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use authority::{Authority, Subject};
use objects::meta::Meta;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Map, Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::gate::Gate;
use testkit::kms::Kms;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use super::{
    GATE_FLAGS, GUARD_LISTEN, HERE, LISTEN, SHOP, STILL, archive_of_this_release, copy, guard,
    survey_gate, up,
};
use crate::fixtures::{client_command, succeed};
use crate::gate::Shell;
use crate::joining::{invite, join, machine};
use crate::{BULKHEAD, credentials};

#[test]
#[ignore = "it adds a file to the repository, once for each minor release"]
fn record_this_release() {
    let archive = archive_of_this_release();
    assert!(!archive.exists(), "{archive:?} is what users have, and must stay");
    need!(isolation::enter());
    for identity in ["/etc/machine-id", "/sys/class/dmi/id/product_uuid"] {
        _ = rustix::mount::mount_bind("/dev/null", identity);
    }
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    cluster.listen_on(LISTEN);
    let authority = lasting_authority(&cluster.data_dir().join("keys"));
    up(&mut cluster, &["--no-node"]);

    need!(populate(&cluster));
    lose_a_node(&cluster);
    invite(&cluster, &["invited"]);
    record_users(&cluster, &authority, out);
    record_node(&cluster, out);
    record_guard(&cluster, out);
    record_server(&mut cluster, out);
    need!(record_gate(out));

    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--numeric-owner", "--exclude=edge/node/runtime", "-czf"]);
    let names = fs::read_dir(out).unwrap().map(|entry| entry.unwrap().file_name());
    succeed(tar.arg(archive).arg("-C").arg(out).args(names));
}

/// A server does not start once its root certificate has expired.
fn lasting_authority(keys: &Path) -> Authority {
    Authority::create(keys).unwrap();
    let key = KeyPair::from_pem(&fs::read_to_string(keys.join("ca.key")).unwrap()).unwrap();
    let mut root = CertificateParams::default();
    root.distinguished_name.push(rcgen::DnType::CommonName, "bulkhead-ca-for-tests-only");
    root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    root.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    root.not_after = rcgen::date_time_ymd(9000, 1, 1);
    fs::write(keys.join("ca.crt"), root.self_signed(&key).unwrap().pem()).unwrap();
    Authority::open(keys).unwrap()
}

fn run(cluster: &Cluster, arguments: &[&str]) {
    succeed(&mut client_command(cluster, arguments));
}

fn write_json(path: &Path, document: &Value) {
    fs::write(path, document.to_string()).unwrap();
}

fn populate(cluster: &Cluster) -> Option<()> {
    let (kubectl, admin) = (cluster.kubectl()?, cluster.admin());
    // Pods wait for their account, and the Widget for its definition.
    let apply = ["apply", "-f", &format!("{HERE}/cluster.yaml")];
    wait::until("the manifests to be taken", || kubectl.run(&apply).code == Some(0));
    for (secret, key) in [("generated", "/data/value"), ("token", "/data/token")] {
        admin.wait_for(&format!("{SHOP}/secrets/{secret}"), "filled", |it| it.has(key));
    }
    let pods = format!("{SHOP}/pods?labelSelector=app%3Dweb");
    admin.wait_for(&pods, "made", |list| list.has("/items/0"));
    Some(())
}

fn lose_a_node(cluster: &Cluster) {
    invite(cluster, &["lost"]);
    let lost = credentials::holder(cluster, &credentials::of_node(&cluster.admin(), "lost"));
    lost.get(&format!("{SHOP}/secrets/database")).ok();
    run(cluster, &["revoke", "lost"]);
}

fn record_users(cluster: &Cluster, authority: &Authority, out: &Path) {
    let [welcome, revoked] = ["welcome", "revoked"].map(|name| {
        let subject = Subject { name: name.into(), groups: vec!["viewers".into()] };
        authority.issue_client(&subject, Duration::MAX).unwrap()
    });
    run(cluster, &["revoke", "--serial", &credentials::serial(&revoked)]);
    let [welcome, revoked] = [&welcome, &revoked].map(credentials::user);
    write_json(&out.join("users.json"), &json!({"welcome": welcome, "revoked": revoked}));
}

fn record_node(cluster: &Cluster, out: &Path) {
    let (edge, token) = (machine(), invite(cluster, &["edge", "--label=site=oslo"]));
    let server = format!("https://{LISTEN}");
    let mut agent = Process::spawn(&mut join(&edge, &["--server", &server, "--token", &token]));
    let claim = format!("{SHOP}/persistentvolumeclaims/data");
    let claim = cluster.admin().wait_for(&claim, "bound", |it| it.has("/spec/volumeName"));
    let volume = edge.data_dir().join("node/volumes").join(claim.text("/spec/volumeName"));
    wait::until("the claim's folder", || fs::write(volume.join("data/kept"), "precious").is_ok());
    cluster.wait_for_pod("shop", "keeper");
    agent.signal(Signal::INT);
    assert_eq!(agent.finish().code, Some(0));
    copy(&edge.data_dir(), &out.join("edge"));
}

/// The guard needs only a server with NodeScopes and pods to write its roster.
fn record_guard(cluster: &Cluster, out: &Path) {
    succeed(&mut guard(cluster, &["init", "--listen", GUARD_LISTEN, "--mode=enforce"]));
    let mut running = guard(cluster, &["run"]);
    Process::spawn(running.env("KUBECONFIG", cluster.kubeconfig())).wait_for_line("Guarding in");
    copy(&cluster.scratch().join("guard"), &out.join("guard"));
}

fn record_server(cluster: &mut Cluster, out: &Path) {
    let backup = |cluster: &Cluster, name| {
        succeed(client_command(cluster, &["backup"]).arg(out.join(name)));
    };
    run(cluster, &["backup", "earlier"]);
    cluster.stop(Signal::TERM);
    run(cluster, &["restore", "earlier", "--data-dir=data"]);
    up(cluster, STILL);
    let (admin, maps) = (cluster.admin(), format!("{SHOP}/configmaps"));
    admin.post(&maps, &json!({"metadata": {"name": "deleted"}})).ok();
    admin.delete(&format!("{maps}/deleted")).ok();
    write_json(&out.join("objects.json"), &survey(&admin));
    backup(cluster, "file.backup");
    cluster.stop(Signal::TERM);
    fs::create_dir(out.join("data")).unwrap();
    for part in ["keys", "store", "admin.kubeconfig"] {
        copy(&cluster.data_dir().join(part), &out.join("data"));
    }

    let (kms, file) = (Kms::start(cluster.scratch()), cluster.data_dir().join("keys/sealing.keys"));
    let keys = ["--sealing-key", &kms.endpoint(), "--sealing-key", file.to_str().unwrap()];
    up(cluster, &[STILL, &keys].concat());
    run(cluster, &["keys", "rotate"]);
    backup(cluster, "kms.backup");
    write_json(&out.join("kms.json"), &json!(kms.vault().held));
}

/// Every object of every resource that can be listed, by its path.
fn survey(admin: &Client) -> Value {
    // These show what another group stores, or nothing that is stored.
    const VIEWS: [&str; 2] = ["events.k8s.io", "metrics.k8s.io"];
    let groups = admin.get("/apis").ok();
    let groups = groups.items("/groups").iter().filter(|it| !VIEWS.contains(&it.text("/name")));
    let roots = groups.map(|it| format!("/apis/{}", it.text("/preferredVersion/groupVersion")));
    let mut objects = Map::new();
    for root in roots.chain(["/api/v1".to_owned()]) {
        let resources = admin.get(&root).ok();
        let can_list = |it: &&Value| it.texts("/verbs").any(|verb| verb == "list");
        for resource in resources.items("/resources").iter().filter(can_list) {
            let plural = resource.text("/name");
            for object in admin.get(&format!("{root}/{plural}")).ok().items("/items") {
                let path = match object.namespace() {
                    "" => format!("{root}/{plural}/{}", object.name()),
                    namespace => {
                        format!("{root}/namespaces/{namespace}/{plural}/{}", object.name())
                    }
                };
                objects.insert(path, object.clone());
            }
        }
    }
    objects.into()
}

fn record_gate(out: &Path) -> Option<()> {
    let mut gate = Gate::start(BULKHEAD, GATE_FLAGS);
    let shell = Shell::at(&gate)?;
    for user in ["root", "kubernetes"] {
        shell.add_user(user);
    }
    let lease = shell.run("etcdctl lease grant 1000000");
    for line in [
        "store grant kubernetes --preset kube-apiserver",
        "etcdctl user add certified --no-password",
        "etcdctl put /registry/changed old",
        "etcdctl put /registry/changed new",
        "etcdctl put /registry/deleted gone",
        "etcdctl del /registry/deleted",
        &format!("etcdctl put /other/leased value --lease={}", lease.split(' ').nth(1).unwrap()),
        "store auth enable",
    ] {
        shell.run(line);
    }
    write_json(&out.join("gate.json"), &survey_gate(&gate)?);
    // This store is left as by a crash, with its writes in the write-ahead log.
    gate.restart(|store| copy(store, &out.join("gate")));
    Some(())
}
