//! This build opens, whole, what every release has written.

use std::collections::BTreeMap;
use std::fs;

use apiserver::backup::Snapshot;
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use serde_json::{Value, json};
use store::Embedded;
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::gate::Gate;
use testkit::kms::Kms;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use super::{
    GATE_FLAGS, GUARD_LISTEN, SHOP, STILL, archives, block_on, copy, guard, read_json, survey_gate,
    unpack, up,
};
use crate::fixtures::{assert_says, client_command, files_on_disk, succeed};
use crate::gate::Shell;
use crate::joining::{join, machine};
use crate::{BULKHEAD, credentials};

/// Whether a start may rightly change or delete it: an old Event, or one of the server's defaults.
fn is_the_servers(object: &Value) -> bool {
    object["kind"] == "Event"
        || object.label("kubernetes.io/bootstrapping").is_some()
        || object.annotation("bulkhead.dev/controllers").is_some()
        || (object.namespace(), object.name()) == ("default", "kubernetes")
}

fn without_revision(mut object: Value) -> Value {
    object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    object
}

/// Compares the objects that are the server's, while it has not started.
fn assert_stored(cluster: &Cluster, recorded: &Value) {
    let copied = cluster.scratch().join("copied");
    _ = fs::remove_dir_all(&copied);
    // Opening may migrate, which is left for the server to do.
    copy(&cluster.data_dir().join("store"), &copied);
    let store = Embedded::open(copied, store::Options::default()).unwrap();
    let snapshot = block_on(Snapshot::of(&store)).unwrap();
    let mut shelves = BTreeMap::new();
    for (path, object) in recorded.entries("").filter(|(_, it)| is_the_servers(it)) {
        let group = object.text("/apiVersion").rsplit_once('/').unwrap_or_default().0;
        let resource = path.rsplit('/').nth(1).unwrap();
        let shelf = shelves.entry((group, resource));
        let shelf = shelf.or_insert_with(|| snapshot.objects(group, resource));
        let stored = shelf.iter().find(|it| it.uid() == object.uid());
        assert_eq!(stored, Some(&without_revision(object.clone())), "{path}");
    }
}

/// Starts the cluster, and compares all of it. A restore gives each object a new revision.
fn assert_whole(cluster: &mut Cluster, flags: &[&str], was_restored: bool) {
    let recorded = read_json(cluster, "objects.json");
    assert_stored(cluster, &recorded);
    up(cluster, &[STILL, flags].concat());
    let admin = cluster.admin();
    let comparable = |it: Value| if was_restored { without_revision(it) } else { it };
    for (path, object) in recorded.entries("").filter(|(_, it)| !is_the_servers(it)) {
        assert_eq!(comparable(admin.get(path).ok()), comparable(object.clone()), "{path}");
    }
    let password = admin.get(&format!("{SHOP}/secrets/database")).ok()["data"]["password"].take();
    assert_eq!(password, BASE64_STANDARD.encode("for-tests-only"));
    assert_eq!(admin.get(&format!("{SHOP}/configmaps/deleted")).status, 404);
    assert_credentials_count_as_before(cluster, &admin);
    assert_unlisted_entries_count(cluster, &admin);
}

fn assert_credentials_count_as_before(cluster: &Cluster, admin: &Client) {
    let (users, settings) =
        (read_json(cluster, "users.json"), format!("{SHOP}/configmaps/settings"));
    for (user, status) in [("welcome", 200), ("revoked", 401)] {
        let kubeconfig = credentials::kubeconfig(cluster, user, users[user].clone());
        assert_eq!(Client::from_kubeconfig(&kubeconfig).get(&settings).status, status, "{user}");
    }
    let token = admin.get(&format!("{SHOP}/secrets/token")).ok();
    let token = String::from_utf8(BASE64_STANDARD.decode(token.text("/data/token")).unwrap());
    assert_eq!(admin.with_token(&token.unwrap()).get(&settings).status, 200);
}

/// The store also holds what no list shows: receipts, and who has an address, a port or an account.
fn assert_unlisted_entries_count(cluster: &Cluster, admin: &Client) {
    let left = Process::spawn(&mut client_command(cluster, &["revoke", "lost", "--list"])).finish();
    assert_says(&left.stdout, &["  shop/database\n"]);

    let services = format!("{SHOP}/services");
    let service = |ip: &str, port: u16| json!({"type": "NodePort", "clusterIP": ip, "ports": [{"port": 80, "nodePort": port}]});
    let scopes = "/apis/bulkhead.dev/v1/nodescopes";
    let scope = |name: &str| json!({"serviceAccounts": [{"namespace": "shop", "name": name}]});
    for (path, spec, is_free) in [
        (&*services, service("10.96.0.80", 30081), false),
        (&services, service("10.96.0.81", 30080), false),
        (&services, service("10.96.0.81", 30081), true),
        (scopes, scope("agent"), false),
        (scopes, scope("other"), true),
    ] {
        let reply = admin.post(path, &json!({"metadata": {"name": "rival"}, "spec": spec}));
        assert_eq!(reply.status == 201, is_free, "{spec}: {}", reply.text());
    }
}

#[test]
fn a_data_folder_opens_whole() {
    need!(isolation::enter());
    for archive in archives() {
        assert_whole(&mut unpack(&archive), &[], false);
    }
}

#[test]
fn a_backup_restores_whole_under_a_key_file_and_under_a_plugin() {
    need!(isolation::enter());
    for archive in archives() {
        for backup in ["file.backup", "kms.backup"] {
            let mut cluster = unpack(&archive);
            let (file, kms) = (cluster.scratch().join("kept.keys"), Kms::start(cluster.scratch()));
            fs::rename(cluster.data_dir().join("keys/sealing.keys"), &file).unwrap();
            fs::remove_dir_all(cluster.data_dir()).unwrap();
            kms.vault().held = serde_json::from_value(read_json(&cluster, "kms.json")).unwrap();
            let key = match backup {
                "kms.backup" => kms.endpoint(),
                _ => file.display().to_string(),
            };
            let key = ["--sealing-key", &key];
            succeed(client_command(&cluster, &["restore", backup, "--data-dir=data"]).args(key));
            assert_whole(&mut cluster, &key, true);
        }
    }
}

#[test]
fn a_node_runs_its_pod_on_its_data_and_the_controllers_replace_nothing() {
    need!(isolation::enter());
    for archive in archives() {
        let (mut cluster, edge) = (unpack(&archive), machine());
        let recorded = read_json(&cluster, "objects.json");
        fs::rename(cluster.scratch().join("edge"), edge.data_dir()).unwrap();
        // The recorded certificate lasts a year, so it is renewed as its node would have done.
        let enrolment = &recorded[format!("{}/edge", credentials::ENROLMENTS)];
        assert_eq!(credentials::certificate_in(&edge.node_kubeconfig()).uid, enrolment.uid());
        up(&mut cluster, STILL);
        let admin = cluster.admin();
        credentials::put_into(&edge.node_kubeconfig(), &credentials::of_node(&admin, "edge"));
        cluster.stop(Signal::TERM);

        // With no server, the folder is all that the agent has to go by.
        let mut agent = Process::spawn(&mut join(&edge, &[]));
        let keeper = format!("{SHOP}/pods/keeper");
        let logs = edge.scratch().join(format!("log/pods/shop_keeper_{}", recorded[&keeper].uid()));
        let mut runs = BTreeMap::new();
        for status in recorded[&keeper].items("/status/containerStatuses") {
            runs.insert(status.text("/name"), status.integer("/restartCount").unwrap() + 1);
        }
        for (container, found) in [("settings", "5 bytes"), ("data", "8 bytes")] {
            let log = logs.join(format!("{container}/{}.log", runs[container]));
            agent.wait_until(&format!("{log:?}"), |_| {
                fs::read_to_string(&log).ok().filter(|log| log.contains(found))
            });
        }

        up(&mut cluster, &["--no-node"]);
        let admin = cluster.admin();
        wait::until("the tunnel", || admin.answers(&format!("{keeper}/log?container=data")));
        assert_eq!(cluster.wait_for_pod("shop", "keeper").uid(), recorded[&keeper].uid());
        let apps = "/apis/apps/v1/namespaces/shop";
        admin.merge(&format!("{apps}/deployments/web"), &json!({"spec": {"replicas": 2}})).ok();
        admin.wait_for(&format!("{apps}/deployments/web"), "scaled", |it| {
            it.integer("/status/updatedReplicas") == Some(2)
        });
        for set in admin.get(&format!("{apps}/replicasets")).ok().items("/items") {
            assert_eq!(set.uid(), recorded[format!("{apps}/replicasets/{}", set.name())].uid());
        }
        agent.signal(Signal::INT);
        assert_eq!(agent.finish().code, Some(0));
    }
}

#[test]
fn a_gate_has_its_keys_leases_users_and_roles() {
    need!(isolation::enter());
    for archive in archives() {
        let (cluster, mut gate) = (unpack(&archive), Gate::start(BULKHEAD, GATE_FLAGS));
        gate.restart(|store| {
            fs::remove_dir_all(store).unwrap();
            copy(&cluster.scratch().join("gate"), store);
        });
        assert_eq!(need!(survey_gate(&gate)), read_json(&cluster, "gate.json"));
        let user = need!(Shell::at(&gate)).as_user("kubernetes:kubernetes-password");
        assert_eq!(user.run("etcdctl get /registry/changed --print-value-only"), "new\n");
        assert_says(&user.expect("etcdctl get /other/leased", 1), &["permission denied"]);
    }
}

#[test]
fn a_guard_keeps_its_mode_its_keys_and_its_roster() {
    for archive in archives() {
        let cluster = unpack(&archive);
        let folder = cluster.scratch().join("guard");
        let before = files_on_disk(&folder);
        // Written afresh, it can name the scoped account only by the roster.
        fs::remove_file(folder.join("authorization.yaml")).unwrap();
        let said = succeed(&mut guard(&cluster, &["init", "--listen", GUARD_LISTEN]));
        assert_says(&said, &["enforce mode"]);
        let written = fs::read_to_string(folder.join("authorization.yaml")).unwrap();
        assert_says(&written, &["system:serviceaccount:shop:agent"]);
        let after = files_on_disk(&folder);
        for kept in ["keys/ca.crt", "keys/ca.key", "authorization.kubeconfig"] {
            assert!(after[&folder.join(kept)] == before[&folder.join(kept)], "{kept}");
        }
    }
}
