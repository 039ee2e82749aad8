//! `bulkhead backup` and `bulkhead restore`.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use authority::certificate::OwnKey;
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use rustix::mount::{MountFlags, mount, mount_remount};
use serde_json::{Value, json};
use testkit::client::{Client, Protocol};
use testkit::cluster::Cluster;
use testkit::etcd::{Etcd, Options};
use testkit::process::{Process, Signal};
use testkit::{isolation, need};

use crate::BULKHEAD;
use crate::fixtures::{
    SECRETS, assert_says, client_command, create_secret, files_on_disk, refusal, succeed,
};

const FLAGS: &[&str] = &["--no-node", "--no-controllers"];
const ENROLMENTS: &str = "/apis/bulkhead.dev/v1/enrolments";

fn restore(cluster: &Cluster, file: &str) -> Command {
    let mut command = client_command(cluster, &["restore", file, "--data-dir"]);
    command.arg(cluster.data_dir());
    command
}

fn secret_names(admin: &Client) -> Vec<String> {
    admin.get(SECRETS).ok().items("/items").iter().map(|it| it.name().to_owned()).collect()
}

/// Has a new key spend the invitation of `node`. Returns that key's client, unless it is refused.
fn join(cluster: &Cluster, node: &str) -> Option<Client> {
    let key = OwnKey::generate().unwrap();
    let request = json!({"spec": {"request": key.request().unwrap()}});
    let reply = cluster.admin().post(&format!("{ENROLMENTS}/{node}/certificate"), &request);
    let credential = key.certified_by(reply.json()["status"]["certificate"].as_str()?.to_owned());
    let mut kubeconfig = json!(kube::config::Kubeconfig::read_from(cluster.kubeconfig()).unwrap());
    kubeconfig["users"][0]["user"] = json!({
        "client-certificate-data": BASE64_STANDARD.encode(&credential.certificate_pem),
        "client-key-data": BASE64_STANDARD.encode(credential.key_pem.expose()),
    });
    let file = cluster.scratch().join(node);
    fs::write(&file, kubeconfig.to_string()).unwrap();
    Some(Client::from_kubeconfig(&file))
}

/// A cluster whose backup `old` has the Secret `kept`, the node `stolen` and the invitation
/// `invited`. Since then the node has been revoked, the invitation spent, and `lost` created.
fn cluster_with_a_past() -> (Cluster, Client) {
    let cluster = Cluster::start(BULKHEAD, FLAGS);
    create_secret(&cluster.admin(), "kept", "value");
    for node in ["stolen", "invited"] {
        succeed(&mut client_command(&cluster, &["invite", node]));
    }
    let stolen = join(&cluster, "stolen").unwrap();
    assert!(stolen.answers("/api"));
    assert_says(
        &succeed(&mut client_command(&cluster, &["backup", "old"])),
        &["sealing key, file key"],
    );
    succeed(&mut client_command(&cluster, &["revoke", "stolen"]));
    join(&cluster, "invited").unwrap();
    create_secret(&cluster.admin(), "lost", "value");
    (cluster, stolen)
}

/// Checks that the cluster is as in `old`, but for the revocations, and expires `earlier` watches.
#[track_caller]
fn assert_restored(cluster: &Cluster, stolen: &Client, earlier: &Value) {
    let admin = cluster.admin();
    assert_eq!(secret_names(&admin), ["kept"]);
    assert_eq!(admin.get(&format!("{SECRETS}/kept")).ok()["data"]["key"], "dmFsdWU=");
    assert_eq!(stolen.with_protocol(Protocol::Http1).get("/api").status, 401);
    let revocations = admin.get("/apis/bulkhead.dev/v1/revocations").ok();
    let is_spent = |it: &Value| it["spec"]["node"] == "invited" && it.has("/spec/spentBy");
    assert!(revocations.items("/items").iter().any(is_spent));
    let since = format!("{SECRETS}?watch=true&resourceVersion={}", earlier.resource_version());
    assert_eq!(admin.watch(&since).next().unwrap()["object"]["code"], 410);
}

fn replaced(cluster: &Cluster) -> Vec<PathBuf> {
    let entries = fs::read_dir(cluster.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.to_str().unwrap().contains("replaced-")).collect()
}

#[test]
fn restore_goes_back_but_for_revocations_and_refuses_a_bad_file_without_a_change() {
    need!(isolation::enter());
    let (mut cluster, stolen) = cluster_with_a_past();
    let file = cluster.scratch().join("old");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for other in ["data/keys/sealing.keys", "data"] {
        assert_says(
            &refusal(&mut client_command(&cluster, &["backup", other])),
            &["is not a backup"],
        );
    }
    assert_says(&refusal(&mut restore(&cluster, "old")), &["is using"]);
    let earlier = cluster.admin().get(SECRETS).ok();
    cluster.stop(Signal::TERM);
    let (sound, before) = (fs::read(&file).unwrap(), files_on_disk(&cluster.data_dir()));
    assert_says(&refusal(&mut client_command(&cluster, &["backup", "old"])), &["cannot reach"]);
    assert_eq!(fs::read(&file).unwrap(), sound);

    for (bytes, why) in [
        (b"apiVersion: v1".to_vec(), "is not a Bulkhead backup"),
        (sound[..sound.len() / 2].to_vec(), "cut short"),
        ([&sound[..999], b"x", &sound[999..]].concat(), "damaged"),
        ([&sound[..19], &[9], &sound[20..]].concat(), "format version 9"),
    ] {
        fs::write(cluster.scratch().join("bad"), bytes).unwrap();
        assert_says(&refusal(&mut restore(&cluster, "bad")), &["bad", why, "nothing was changed"]);
    }
    succeed(&mut client_command(&cluster, &["keys", "add", "other"]));
    assert_says(
        &refusal(restore(&cluster, "old").args(["--sealing-key", "other"])),
        &["not in other"],
    );
    assert!(files_on_disk(&cluster.data_dir()) == before, "the folder was changed");

    let said = succeed(&mut restore(&cluster, "old"));
    assert!(said.contains("store: 2.") && !said.contains("bulkhead revoke"), "{said}");
    cluster.up();
    assert_restored(&cluster, &stolen, &earlier);
    cluster.stop(Signal::TERM);

    fs::remove_dir_all(cluster.data_dir().join("store")).unwrap();
    fs::rename(replaced(&cluster)[0].join("store"), cluster.data_dir().join("store")).unwrap();
    cluster.up();
    assert_eq!(secret_names(&cluster.admin()), ["kept", "lost"]);
}

#[test]
fn a_lost_machine_takes_a_backup_and_the_sealing_key_and_is_told_what_to_revoke() {
    need!(isolation::enter());
    let (mut cluster, stolen) = cluster_with_a_past();
    succeed(&mut client_command(&cluster, &["keys", "rotate"]));
    succeed(&mut client_command(&cluster, &["backup", "later"]));
    let (admin, earlier) = (cluster.admin(), cluster.admin().get(SECRETS).ok());
    cluster.stop(Signal::KILL);
    fs::copy(cluster.data_dir().join("keys/sealing.keys"), cluster.scratch().join("copy")).unwrap();
    fs::remove_dir_all(cluster.data_dir()).unwrap();

    assert_says(&refusal(&mut restore(&cluster, "old")), &["is missing", "--sealing-key"]);
    assert!(!cluster.data_dir().exists());
    let said = succeed(restore(&cluster, "old").args(["--sealing-key", "copy"]));
    assert_says(
        &said,
        &["bulkhead revoke", "revoked since: stolen", "spent since: invited", "up`."],
    );

    // Anyone can make a checksum hold, so it is no reason to believe a later backup.
    let mut forged = fs::read(cluster.scratch().join("later")).unwrap();
    forged.truncate(forged.len() - 32);
    let name = forged.windows(6).rposition(|it| it == b"stolen").unwrap();
    forged[name] = b'S';
    let checksum = authority::digest(&forged);
    forged.extend((0..32).map(|n| u8::from_str_radix(&checksum[2 * n..][..2], 16).unwrap()));
    fs::write(cluster.scratch().join("forged"), forged).unwrap();
    let said = refusal(restore(&cluster, "old").args(["--revocations-from", "forged"]));
    assert_says(&said, &["forged", "has been altered"]);

    // A store that is damaged tells of no revocation, and stops no restore.
    fs::write(cluster.data_dir().join("store/store.db"), "damaged").unwrap();
    let said =
        succeed(restore(&cluster, "old").args(["--revocations-from", "later", "-o", "json"]));
    let said: Value = serde_json::from_str(&said).unwrap();
    assert_eq!(said["mergedRevocations"], json!([{"from": "later", "count": 2}]));
    assert_eq!(said["revokeAgainIfRevoked"]["nodes"], json!(["invited"]));
    cluster.up();
    assert_eq!(secret_names(&admin), ["kept"], "a kubeconfig from the lost machine still works");
    assert_restored(&cluster, &stolen, &earlier);
}

#[test]
fn a_restore_that_fills_the_disk_is_not_served_and_a_second_keeps_the_revocations() {
    need!(isolation::enter());
    let (mut cluster, stolen) = cluster_with_a_past();
    let earlier = cluster.admin().get(SECRETS).ok();
    cluster.stop(Signal::TERM);
    // The disk has room for the old store, and not for the log of writing the new one.
    let store = cluster.data_dir().join("store");
    let files = files_on_disk(&store);
    let size =
        CString::new(format!("size={}", files.values().map(Vec::len).sum::<usize>() + 16_384));
    mount("tmpfs", &store, "tmpfs", MountFlags::empty(), size.unwrap().as_c_str()).unwrap();
    files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());

    let failed = Process::spawn(&mut restore(&cluster, "old")).finish();
    assert!(failed.code == Some(2) && failed.stderr.contains("unfinished"), "{}", failed.stderr);
    assert_says(&refusal(&mut cluster.command()), &["cut short", "bulkhead restore"]);
    mount_remount(&store, MountFlags::empty(), "size=64m").unwrap();
    succeed(&mut restore(&cluster, "old"));
    cluster.up();
    assert_restored(&cluster, &stolen, &earlier);
}

#[test]
fn a_cluster_moves_to_etcd_goes_back_in_time_there_and_moves_home_again() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options::default()));
    etcd.add_tenant("bulkhead", "/bulkhead/");
    etcd.enable_authentication();
    etcd.etcdctl_ok(&["put", "/bulkhead/theirs/registry/key", "theirs"]);
    let (mut cluster, stolen) = cluster_with_a_past();
    let password = cluster.scratch().join("password");
    fs::write(&password, Etcd::PASSWORD).unwrap();
    let on_etcd = |prefix: &str| {
        let (endpoint, password) = (&etcd.endpoints()[0], password.display());
        let flags = format!(
            "--etcd-endpoints={endpoint} --etcd-user=bulkhead --etcd-password-file={password} --etcd-prefix=/bulkhead/{prefix}"
        );
        Vec::from_iter(flags.split(' ').map(str::to_owned))
    };
    let mut earlier = cluster.admin().get(SECRETS).ok();
    cluster.stop(Signal::TERM);
    let mut other = Cluster::new(BULKHEAD, FLAGS);
    other.up_with(other.command().args(on_etcd("other")));
    other.stop(Signal::TERM);
    for (prefix, why) in [("theirs", "are not Bulkhead's"), ("other", "holds another cluster")] {
        assert_says(&refusal(restore(&cluster, "old").args(on_etcd(prefix))), &[why]);
    }

    // The first time the revocations come from the embedded store, and the second from etcd.
    for source in ["store: 2.", "etcd: 2."] {
        assert_says(&succeed(restore(&cluster, "old").args(on_etcd("ours"))), &[source]);
        cluster.up_with(cluster.command().args(on_etcd("ours")));
        assert_restored(&cluster, &stolen, &earlier);
        create_secret(&cluster.admin(), "on-etcd", "value");
        succeed(&mut client_command(&cluster, &["keys", "rotate"]));
        earlier = cluster.admin().get(SECRETS).ok();

        let elsewhere = Cluster::new(BULKHEAD, FLAGS);
        let mut second = restore(&elsewhere, cluster.scratch().join("old").to_str().unwrap());
        second.args(on_etcd("ours")).arg("--sealing-key");
        let running = refusal(second.arg(cluster.data_dir().join("keys/sealing.keys")));
        assert_says(&running, &["a server is running"]);
        succeed(&mut client_command(&cluster, &["backup", "from-etcd"]));
        cluster.stop(Signal::TERM);
    }
    assert_says(&etcd.etcdctl_ok(&["get", "/bulkhead/theirs/registry/key"]), &["\ntheirs"]);

    let mut kept = replaced(&cluster).into_iter().map(|folder| folder.join("etcd.backup"));
    for file in [kept.find(|file| file.exists()).unwrap(), "from-etcd".into()] {
        succeed(&mut restore(&cluster, file.to_str().unwrap()));
        cluster.up();
        let admin = cluster.admin();
        admin.delete(&format!("{SECRETS}/on-etcd")).ok();
        assert_restored(&cluster, &stolen, &earlier);
        cluster.stop(Signal::TERM);
    }
}
