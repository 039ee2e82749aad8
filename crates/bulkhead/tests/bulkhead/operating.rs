//! Connections, metrics, logs and stopping, as an operator meets them.

use std::io::Read;
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use testkit::client::Protocol;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use crate::BULKHEAD;

#[test]
fn silent_connections_push_out_each_other_and_nobody_else() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--no-node", "--no-controllers"]);
    let (up, mut limited) = (cluster.command(), Command::new("sh"));
    limited.args(["-c", r#"ulimit -n 256 && exec "$0" "$@""#, BULKHEAD]).args(up.get_args());
    cluster.up_with(&mut limited);
    let admin = cluster.admin();
    let path = "/api/v1/namespaces/default/configmaps";
    let mut watch = admin.watch(&format!("{path}?watch=1"));

    let silent = [(); 400].map(|()| TcpStream::connect(admin.address()).unwrap());
    let newcomer = admin.with_protocol(Protocol::Http1);
    assert_eq!(newcomer.post(path, &serde_json::json!({"metadata": {"name": "a"}})).status, 201);
    assert_eq!(watch.next().unwrap()["type"], "ADDED");
    let is_closed = |mut stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_ok()
    };
    wait::until("the oldest to be closed", || is_closed(&silent[0]));
    assert!(!is_closed(&silent[399]));
}

#[test]
fn a_node_has_so_many_connections_and_the_log_names_it_in_json() {
    need!(isolation::enter());
    let flags = ["--no-node", "--no-controllers", "--log-format=json", "--log=debug"];
    let mut cluster = Cluster::start(BULKHEAD, &flags);
    let invite = |node| {
        let mut command = Command::new(BULKHEAD);
        command.args(["invite", node, "--kubeconfig"]).arg(cluster.kubeconfig());
        cluster.admin().with_token(Process::spawn(&mut command).finish().stdout.trim())
    };
    let (hog, other) = (invite("hog"), invite("other"));
    let mut connections: Vec<_> = (0..=64).map(|_| hog.with_protocol(Protocol::Http2)).collect();
    let codes: Vec<_> = connections.iter().map(|it| it.get("/version").status).collect();
    assert_eq!(codes, [[200; 64].as_slice(), &[429]].concat());
    assert_eq!([&other, &connections[0]].map(|it| it.get("/version").status), [200; 2]);
    connections.remove(0);
    wait::until("the closed one to make room", || hog.answers("/version"));

    let log = cluster.stop(Signal::TERM).stderr;
    let entries: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let warnings: Vec<_> = entries.iter().filter(|entry| entry["level"] == "warn").collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert_eq!(warnings[0]["fields"]["user"], "system:invited:hog");
}

#[test]
fn the_error_that_ends_a_command_is_json_too() {
    let arguments = ["up", "--log-format", "json", "--apply", "/no/such\u{202e}\nfile"];
    let finished = Process::spawn(Command::new(BULKHEAD).args(arguments)).finish();
    let entry: Value = serde_json::from_str(&finished.stderr).unwrap();
    assert_eq!((finished.code, entry["level"].as_str()), (Some(2), Some("error")));
    assert!(!finished.stderr.contains('\u{202e}'));
}

#[test]
fn metrics_are_all_in_the_manual_and_a_stopping_server_gives_notice() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node", "--shutdown-delay=3600"]);
    let admin = cluster.admin();
    let idle = r#"bulkhead_controller_queue_depth{controller="replicaset-controller"} 0"#;
    let page = wait::until_some("a controller's queue", || {
        Some(admin.get("/metrics").text()).filter(|page| page.contains(idle))
    });
    let manual = include_str!("../../../../docs/operating.md");
    for line in page.lines().filter_map(|line| line.strip_prefix("# TYPE bulkhead_")) {
        assert!(manual.contains(&format!("`{}", line.split(' ').next().unwrap())), "{line}");
    }

    cluster.process().signal(Signal::TERM);
    wait::until("/readyz to fail", || admin.get("/readyz").status == 500);
    assert_eq!(admin.with_protocol(Protocol::Http1).get("/api/v1/namespaces").status, 200);
    assert_eq!(cluster.stop(Signal::TERM).code, Some(0));
}
