//! Who may open a stream, and for how long.

use std::fs;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::{Client, Protocol, Socket};
use testkit::cluster::NODE;
use testkit::{need, wait};

use super::{Node, V4, V5, exec};
use crate::fixtures::{PODS, assert_says, client_command, succeed};

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";

/// A client whose account, role and binding are all called `name`.
fn account(admin: &Client, name: &str, verb: &str) -> Client {
    let metadata = json!({"name": name});
    admin.post(ACCOUNTS, &json!({"metadata": metadata})).ok();
    let resources = ["pods/exec", "pods/attach", "pods/portforward"];
    let rule = json!({"apiGroups": [""], "verbs": [verb], "resources": resources});
    admin.post(&format!("{RBAC}/roles"), &json!({"metadata": metadata, "rules": [rule]})).ok();
    let subject = json!({"kind": "ServiceAccount", "name": name});
    let role = json!({"kind": "Role", "name": name});
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [subject]});
    admin.post(&format!("{RBAC}/rolebindings"), &binding).ok();
    let issued = admin.post(&format!("{ACCOUNTS}/{name}/token"), &json!({"spec": {}})).ok();
    admin.with_token(issued.text("/status/token"))
}

/// A command and a port, which both echo.
struct Echoes([(Socket, u8); 2]);

impl Echoes {
    fn open(client: &Client, name: &str) -> Self {
        let command = exec(client, "echo", "stdin=1&stdout=1", &format!("tee /{name}; :"), V5);
        let mut port = client.socket(&format!("{PODS}/echo/portforward?ports=7"), V4).unwrap();
        port.text(0);
        let mut echoes = Self([(command, 1), (port, 0)]);
        echoes.assert_alive();
        echoes
    }

    fn assert_alive(&mut self) {
        for (socket, channel) in &mut self.0 {
            assert!(socket.send(0, "before"));
            assert_eq!(socket.text(*channel), "before");
        }
    }

    /// Gives the reason that the command's client is told.
    fn assert_ended(self) -> String {
        let [status, _] = self.0.map(|(mut socket, channel)| {
            socket.send(0, "after");
            let mut rest = socket.rest::<4>();
            assert_eq!(rest[usize::from(channel)], "");
            std::mem::take(&mut rest[3])
        });
        status
    }
}

#[test]
fn streams_need_create_end_with_their_permit_or_their_node_and_are_audited() {
    let node = need!(Node::start());
    node.run_echo("echo");
    let admin = &node.admin;

    let reader = account(admin, "reader", "get").with_protocol(Protocol::Http1);
    for path in ["exec?command=id&stdout=1", "attach?stdout=1", "portforward?ports=7"] {
        let path = format!("{PODS}/echo/{path}");
        let spdy = |method| reader.request(method, &path).upgrade("SPDY/3.1").unwrap_err();
        for refusal in [reader.socket(&path, V4).err().unwrap(), spdy("GET"), spdy("POST")] {
            assert_eq!(refusal.status, 403, "{path}");
            assert_says(&refusal.text(), &["create"]);
        }
    }

    let [unbound, deleted, mut bystander] = ["unbound", "deleted", "bystander"]
        .map(|name| Echoes::open(&account(admin, name, "create"), name));
    admin.delete(&format!("{RBAC}/rolebindings/unbound")).ok();
    assert_says(&unbound.assert_ended(), &["Failure", "pods/exec"]);
    admin.delete(&format!("{ACCOUNTS}/deleted")).ok();
    assert_says(&deleted.assert_ended(), &["Failure"]);
    for name in ["tee /unbound", "tee /deleted"] {
        node.wait_for_processes("echo", name, 0);
    }
    let [_, received, ..] =
        exec(admin, "echo", "stdout=1", "cat /unbound /deleted", V5).rest::<4>();
    assert_eq!(received, "beforebefore");
    bystander.assert_alive();

    let log = || fs::read_to_string(node.cluster.data_dir().join("audit/audit.log")).unwrap();
    let stages = |subresource: &str| {
        let events =
            Vec::from_iter(log().lines().filter_map(|it| serde_json::from_str::<Value>(it).ok()));
        let own = events.iter().filter(|event| {
            event.text("/user/username").ends_with(":unbound")
                && event.text("/objectRef/subresource") == subresource
        });
        Value::from_iter(own.map(|it| json!([it["verb"], it["stage"]])))
    };
    let both = json!([["create", "ResponseStarted"], ["create", "ResponseComplete"]]);
    wait::until("the audit log", || stages("exec") == both && stages("portforward") == both);
    assert!(!log().contains("command="));

    succeed(&mut client_command(&node.cluster, &["revoke", NODE]));
    assert_says(&bystander.assert_ended(), &["Failure"]);
}

testkit::also_on_containerd!(
    streams_need_create_end_with_their_permit_or_their_node_and_are_audited
);
