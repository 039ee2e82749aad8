//! The data folder and the port: what is written, and what is refused in one line.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use rustix::mount::{MountFlags, mount};
use testkit::cluster::Cluster;
use testkit::process::Signal;
use testkit::{isolation, need};

use crate::BULKHEAD;
use crate::fixtures::{SECRETS, assert_says, create_secret, files_on_disk, refusal};

fn up_in(folder: &Path) -> Command {
    let mut command = Command::new(BULKHEAD);
    command.args(["up", "--no-node", "--listen", "127.0.0.1:0", "--data-dir"]).arg(folder);
    command
}

/// Harms the folder of a stopped cluster, and checks that `up` then changes nothing in it.
fn refusal_after(harm: impl FnOnce(&Path)) -> Option<String> {
    isolation::enter()?;
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    create_secret(&cluster.admin(), "kept", "value");
    cluster.stop(Signal::TERM);
    harm(&cluster.data_dir());
    let before = files_on_disk(&cluster.data_dir());
    let line = refusal(&mut cluster.command());
    assert!(files_on_disk(&cluster.data_dir()) == before, "the folder was changed");
    Some(line)
}

fn overwrite(file: &Path, offset: u64, bytes: &[u8]) {
    fs::File::options().write(true).open(file).unwrap().write_all_at(bytes, offset).unwrap();
}

#[test]
fn keys_store_and_kubeconfigs_are_for_their_owner_alone() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let mut careless = Command::new("sh");
    careless.args(["-c", r#"umask 0 && exec "$0" "$@""#, BULKHEAD]);
    cluster.up_with(careless.args(cluster.command().get_args()));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let data = cluster.data_dir();
    for folder in [&data, &data.join("keys"), &data.join("store")] {
        assert_eq!(mode(folder), 0o700, "{folder:?}");
    }
    let files = ["keys", "store"].into_iter().flat_map(|name| files_on_disk(&data.join(name)));
    let kubeconfigs = [cluster.kubeconfig(), cluster.node_kubeconfig()];
    for file in files.map(|(path, _)| path).chain(kubeconfigs) {
        assert_eq!(mode(&file), 0o600, "{file:?}");
    }
}

#[test]
fn kubeconfig_works_away_from_the_folder_and_after_a_restart() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let text = fs::read_to_string(cluster.kubeconfig()).unwrap();
    assert!(!text.contains(cluster.data_dir().to_str().unwrap()));
    let copy = cluster.scratch().join("copy");
    fs::write(&copy, text).unwrap();
    create_secret(&cluster.admin(), "kept", "value");
    cluster.stop(Signal::INT);
    cluster.up();
    let secret = testkit::client::Client::from_kubeconfig(&copy).get(&format!("{SECRETS}/kept"));
    assert_eq!(secret.ok()["data"]["key"], "dmFsdWU=");
}

#[test]
fn taken_port_is_refused_before_anything_is_written() {
    need!(isolation::enter());
    let _holder = TcpListener::bind("127.0.0.1:6443").unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let data = scratch.path().join("data");
    let line = refusal(Command::new(BULKHEAD).args(["up", "--no-node", "--data-dir"]).arg(&data));
    assert_says(&line, &["127.0.0.1:6443", "taken", "--listen"]);
    assert!(!data.exists());
}

#[test]
fn unwritable_folder_is_refused() {
    need!(isolation::enter());
    let cluster = Cluster::new(BULKHEAD, &[]);
    let (locked, file) = (cluster.scratch().join("locked"), cluster.scratch().join("file"));
    fs::create_dir(&locked).unwrap();
    mount("tmpfs", &locked, "tmpfs", MountFlags::RDONLY, None).unwrap();
    fs::write(&file, "").unwrap();
    for (folder, why) in
        [(locked.join("new"), "Read-only"), (locked, "Read-only"), (file, "not a folder")]
    {
        assert_says(&refusal(&mut up_in(&folder)), &[folder.to_str().unwrap(), why, "--data-dir"]);
    }
}

#[test]
fn folder_that_another_user_has_prepared_is_refused() {
    need!(isolation::enter());
    let cluster = Cluster::new(BULKHEAD, &[]);
    for (folder, theirs) in [("a", "a"), ("b", "b/keys"), ("c", "c/node")] {
        let (folder, theirs) = (cluster.scratch().join(folder), cluster.scratch().join(theirs));
        fs::create_dir_all(&theirs).unwrap();
        std::os::unix::fs::chown(&theirs, Some(4242), None).unwrap();
        assert_says(&refusal(&mut up_in(&folder)), &[theirs.to_str().unwrap(), "another user"]);
        assert!(!folder.join("admin.kubeconfig").exists());
    }
}

#[test]
fn second_up_on_a_folder_is_refused_and_the_first_serves_on() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let kubeconfig = fs::read(cluster.kubeconfig()).unwrap();
    assert_says(
        &refusal(&mut up_in(&cluster.data_dir())),
        &["another `bulkhead up` or `join` is using"],
    );
    assert_eq!(fs::read(cluster.kubeconfig()).unwrap(), kubeconfig);
    create_secret(&cluster.admin(), "after", "value");
}

#[test]
fn store_without_its_keys_is_refused() {
    let line = need!(refusal_after(|data| fs::remove_dir_all(data.join("keys")).unwrap()));
    assert_says(&line, &["has lost its keys", "backup"]);
}

#[test]
fn missing_key_is_not_made_anew() {
    let line = need!(refusal_after(|data| fs::remove_file(data.join("keys/ca.key")).unwrap()));
    assert_says(&line, &["ca.key is missing"]);
}

#[test]
fn lost_store_is_not_replaced_by_an_empty_one() {
    let line = need!(refusal_after(|data| fs::remove_dir_all(data.join("store")).unwrap()));
    assert_says(&line, &["has lost its store", "backup"]);
}

#[test]
fn kubeconfig_of_another_cluster_is_not_overwritten() {
    let line = need!(refusal_after(|data| {
        for folder in ["keys", "store"] {
            fs::remove_dir_all(data.join(folder)).unwrap();
        }
    }));
    assert_says(&line, &["would overwrite", "admin.kubeconfig"]);
}

#[test]
fn newer_store_is_refused() {
    const USER_VERSION: u64 = 60;
    let harm = |data: &Path| overwrite(&data.join("store/store.db"), USER_VERSION, &[0, 0, 0, 99]);
    assert_says(&need!(refusal_after(harm)), &["format version 99", "newer release"]);
}

#[test]
fn damaged_store_is_refused() {
    let harm = |data: &Path| overwrite(&data.join("store/store.db"), 100, &[0xAB; 40_000]);
    assert_says(&need!(refusal_after(harm)), &["store.db is damaged", "backup"]);
}

#[test]
fn first_start_that_was_cut_short_after_the_keys_is_completed() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--no-node"]);
    let authority = authority::Authority::create(cluster.data_dir().join("keys")).unwrap();
    cluster.up();
    let published = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt";
    let published = cluster.admin().wait_for(published, "there", |_| true);
    assert_eq!(published["data"]["ca.crt"], authority.ca_pem());
}
