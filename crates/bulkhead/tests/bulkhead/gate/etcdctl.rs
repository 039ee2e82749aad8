//! Real etcdctl, for each service.

use std::fs;

use testkit::etcd::{Etcd, Options};
use testkit::gate::Gate;
use testkit::process::Signal;
use testkit::{isolation, need};

use super::{ANY_PORT, Shell, start};
use crate::fixtures::assert_says;

#[test]
fn etcdctl_works_on_the_embedded_store_and_its_snapshot_restores_it() {
    need!(isolation::enter());
    let [port] = testkit::stock::free_ports();
    let mut gate =
        start(&["--data-dir=.", &format!("--listen-client-urls=http://localhost:{port}")], &[]);
    let shell = need!(Shell::at(&gate));
    let snapshot = use_every_service(&mut gate, &shell);

    let root = shell.as_user("root:root-password");
    root.run("etcdctl put /app/later 1");
    gate.restart(|_| {});
    assert_says(&root.run("etcdctl get --prefix /app/"), &["/app/later", "/app/leased"]);
    gate.restart(|store| {
        fs::remove_dir_all(store).unwrap();
        fs::create_dir(store).unwrap();
        fs::write(store.join("store.db"), snapshot).unwrap();
    });
    assert_eq!(root.run("etcdctl get --prefix /app/l --keys-only").trim(), "/app/leased");
    let leases = root.run("etcdctl lease list");
    root.run(&format!("etcdctl lease revoke {}", leases.lines().last().unwrap()));
    assert_eq!(root.run("etcdctl get --prefix /app/l"), "");
    gate.process.signal(Signal::TERM);
    assert_eq!(gate.process.finish().code, Some(0));
}

#[test]
fn etcdctl_works_in_front_of_etcd() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options::default()));
    etcd.enable_authentication();
    let password = tempfile::NamedTempFile::new().unwrap();
    fs::write(&password, Etcd::PASSWORD).unwrap();
    let upstream = [
        format!("--etcd-endpoints={}", etcd.endpoints().join(",")),
        format!("--etcd-password-file={}", password.path().display()),
    ];
    let mut gate = start(&[ANY_PORT, "--etcd-user=root"], &upstream);
    let shell = need!(Shell::at(&gate));
    use_every_service(&mut gate, &shell);
    assert_eq!(etcd.etcdctl_ok(&["get", "/app/a", "--print-value-only"]), "2\n");
}

/// Returns a snapshot.
fn use_every_service(gate: &mut Gate, shell: &Shell) -> Vec<u8> {
    let app = set_up_users(gate, shell);
    let root = shell.as_user("root:root-password");

    let mut watch = app.spawn("etcdctl watch --prefix /app/ --prev-kv --rev=1");
    assert_eq!(app.run("etcdctl put /app/a 2 --prev-kv"), "OK\n/app/a\n1\n");
    let granted = app.run("etcdctl lease grant 600");
    let lease = granted.split(' ').nth(1).unwrap();
    app.run(&format!("etcdctl put /app/leased 1 --lease={lease}"));
    assert_says(&app.run(&format!("etcdctl lease keep-alive --once {lease}")), &["TTL(600)"]);
    assert_says(&app.run(&format!("etcdctl lease timetolive --keys {lease}")), &["[/app/leased]"]);
    watch.wait_for_line("/app/leased");
    assert_says(&watch.stdout(), &["PUT\n/app/a\n1\n/app/a\n2\n"]);
    app.run("etcdctl lock /app/lock /bin/true");
    assert_says(&app.run("etcdctl member list"), &["started", &gate.url]);
    assert_says(&app.run("etcdctl endpoint status"), &["3.5.", "true"]);
    assert_says(&app.run("etcdctl endpoint health"), &["is healthy"]);

    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("snapshot");
    let save = format!("etcdctl snapshot save {}", file.display());
    let chores = ["etcdctl compact 3", "etcdctl defrag", &save];
    for chore in chores {
        assert_says(&app.spawn(chore).finish().stderr, &["permission denied"]);
    }
    let shown = root.run("store grant app KV/Compact Maintenance/Defragment Maintenance/Snapshot");
    assert_says(&shown, &[r#"readwrite   ["/app/", "/app0")"#, "call        KV/Compact"]);
    chores.iter().for_each(|chore| drop(app.run(chore)));
    assert_says(&app.expect("etcdctl get /app/a --rev=2", 1), &["has been compacted"]);
    assert_eq!(root.run("etcdctl alarm disarm") + &app.run("etcdctl alarm list"), "");

    assert!(!root.run("store revoke app KV/Compact -o json").contains("KV/Compact"));
    for (mistake, advice) in [
        ("store revoke app KV/Compact", "does not hold"),
        ("store grant ghost KV/Compact", "etcdctl role add ghost"),
        ("store grant app Auth/UserAdd", "root alone"),
        ("store grant app Compact", "a role can hold KV/Compact"),
    ] {
        assert_says(&root.expect(mistake, 2), &[advice]);
    }
    assert_says(&app.expect("store grant app KV/Compact", 2), &["the role root"]);

    app.expect("etcdctl get --prefix /other\n\x1b/", 1);
    let denial = gate.process.wait_for_line("/other\\n");
    assert_says(&denial, &[r#"KV/Range on ["/other\n\x1b/", "/other\n\x1b0") to user "app""#]);
    root.run("etcdctl role revoke-permission app --prefix /app/");
    assert_says(&watch.finish().stderr, &["canceled"]);
    fs::read(file).unwrap()
}

/// Returns the tenant.
fn set_up_users(gate: &mut Gate, shell: &Shell) -> Shell {
    let app = shell.as_user("app:app-password");
    shell.run("etcdctl user add root:root-password");
    shell.add_user("app");
    shell.run("etcdctl role grant-permission app --prefix readwrite /app/");
    app.run("etcdctl put /app/a 1");
    assert_says(&shell.run("store auth enable --dry-run"), &["would break no client"]);

    app.run("etcdctl put compact_rev_key 1");
    shell.run("etcdctl get /app/a");
    let warnings = [
        r#"user "app" at 127.0.0.1 loses KV/Put: it may not write "compact_rev_key""#,
        "an anonymous client at 127.0.0.1 loses all access",
    ];
    assert_says(&shell.expect("store auth enable --dry-run", 1), &warnings);
    shell.run("etcdctl auth enable");
    warnings.iter().for_each(|warning| drop(gate.process.wait_for_line(warning)));
    assert_says(&shell.expect("etcdctl get /app/a", 1), &["user name is empty"]);
    app
}
