//! A webhook behind a Service, whose pod the server has no route to.

use objects::edit::Edit;
use serde_json::json;
use testkit::machines::{Network, Subnet};
use testkit::webhook::{Answer, Webhook, self_signed};
use testkit::{need, wait};

use super::{VALIDATING, configure, hook};
use crate::BULKHEAD;
use crate::fixtures::{
    Busybox, PODS, SECRETS, assert_says, client_command, create_secret, succeed,
};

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
            Answer::to(review, json!({"allowed": review["request"]["name"] != "refused"}))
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
    let service =
        json!({"url": null, "service": {"namespace": "default", "name": "hook", "path": "/check"}});
    configure(
        &admin,
        VALIDATING,
        "a",
        &[hook(&server, "secrets", "secrets", &json!({"clientConfig": service}))],
    );

    let secret = |name: &str| json!({"metadata": {"name": name}, "stringData": {"key": "new"}});
    wait::until("the webhook to be reached", || {
        admin.post(SECRETS, &secret("created")).status == 201
    });
    assert_eq!(admin.put(&format!("{SECRETS}/refused"), &secret("refused")).status, 400);
    assert!(server.take_asked().iter().all(|(path, _)| path == "/check"));

    let listed = succeed(&mut client_command(&cluster, &["revoke", "a"]));
    assert_says(&listed, &["default/created", "default/refused", "default/mounted"]);
    assert!(!listed.contains("unseen"), "{listed}");
    assert_says(&admin.post(SECRETS, &secret("later")).text(), &["no endpoints available"]);
    assert!(server.take_asked().is_empty());
}
