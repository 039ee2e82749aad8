//! Webhooks behind a Service, whose nodes may be lost.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use objects::edit::Edit;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::machines::{HOME, Network, Subnet};
use testkit::webhook::{Answer, Webhook, self_signed};
use testkit::{need, wait};

use super::{VALIDATING, configure, hook};
use crate::BULKHEAD;
use crate::fixtures::{
    Busybox, PODS, SECRETS, assert_says, client_command, create_secret, succeed,
};

fn secret(name: &str) -> Value {
    json!({"metadata": {"name": name}, "stringData": {"key": "new"}})
}

/// Has the Service `hook` asked about Secrets.
fn consult(admin: &Client, server: &Webhook) {
    let service = json!({"namespace": "default", "name": "hook", "path": "/check"});
    let more = json!({"clientConfig": {"url": null, "service": service}, "timeoutSeconds": 30});
    configure(admin, VALIDATING, "a", &[hook(server, "secrets", "secrets", &more)]);
}

/// Makes that Service, with port 8443 of these endpoints.
fn serve_at(admin: &Client, endpoints: &Value) {
    let service = json!({"metadata": {"name": "hook"}, "spec": {"ports": [{"port": 443}]}});
    admin.post("/api/v1/namespaces/default/services", &service).ok();
    let slice = json!({
        "metadata": {"name": "hook", "labels": {"kubernetes.io/service-name": "hook"}},
        "addressType": "IPv4", "ports": [{"port": 8443}], "endpoints": endpoints,
    });
    admin.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", &slice).ok();
}

fn allowing(address: &str) -> Webhook {
    Webhook::showing(address, &self_signed(&["hook.default.svc"]), |_, review| {
        Answer::to(review, json!({"allowed": true}))
    })
}

#[test]
fn a_pod_is_reached_through_its_node_whose_revocation_lists_the_secrets_it_saw() {
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = network.up(&["--no-node"]);
    let (admin, mut machine) = (cluster.admin(), network.machine("a", Subnet::Near));
    machine.join(&cluster, &[]);
    for name in ["mounted", "unseen", "refused"] {
        create_secret(&admin, name, "old");
    }

    // It listens on the pod's loopback alone, which only the node's tunnel leads to.
    let server = machine.run(|| {
        Webhook::showing("127.0.0.1:8443", &self_signed(&["hook.default.svc"]), |_, review| {
            let is_refused =
                ["refused", "evaded", "remade"].map(|it| review["request"]["name"] == it);
            Answer::to(review, json!({"allowed": !is_refused.contains(&true)}))
        })
    });
    let mut pod = busybox.pod("hook", "mounted", "true");
    pod.set("/metadata/labels/app", "hook");
    pod.set("/spec/hostNetwork", true);
    admin.post(PODS, &pod).ok();
    let ports =
        json!([{"name": "other", "port": 80}, {"name": "tls", "port": 443, "targetPort": 8443}]);
    let service = json!({"metadata": {"name": "hook"}, "spec": {"selector": {"app": "hook"}, "ports": ports}});
    admin.post("/api/v1/namespaces/default/services", &service).ok();
    consult(&admin, &server);

    wait::until("the webhook to be reached", || {
        admin.post(SECRETS, &secret("created")).status == 201
    });
    assert_eq!(admin.put(&format!("{SECRETS}/refused"), &secret("refused")).status, 400);
    assert!(server.take_asked().iter().all(|(path, _)| path == "/check"));

    // What it saw counts, though it is stored later and without its say.
    for name in ["evaded", "remade"] {
        assert_eq!(admin.post(SECRETS, &secret(name)).status, 400);
    }
    admin.post(&format!("{SECRETS}?dryRun=All"), &secret("rehearsed")).ok();
    admin.delete(&format!("{VALIDATING}/a")).ok();
    for (name, value) in [("evaded", "new"), ("rehearsed", "new"), ("remade", "other")] {
        let secret = json!({"metadata": {"name": name}, "stringData": {"key": value}});
        admin.post(SECRETS, &secret).ok();
    }
    consult(&admin, &server);
    server.take_asked();

    let listed = succeed(&mut client_command(&cluster, &["revoke", "a"]));
    assert_says(&listed, &["default/created", "default/refused", "default/mounted"]);
    assert_says(&listed, &["default/evaded", "default/rehearsed"]);
    assert!(!listed.contains("unseen") && !listed.contains("remade"), "{listed}");
    assert_eq!(listed.matches("default/created").count(), 1, "{listed}");
    assert_says(&admin.post(SECRETS, &secret("later")).text(), &["no endpoints available"]);
    assert!(server.take_asked().is_empty());
}

#[test]
fn a_node_that_is_revoked_while_it_is_dialled_is_sent_nothing_then_or_later() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node", "--no-controllers"]);
    let (admin, server) = (cluster.admin(), allowing("127.0.0.1:0"));
    succeed(&mut client_command(&cluster, &["invite", "a"]));
    serve_at(&admin, &json!([{"addresses": [HOME.to_string()], "nodeName": "a"}]));
    consult(&admin, &server);

    // The handshake waits here until the node is revoked.
    let relay = TcpListener::bind((HOME, 8443)).unwrap();
    relay.set_nonblocking(true).unwrap();
    let reply = thread::scope(|scope| {
        let write = scope.spawn(|| admin.post(SECRETS, &secret("late")).text());
        let (near, _) = wait::until_some("the call", || relay.accept().ok());
        succeed(&mut client_command(&cluster, &["revoke", "a"]));
        let far = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        for ends in [[&near, &far], [&far, &near]] {
            let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
            scope.spawn(move || {
                let _ = io::copy(&mut from, &mut to);
                let _ = to.shutdown(Shutdown::Both);
            });
        }
        let reply = write.join();
        let _ = near.shutdown(Shutdown::Both);
        reply.unwrap()
    });
    assert_says(&reply, &["its node has been revoked"]);

    let enrolment = "/apis/bulkhead.dev/v1/enrolments/a";
    wait::until("the Enrolment to go", || admin.get(enrolment).status == 404);
    assert_says(&admin.post(SECRETS, &secret("later")).text(), &["no endpoints available"]);
    assert!(server.take_asked().is_empty());
}

#[test]
fn an_endpoint_that_never_answers_fails_no_call_that_another_can_take() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node", "--no-controllers"]);
    let (admin, machine) = (cluster.admin(), network.machine("a", Subnet::Near));
    let _silent = machine.run(|| TcpListener::bind("0.0.0.0:8443").unwrap());
    let server = allowing(&format!("{HOME}:8443"));
    let endpoints = [HOME, machine.address()].map(|it| json!({"addresses": [it.to_string()]}));
    serve_at(&admin, &json!(endpoints));
    consult(&admin, &server);
    // Each call begins with either.
    for index in 0..10 {
        admin.post(SECRETS, &secret(&format!("s{index}"))).ok();
    }
    assert_eq!(server.take_asked().len(), 10);
}
