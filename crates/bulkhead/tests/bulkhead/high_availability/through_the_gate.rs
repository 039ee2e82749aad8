//! Servers on the gate, where compaction takes a grant.

use std::fs;

use testkit::etcd::{Etcd, Options};
use testkit::gate::Gate;
use testkit::{isolation, need};

use super::{BARE, pair, wait_for_compaction};
use crate::BULKHEAD;
use crate::fixtures::{SECRETS, assert_says, create_secret};
use crate::gate::Shell;

#[test]
fn servers_run_on_the_gate_in_both_modes_and_all_report_denied_compaction_until_it_is_granted() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    let password = tempfile::NamedTempFile::new().unwrap();
    fs::write(&password, "ours-password\n").unwrap();
    let password = format!("--etcd-password-file={}", password.path().display());
    let flags = [BARE, &["--etcd-user=ours", &password, "--etcd-compaction-interval=1s"]].concat();

    for backend in ["--data-dir=.".into(), format!("--etcd-endpoints={}", etcd.endpoints()[0])] {
        let gate = Gate::start(BULKHEAD, &[&backend, "--listen-client-urls=http://127.0.0.1:0"]);
        let anyone = need!(Shell::at(&gate));
        anyone.add_user("root");
        anyone.add_user("ours");
        anyone.run("etcdctl role grant-permission ours --prefix readwrite /bulkhead/");
        anyone.run("etcdctl auth enable");

        let mut servers = pair(std::slice::from_ref(&gate.url), &flags);
        let [a, b] = servers.each_ref().map(|server| server.admin());
        create_secret(&a, "shared", "hunter2");
        b.get(&format!("{SECRETS}/shared")).ok();
        for server in &mut servers {
            let remedy = "bulkhead store grant ROLE KV/Compact";
            assert_says(&wait_for_compaction(&server.admin(), true), &[remedy]);
            server.process().wait_for_line(remedy);
        }
        anyone.as_user("root:root-password").run("store grant ours KV/Compact");
        wait_for_compaction(&a, false);
        wait_for_compaction(&b, false);
    }
}
