//! Enrolment by a certificate request.

use authority::{Peer, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use objects::meta::Meta;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::{ENROLMENTS, holder, join, refusal};
use crate::api::{Api, Client, Reply, rule};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

async fn file(client: &Client, name: &str, node: &str) -> Reply {
    file_with(client, name, node, CertificateParams::default()).await
}

async fn file_with(
    client: &Client,
    name: &str,
    node: &str,
    mut params: CertificateParams,
) -> Reply {
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec = json!({
        "request": BASE64_STANDARD.encode(pem),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    });
    client.post(REQUESTS, &json!({"metadata": {"name": name}, "spec": spec})).await
}

async fn approve(client: &Client, name: &str, query: &str) -> Reply {
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    client.merge(&format!("{REQUESTS}/{name}/approval?{query}"), &approval).await
}

/// The holder of what the signer would issue for a request.
fn signed(api: &Api, request: &Value, node: &str) -> Client {
    let subject =
        Subject { name: format!("system:node:{node}"), groups: vec!["system:nodes".into()] };
    let uid = objects::enrolment::of_request(request, &subject.name).to_owned();
    holder(api, &Peer { subject, uid, serial: "1".into(), not_after: Timestamp::MAX })
}

#[tokio::test]
async fn an_administrators_approval_enrols_a_node_and_a_controllers_does_not() {
    const CONTROLLER: &str = "system:serviceaccount:kube-system:certificate-controller";
    let api =
        Api::start_with(|config| config.controllers.push("certificate-controller".into())).await;
    api.grant("approver", CONTROLLER, rule(&["*"], "*")).await;
    let [first, second] =
        [file(&api.admin, "first", "a").await, file(&api.admin, "second", "a").await]
            .map(|filed| signed(&api, &filed.expect(201), "a"));

    approve(&api.user(CONTROLLER), "first", "").await.expect(200);
    approve(&api.admin, "second", "dryRun=All").await.expect(200);
    assert!(api.admin.names(ENROLMENTS).await.is_empty());
    assert!(refusal(second.get("/api").await).contains("no enrolment"));

    approve(&api.admin, "second", "").await.expect(200);
    second.get("/api").await.expect(200);
    first.get("/api").await.expect(401);

    file(&api.admin, "third", "a").await.expect(201);
    let taken = approve(&api.admin, "third", "").await.expect(403);
    assert!(taken.text("/message").contains("bulkhead revoke a"));
}

#[tokio::test]
async fn a_nodes_own_request_stays_in_the_life_that_it_was_made_in() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    file(&a.client, "theft", "c").await.expect(403);
    let renewal = signed(&api, &file(&a.client, "renewal", "a").await.expect(201), "a");
    let hoarded = signed(&api, &file(&a.client, "hoarded", "a").await.expect(201), "a");
    a.client.get(&format!("{REQUESTS}/renewal")).await.expect(200);
    b.client.get(&format!("{REQUESTS}/renewal")).await.expect(403);
    approve(&api.admin, "renewal", "").await.expect(200);
    renewal.get("/api").await.expect(200);

    a.revoke(&api).await;
    approve(&api.admin, "hoarded", "").await.expect(200);
    assert_eq!(api.admin.names(ENROLMENTS).await, ["b"]);
    for stale in [renewal, hoarded] {
        assert!(refusal(stale.get("/api").await).contains("revoked"));
    }
}

#[tokio::test]
async fn a_node_asks_for_no_other_group_and_no_host_by_which_pods_know_the_server() {
    let api = Api::start().await;
    let a = join(&api, "a").await.client;
    for (host, code) in [
        ("a.example.test", 201),
        ("192.0.2.1", 201),
        ("kubernetes", 403),
        ("Kubernetes.default.svc", 403),
        ("*.default.svc", 403),
        ("10.96.0.1", 403),
        ("::ffff:10.96.0.1", 403),
    ] {
        let params = CertificateParams::new([host.to_owned()]).unwrap();
        let name = authority::digest(host);
        assert_eq!(file_with(&a, &name, "a", params).await.code, code, "{host}");
    }
    // rcgen keeps one value for each type, and takes this for another type than the named one.
    let organization = DnType::CustomDnType(vec![2, 5, 4, 10]);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(organization, "operators");
    let refused = file_with(&a, "grouped", "a", params).await.expect(403);
    assert!(refused.text("/message").contains("its own name and group"));
}
