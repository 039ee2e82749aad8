//! The plain WebSocket protocols, which client libraries speak.

use std::net::TcpListener;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::need;

use super::{Node, V4, V5, exec, exec_path};
use crate::fixtures::{PODS, assert_says};

#[test]
fn client_libraries_run_commands_and_reach_only_the_pods_loopback() {
    let node = need!(Node::start());
    node.run_echo("echo");
    let admin = &node.admin;

    let script = "read a; echo $a; echo bad >&2; exit 3";
    let mut socket = exec(admin, "echo", "stdin=1&stdout=1&stderr=1", script, V4);
    assert!(socket.send(0, "line\n"));
    let [_, output, errors, status] = socket.rest();
    assert_eq!([output, errors], ["line\n", "bad\n"]);
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["details"]["causes"], json!([{"reason": "ExitCode", "message": "3"}]));
    // What is not asked for is not sent, and only containerd awaits a child that keeps the output open.
    let child = if node.cluster.containerd().is_some() { "" } else { "sleep 999 &" };
    let socket = exec(admin, "echo", "stderr=1", &format!("seq 100000; {child} echo end >&2"), V5);
    assert_eq!(socket.rest::<4>()[1..3], ["", "end\n"]);

    // The node has this port, and the pod has not.
    let _of_the_node = TcpListener::bind("0.0.0.0:9").unwrap();
    let forward =
        |ports| admin.socket(&format!("{PODS}/echo/portforward?ports={ports}"), V4).unwrap();
    let [word, no_error, nothing, error] = forward("13,9").rest();
    assert_eq!([word, no_error, nothing], ["\r\0word\n", "\r\0", "\t\0"]);
    assert_says(&error, &["127.0.0.1:9", "refused"]);
    let mut echo = forward("7");
    assert!(echo.send(0, "ping"));
    assert_eq!([echo.text(0), echo.text(0)], ["\x07\0", "ping"]);

    node.run("ended", "true", json!({"restartPolicy": "Never"})).output();
    node.run("unplaced", "true", json!({"nodeSelector": {"no": "such"}}));
    for (path, protocol, code, part) in [
        ("absent/exec?command=a&stdout=1", V5, 404, "absent"),
        ("echo/exec?stdout=1", V5, 400, "command"),
        ("echo/exec?command=a", V5, 400, "stdout"),
        ("echo/exec?command=a&stdout=1&container=../x", V5, 400, "containers of pod"),
        ("echo/exec?command=a&stdout=1", "v9.channel.k8s.io", 400, V5),
        ("ended/attach?stdout=1", V5, 400, "not running"),
        ("unplaced/attach?stdout=1", V5, 400, "node"),
        ("echo/portforward", V4, 400, "ports"),
        ("echo/portforward?ports=0", V4, 400, "not a port"),
        ("echo/portforward?ports=192.0.2.1:80", V4, 400, "not a port"),
    ] {
        let refusal = admin.socket(&format!("{PODS}/{path}"), protocol).err().expect(path);
        assert_eq!(refusal.status, code, "{path}");
        assert_says(refusal.json().text("/message"), &[part]);
    }
    assert_eq!(admin.get(&exec_path("echo", "stdout=1", "true")).status, 400);

    node.pod("echo").delete(1);
    assert_eq!(echo.rest::<2>()[0], "");
}

testkit::also_on_containerd!(client_libraries_run_commands_and_reach_only_the_pods_loopback);
