//! Certificate requests: who approves them, what is signed, and when they go.

use authority::Peer;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};
use testkit::client::Reply;

use super::harness::Stage;
use super::{Scenario, Unseen, scenarios};
use crate::credentials::ENROLMENTS;

const REQUESTS: &str = "certificatesigningrequests";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
const NODE_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const NODE_SERVING: &str = "kubernetes.io/kubelet-serving";
const NODES: &str = "system:nodes";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    approved_request_is_signed_for_its_subject,
    reserved_subjects_get_no_certificate,
    only_a_nodes_permitted_renewal_approves_itself,
    old_requests_are_deleted,
];

pub(super) const APPROVE: Unseen = Unseen {
    controller: "certificate-controller",
    verb: "approve",
    provoke: |stage| {
        let node = permitted_node(stage, "a", &["selfnodeclient"]);
        ask(stage, Some(&node), NODE_CLIENT, &node, NODES).ok();
    },
};

pub(super) const SIGN: Unseen = Unseen {
    verb: "sign",
    provoke: |stage| _ = approve(stage, ask(stage, None, CLIENT, "ann", "dev")),
    ..APPROVE
};

/// Asks, as the administrator or as a node, for a certificate that lasts an hour.
fn ask(stage: &Stage<'_>, node: Option<&str>, signer: &str, name: &str, group: &str) -> Reply {
    let is_serving = signer == NODE_SERVING;
    let hosts = Vec::from_iter(is_serving.then(|| "192.0.2.1".to_owned()));
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, group);
    params.distinguished_name.push(DnType::CommonName, name);
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec = json!({
        "request": BASE64_STANDARD.encode(pem),
        "signerName": signer,
        "usages": ["digital signature", if is_serving { "server auth" } else { "client auth" }],
        "expirationSeconds": 3600,
    });
    let mut request = stage.admin.request("POST", &stage.path(REQUESTS));
    if let Some(node) = node {
        request = request.header("Impersonate-User", node).header("Impersonate-Group", NODES);
    }
    request.json(&json!({"metadata": {"generateName": "request-"}, "spec": spec})).send()
}

fn named(created: Reply) -> String {
    format!("{REQUESTS}/{}", created.ok().name())
}

fn approve(stage: &Stage<'_>, created: Reply) -> String {
    let request = named(created);
    stage.kubectl(&["certificate", "approve", &request]);
    request
}

fn wait_for_certificate(stage: &Stage<'_>, request: &str) -> Vec<u8> {
    let issued = stage.wait_for(request, "issued", |it| it.has("/status/certificate"));
    let pem =
        String::from_utf8(BASE64_STANDARD.decode(issued.text("/status/certificate")).unwrap());
    let body = String::from_iter(pem.unwrap().lines().filter(|line| !line.starts_with('-')));
    BASE64_STANDARD.decode(body).unwrap()
}

/// The user name of a node that may create requests, and these subresources of them.
fn permitted_node(stage: &Stage<'_>, suffix: &str, subresources: &[&str]) -> String {
    let name = format!("{}-{suffix}", stage.namespace);
    let resources =
        subresources.iter().map(|it| format!("{REQUESTS}/{it}")).chain([REQUESTS.into()]);
    let rule = json!({"apiGroups": ["certificates.k8s.io"], "resources": Value::from_iter(resources), "verbs": ["create"]});
    stage.create("clusterroles", &json!({"metadata": {"name": name}, "rules": [rule]}));
    let user = format!("system:node:{name}");
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]});
    stage.create("clusterrolebindings", &binding);
    user
}

fn approved_request_is_signed_for_its_subject(stage: &Stage<'_>) {
    let request = approve(stage, ask(stage, None, CLIENT, "ann", "dev"));
    let Peer { subject, not_after, .. } =
        Peer::from_der(&wait_for_certificate(stage, &request)).unwrap();
    assert_eq!((&*subject.name, subject.groups), ("ann", vec!["dev".to_owned()]));
    assert!(not_after <= Timestamp::now() + SignedDuration::from_hours(1));

    let request = approve(stage, ask(stage, None, NODE_SERVING, "system:node:a", NODES));
    assert!(Peer::from_der(&wait_for_certificate(stage, &request)).is_err());

    let request = approve(stage, ask(stage, None, NODE_CLIENT, "system:node:approved", NODES));
    let enrolment = stage.admin.get(&format!("{ENROLMENTS}/approved")).ok();
    assert_eq!(
        Peer::from_der(&wait_for_certificate(stage, &request)).unwrap().uid,
        enrolment.uid()
    );
}

fn reserved_subjects_get_no_certificate(stage: &Stage<'_>) {
    assert_eq!(ask(stage, None, CLIENT, "ann", "system:masters").status, 403);
    for (signer, name, group) in [
        (CLIENT, "system:serviceaccount:kube-system:namespace-controller", "dev"),
        (CLIENT, "ann", "system:serviceaccounts:kube-system"),
        (NODE_CLIENT, "system:node:a", "system:masters"),
    ] {
        let request = approve(stage, ask(stage, None, signer, name, group));
        let failed = stage.wait_for(&request, "failed", |it| it.condition_holds("Failed"));
        assert!(!failed.has("/status/certificate"), "{name} {group}");
    }
}

fn only_a_nodes_permitted_renewal_approves_itself(stage: &Stage<'_>) {
    let trusted = permitted_node(stage, "trusted", &["selfnodeclient", "nodeclient"]);
    let other = permitted_node(stage, "other", &[]);
    assert_eq!(ask(stage, Some(&trusted), NODE_CLIENT, &other, NODES).status, 403);
    let waiting = [
        ask(stage, Some(&other), NODE_CLIENT, &other, NODES),
        ask(stage, Some(&trusted), NODE_SERVING, &trusted, NODES),
        ask(stage, None, NODE_CLIENT, &trusted, NODES),
    ];
    let renewal = named(ask(stage, Some(&trusted), NODE_CLIENT, &trusted, NODES));
    assert_eq!(
        Peer::from_der(&wait_for_certificate(stage, &renewal)).unwrap().subject.name,
        trusted
    );
    for request in waiting.map(named) {
        assert!(!stage.get(&request).has("/status/conditions"), "{request}");
    }
}

fn old_requests_are_deleted(stage: &Stage<'_>) {
    let [recent, old] = [30, 61].map(|minutes| {
        let request = named(ask(stage, None, CLIENT, "ann", "dev"));
        let time = format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes));
        let denial = json!({"type": "Denied", "status": "True", "lastUpdateTime": time});
        stage.patch(&format!("{request}/approval"), &json!({"status": {"conditions": [denial]}}));
        request
    });
    stage.wait_until_gone(&old);
    stage.get(&recent);
}
