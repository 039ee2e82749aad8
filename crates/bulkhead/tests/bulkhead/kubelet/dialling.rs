//! Whom the server takes for a kubelet, and what the certificates of that exchange are good for.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use authority::{Authority, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use policy::Identity;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::machines::{HOME, Network};
use testkit::need;
use testkit::webhook::{Answer, Webhook, self_signed};

use super::{client_like, join};
use crate::BULKHEAD;
use crate::fixtures::{PODS, assert_says, client_command, succeed};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Joins, and gets a serving certificate and its key as a kubelet does: for the server's own address.
fn certified(cluster: &Cluster, node: &str) -> [String; 2] {
    let folder = cluster.scratch().join(node);
    join(cluster, node, &folder);
    let mut parameters = CertificateParams::new([HOME.to_string()]).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    parameters.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let key = KeyPair::generate().unwrap();
    let spec = json!({
        "request": BASE64_STANDARD.encode(parameters.serialize_request(&key).unwrap().pem().unwrap()),
        "signerName": "kubernetes.io/kubelet-serving",
        "usages": ["digital signature", "server auth"],
    });
    let client = Client::from_kubeconfig(&folder.join("node.kubeconfig"));
    let request =
        client.post(REQUESTS, &json!({"metadata": {"generateName": "csr-"}, "spec": spec}));
    let path = format!("{REQUESTS}/{}", request.ok().name());
    let issued = client.wait_for(&path, "issued", |it| it.has("/status/certificate"));
    let certificate = BASE64_STANDARD.decode(issued.text("/status/certificate")).unwrap();
    [String::from_utf8(certificate).unwrap(), key.serialize_pem()]
}

fn serve(credential: &[String; 2]) -> Webhook {
    Webhook::showing(&format!("{HOME}:0"), credential, |_, _| Answer::Json("a line".into()))
}

/// Has `node`, which runs `pod`, say that its kubelet is at this port of the test's own address.
fn place(admin: &Client, node: &str, pod: &str, port: u16) {
    let spec =
        json!({"nodeName": node, "containers": [{"name": "main", "image": "example.test/app"}]});
    admin.post("/api/v1/nodes", &json!({"metadata": {"name": node}}));
    admin.post(PODS, &json!({"metadata": {"name": pod}, "spec": spec}));
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": HOME}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    });
    admin.merge(&format!("/api/v1/nodes/{node}/status"), &json!({"status": status})).ok();
}

/// The outcomes of a log and of an exec, where the node `a` reports this port.
fn dial(admin: &Client, port: u16) -> [(u16, String); 2] {
    place(admin, "a", "web", port);
    let upgrading = admin.with_protocol(testkit::client::Protocol::Http1);
    let exec = upgrading.request("POST", &format!("{PODS}/web/exec?command=ls&stdout=true"));
    let exec = exec.header("connection", "Upgrade").header("upgrade", "SPDY/3.1");
    let exec = exec.header("x-stream-protocol-version", "v4.channel.k8s.io");
    [admin.get(&format!("{PODS}/web/log")), exec.send()].map(|reply| (reply.status, reply.text()))
}

#[track_caller]
fn assert_refused(admin: &Client, server: &Webhook, why: &str) {
    for (status, text) in dial(admin, server.port()) {
        assert_eq!(status, 503, "{text}");
        assert_says(&text, &[why]);
    }
}

#[test]
fn only_a_certificate_for_the_nodes_name_and_enrolment_is_taken_and_no_redirect() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node"]);
    let admin = cluster.admin();
    let [own, others] = ["a", "b"].map(|node| certified(&cluster, node));

    let honest = serve(&own);
    assert_eq!(dial(&admin, honest.port())[0], (200, "\"a line\"".to_owned()));
    assert_eq!(honest.take_asked()[0].0, "/containerLogs/default/web/main");
    let unsigned = self_signed(&[&HOME.to_string()]);
    for (credential, why) in [(&others, "for another node"), (&unsigned, "of this cluster")] {
        let impostor = serve(credential);
        assert_refused(&admin, &impostor, why);
        assert!(impostor.take_asked().is_empty());
    }
    // A closed port, another protocol and a foreign certificate cannot be told apart.
    let bind = || TcpListener::bind((HOME, 0)).unwrap();
    let (foreign, plain) = (serve(&unsigned), bind());
    let ports = [bind().local_addr().unwrap().port(), plain.local_addr().unwrap().port()];
    let hanging_up = thread::spawn(move || plain.incoming().take(2).for_each(drop));
    for port in ports {
        assert_eq!(dial(&admin, port), dial(&admin, foreign.port()));
    }
    hanging_up.join().unwrap();
    let elsewhere = format!("https://{HOME}:{}/", honest.port());
    let redirect = move |_: &str, _: &Value| Answer::Redirect(elsewhere.clone());
    assert_refused(&admin, &Webhook::showing(&format!("{HOME}:0"), &own, redirect), "307");

    // Though it names the server's address, no client of the cluster takes it for the server.
    let posing = json!({"server": format!("https://{HOME}:{}", honest.port())});
    let posing = client_like(&cluster.kubeconfig(), &posing, &json!({}));
    let failure = posing.request("GET", "/").try_send().unwrap_err();
    assert_says(&format!("{failure:?}"), &["UnknownIssuer"]);

    succeed(&mut client_command(&cluster, &["revoke", "a"]));
    let next = certified(&cluster, "a");
    assert_refused(&admin, &honest, "the node has been revoked");
    assert!(honest.take_asked().is_empty());
    assert_eq!(dial(&admin, serve(&next).port())[0].0, 200);

    // A node that did not join as a kubelet cannot have the server dial anything.
    succeed(&mut client_command(&cluster, &["revoke", "a"]));
    succeed(&mut client_command(&cluster, &["invite", "a"]));
    assert_refused(&admin, &honest, "agent is not connected");
}

#[test]
fn a_kubelets_summary_counts_for_its_own_pods_and_a_bad_one_costs_only_its_rows() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node"]);
    let admin = cluster.admin();
    let nodes = ["good", "large", "odd"];
    let credentials = nodes.map(|node| certified(&cluster, node));
    nodes.iter().for_each(|node| place(&admin, node, node, 1));
    let sampled = |name: &str| json!({"name": name, "cpu": {"usageNanoCores": 7}, "memory": {"workingSetBytes": 2 << 20}});
    let pods = nodes.map(|name| {
        let uid = admin.get(&format!("{PODS}/{name}")).ok().uid().to_owned();
        json!({"podRef": {"uid": uid}, "containers": [sampled("main"), sampled("absent"), {}]})
    });
    let summaries = [
        json!({"node": sampled(""), "pods": pods}),
        json!({"node": sampled(&"x".repeat(512 << 10)), "pods": pods}),
        json!({"node": [], "pods": 7}),
    ];
    let start = |((node, credential), summary): ((&str, &[String; 2]), Value)| {
        let answer = move |_: &str, _: &Value| Answer::Json(summary.clone());
        let kubelet = Webhook::showing(&format!("{HOME}:0"), credential, answer);
        place(&admin, node, node, kubelet.port());
        kubelet
    };
    let kubelets = Vec::from_iter(nodes.into_iter().zip(&credentials).zip(summaries).map(start));

    let usage = json!({"cpu": "7n", "memory": "2048Ki"});
    let [machines, pods] = ["nodes", "pods"]
        .map(|kind| admin.get(&format!("/apis/metrics.k8s.io/v1beta1/{kind}")).ok());
    for list in [&machines, &pods] {
        assert_eq!(Vec::from_iter(list.items("/items").iter().map(Meta::name)), ["good"]);
    }
    assert_eq!(machines["items"][0]["usage"], usage);
    assert_eq!(pods["items"][0]["containers"], json!([{"name": "main", "usage": usage}]));
    assert!(kubelets.iter().all(|it| it.take_asked()[0].0 == "/stats/summary"));
}

#[test]
fn the_certificate_for_dialling_opens_one_kubelet_and_nothing_else() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node", "--no-controllers"]);
    let (admin, name) = (cluster.admin(), Identity::dialler("a").name);
    for (resource, subresource, node, is_allowed) in [
        ("nodes", "proxy", "a", true),
        ("nodes", "stats", "a", true),
        ("nodes", "proxy", "b", false),
        ("nodes", "", "a", false),
        ("secrets", "", "a", false),
    ] {
        let asked =
            json!({"verb": "get", "resource": resource, "subresource": subresource, "name": node});
        let review =
            admin.post(REVIEWS, &json!({"spec": {"user": name, "resourceAttributes": asked}}));
        assert_eq!(review.ok().flag("/status/allowed"), is_allowed, "{asked}");
    }

    let authority = Authority::open(cluster.data_dir().join("keys")).unwrap();
    let subject = Subject { name, groups: Vec::new() };
    let credential = authority.issue_kubelet_client(&subject, Duration::from_hours(1)).unwrap();
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(credential.certificate_pem),
        "client-key-data": BASE64_STANDARD.encode(credential.key_pem.expose()),
    });
    let dialler = client_like(&cluster.kubeconfig(), &json!({}), &user);
    assert!(admin.answers("/version") && !dialler.answers("/version"));
}
