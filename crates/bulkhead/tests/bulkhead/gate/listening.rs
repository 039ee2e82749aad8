//! What the gate refuses to start with.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use testkit::etcd::{Etcd, Options};
use testkit::{isolation, need};

use super::{ANY_PORT, Shell, serving_like, start};
use crate::BULKHEAD;
use crate::fixtures::{assert_says, refusal};

/// Every address of the test's own network, which has only loopback.
const PLAIN: &str = "--listen-client-urls=http://0.0.0.0:0";
const SECURE: &str = "--listen-client-urls=https://0.0.0.0:0";

#[test]
fn beyond_loopback_takes_tls_and_authentication_unless_told_otherwise() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let (folder, tls) = (TempDir::new().unwrap(), serving_like(&etcd));
    let refused = |flags: &[&str], more: &[String]| {
        let mut command = Command::new(BULKHEAD);
        refusal(command.current_dir(&folder).args(["store", "serve"]).args(flags).args(more))
    };
    let here = "--data-dir=.";
    assert_says(&refused(&[here, PLAIN], &tls), &["without TLS", "--allow-insecure"]);
    assert_says(&refused(&[here, SECURE], &[]), &["--cert-file"]);
    assert_says(&refused(&[here, ANY_PORT, "--cert-file=none", "--key-file=none"], &[]), &["none"]);
    assert_says(&refused(&[here, ANY_PORT, "--auto-compaction-retention=x"], &[]), &["30s"]);
    fs::create_dir(folder.path().join("member")).unwrap();
    assert_says(&refused(&[here, ANY_PORT], &[]), &["holds etcd's data"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    let upstream = format!("--etcd-endpoints={}", etcd.endpoints().join(","));
    assert_says(&refused(&[&upstream, SECURE], &tls), &["authentication is off"]);
    drop(start(&[here, PLAIN, "--allow-insecure"], &[]));

    let on_loopback = start(&[&upstream, ANY_PORT], &[]);
    let local = need!(Shell::at(&on_loopback)).as_user("root:secret");
    local.run("etcdctl user add root:secret");
    local.run("store auth enable");
    let mut exposed = start(&[&upstream, SECURE], &tls);
    exposed.url = exposed.url.replace("0.0.0.0", "127.0.0.1");
    let authority = format!("--cacert={}", etcd.ca_file().display());
    let remote = need!(Shell::at(&exposed)).as_user("root:secret").with([authority]);
    remote.run("etcdctl put a 1");
    assert_says(&remote.expect("etcdctl auth disable", 1), &["must stay on"]);
    local.run("etcdctl auth disable");
    assert_says(&remote.expect("etcdctl get a", 1), &["permission denied"]);
}
