//! `bulkhead keys`, and the places where the sealing key can be.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::thread;

use objects::meta::Meta;
use policy::operations::KEYS;
use serde_json::{Value, json};
use store::{Embedded, Range, Store};
use testkit::cluster::Cluster;
use testkit::etcd::{Etcd, Options};
use testkit::kms::Kms;
use testkit::process::Signal;
use testkit::stock::Stock;
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::fixtures::{
    SECRETS, assert_says, client_command, create_secret, files_on_disk, refusal, succeed,
};

/// How many data keys the Secrets of a stopped cluster are sealed with.
fn keys_in_use(cluster: &Cluster) -> usize {
    let store = Embedded::open(cluster.data_dir().join("store"), Default::default()).unwrap();
    let thread = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let page = thread.block_on(store.range(Range::prefix("/registry/core/secrets/"))).unwrap();
    BTreeMap::from_iter(page.entries.iter().map(|entry| (&entry.value[4..12], ()))).len()
}

#[test]
fn kill_halfway_through_a_rotation_under_writes_loses_no_secret() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let acknowledged = Mutex::new(BTreeMap::new());
    let mut round = 0;
    wait::until("a kill to leave Secrets under both keys", || {
        round += 1;
        let admin = cluster.admin();
        let write_until_killed = |writer: usize| {
            for count in 0.. {
                let name = format!("r{round}-w{writer}-{count}");
                let secret = json!({"metadata": {"name": name}, "stringData": {"of": name}});
                match admin.request("POST", SECRETS).json(&secret).try_send() {
                    Ok(reply) => {
                        acknowledged.lock().unwrap().insert(name, reply.ok()["data"].take())
                    }
                    Err(_) => return,
                };
            }
        };
        thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || write_until_killed(writer));
            }
            wait::at_most(wait::PATIENCE, || {
                (acknowledged.lock().unwrap().len() > 250).then_some(())
            });
            let first = "fieldSelector=metadata.name=r1-w0-0";
            let mut watch = admin.watch(&format!("{SECRETS}?watch=true&{first}"));
            admin.post(KEYS, &json!({}));
            let resealed = watch.find(|event| event["type"] == "MODIFIED");
            assert_eq!((cluster.stop(Signal::KILL).code, resealed.is_some()), (None, true));
        });
        let was_halfway = keys_in_use(&cluster) == 2;

        cluster.up();
        let admin = cluster.admin();
        admin.wait_for(KEYS, "settled", |state| !state.flag("/rotating"));
        let listed = admin.get(SECRETS).ok();
        let stored = BTreeMap::from_iter(listed.items("/items").iter().map(|it| (it.name(), it)));
        for (name, data) in acknowledged.lock().unwrap().iter() {
            assert_eq!(stored.get(&**name).map(|it| &it["data"]), Some(data));
        }
        was_halfway
    });
    cluster.stop(Signal::TERM);
    assert_eq!(keys_in_use(&cluster), 1);
}

#[test]
fn a_rotation_through_one_server_holds_on_another_that_goes_on_writing() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let [first, mut second] =
        crate::high_availability::pair(&etcd.endpoints(), &["--no-node", "--no-controllers"]);
    let (writer, mut written) = (second.admin(), 0);
    thread::scope(|scope| {
        let rotations = scope
            .spawn(|| [(); 3].map(|()| succeed(&mut client_command(&first, &["keys", "rotate"]))));
        while !rotations.is_finished() || written == 0 {
            create_secret(&writer, &format!("s{written}"), "value");
            written += 1;
        }
    });
    // A server starts only if its one key opens every Secret.
    second.stop(Signal::KILL);
    second.up();
    let keys = second.admin().get(KEYS).ok();
    assert_eq!((keys.items("/keys").len(), &keys), (1, &first.admin().get(KEYS).ok()));
    assert_eq!(second.admin().get(SECRETS).ok().items("/items").len(), written);
}

#[test]
fn sealing_key_moves_between_files_and_a_plugin_and_no_other_key_starts_the_server() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--no-node", "--no-controllers"]);
    let kms = Kms::start(cluster.scratch());
    let path = |name: &str| cluster.scratch().join(name).display().to_string();
    let (outside, own, plugin) =
        (path("outside.keys"), path("data/keys/sealing.keys"), kms.endpoint());
    let with = |cluster: &Cluster, keys: &[&String]| {
        let mut command = cluster.command();
        command.args(keys.iter().flat_map(|key| ["--sealing-key", key]));
        command
    };
    assert_says(&refusal(&mut with(&cluster, &[&outside])), &[&outside, "is missing"]);
    assert!(!cluster.data_dir().exists());
    succeed(&mut client_command(&cluster, &["keys", "add", &outside]));
    cluster.up_with(&mut with(&cluster, &[&outside]));
    create_secret(&cluster.admin(), "kept", "value");
    cluster.stop(Signal::TERM);
    assert_says(&refusal(&mut cluster.command()), &[&own, "is missing", "--sealing-key"]);
    succeed(&mut client_command(&cluster, &["keys", "add", &own]));

    for (from, to, named) in [(&outside, &plugin, "KMS key key-1"), (&plugin, &own, "file key")] {
        let before = files_on_disk(&cluster.data_dir());
        assert_says(&refusal(&mut with(&cluster, &[to])), &["sealed under", "is not in", to]);
        assert!(files_on_disk(&cluster.data_dir()) == before, "the folder was changed");

        cluster.up_with(&mut with(&cluster, &[to, from]));
        assert_says(
            &succeed(&mut client_command(&cluster, &["keys", "rotate"])),
            &["Every Secret", named],
        );
        assert_says(
            &succeed(&mut client_command(&cluster, &["keys", "status"])),
            &["current", named],
        );
        cluster.stop(Signal::TERM);
        assert_says(&refusal(&mut with(&cluster, &[from])), &[named, "is not in", from]);
    }

    cluster.up_with(&mut with(&cluster, &[&plugin, &own]));
    let status = || succeed(&mut client_command(&cluster, &["keys", "status", "-o", "json"]));
    let before: Value = serde_json::from_str(&status()).unwrap();
    kms.vault().fault = Some("the vault is locked".into());
    assert_says(
        &refusal(&mut client_command(&cluster, &["keys", "rotate"])),
        &["the vault is locked"],
    );
    assert_eq!(serde_json::from_str::<Value>(&status()).unwrap(), before);
    create_secret(&cluster.admin(), "meanwhile", "value");
    cluster.stop(Signal::TERM);
    cluster.up();
    assert_eq!(cluster.admin().get(&format!("{SECRETS}/kept")).ok()["data"]["key"], "dmFsdWU=");
}

#[test]
fn stock_kube_apiserver_accepts_the_plugin_that_the_other_tests_use() {
    need!(isolation::enter());
    let scratch = tempfile::tempdir().unwrap();
    let kms = Kms::start(scratch.path());
    let provider = json!({"kms": {"apiVersion": "v2", "name": "test", "endpoint": kms.endpoint(), "timeout": "60s"}});
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [provider]}],
    });
    let file = scratch.path().join("encryption.json");
    fs::write(&file, config.to_string()).unwrap();
    let flag = format!("--encryption-provider-config={}", file.display());
    let mut stock = need!(Stock::start(&[&flag]));
    stock.admin().wait_for("/api/v1/namespaces/default", "there", |_| true);
    create_secret(&stock.admin(), "kept", "value");
    // It decrypts only a key that it has not just made.
    stock.restart_apiserver();
    assert_eq!(stock.admin().get(&format!("{SECRETS}/kept")).ok()["data"]["key"], "dmFsdWU=");
    assert_ne!(kms.vault().decrypted, 0);
}
