//! Each way that joining fails has its own message, and what may pass is waited for.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use authority::invitation::Invitation;
use objects::meta::Meta;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection};
use serde_json::json;
use testkit::cluster::{Cluster, NODE};
use testkit::machines::{HOME, Network};
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use super::{invite, join, machine};
use crate::BULKHEAD;
use crate::credentials::{self, ENROLMENTS};
use crate::fixtures::{
    Busybox, PODS, assert_says, client_command, create_secret, refusal, succeed,
};

const SERVER: &str = "https://127.0.0.1:6443";

/// Listens on loopback for as long as the test runs, and returns the address as a server's.
fn serve(answer: impl Fn(&mut TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        // Closing one with unread bytes would reset it, and could lose the answer.
        let _open = Vec::from_iter(listener.incoming().flatten().map(|mut stream| {
            answer(&mut stream);
            stream
        }));
    });
    address
}

/// A server for which it is the year 2090, and the token of its cluster.
fn server_in_the_future() -> (String, String) {
    let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
    let mut serving = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    serving.not_before = rcgen::date_time_ymd(2090, 1, 1);
    let chain = vec![serving.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap().der().clone()];
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = Arc::new(tls.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap());
    let server =
        serve(move |stream| drop(ServerConnection::new(tls.clone()).unwrap().complete_io(stream)));
    let secret = Invitation::new_secret().unwrap();
    let invitation = Invitation { node: "edge".into(), enrolment: "uid".into(), secret, ca_pem };
    (server, invitation.to_token().expose().clone())
}

#[test]
fn join_says_what_is_wrong_and_outlasts_what_may_pass() {
    need!(isolation::enter());
    let mut cluster =
        Cluster::new(BULKHEAD, &["--no-node", "--no-controllers", "--tls-san=127.0.0.3"]);
    cluster.listen_on("0.0.0.0:6443");
    cluster.up();
    let (withdrawn, token) = (invite(&cluster, &["edge"]), invite(&cluster, &["edge"]));
    let brief = invite(&cluster, &["brief", "--expires-in=1"]);
    wait::until("the token to expire", || {
        cluster.admin().with_token(&brief).get("/api").status == 401
    });
    let (future, foreign) = server_in_the_future();
    let plain = serve(|stream| drop(stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")));

    let edge = machine();
    for (server, token, expected) in [
        (SERVER, "", "has joined no cluster"),
        (SERVER, "abcdef.0123456789abcdef", "not a join token"),
        (SERVER, &token[..token.len() - 1], "mistyped"),
        (SERVER, &withdrawn, "withdrawn"),
        (SERVER, &brief, "expired at"),
        (SERVER, &foreign, "not this node's cluster"),
        ("https://127.0.0.2:6443", &token, "--tls-san"),
        (&plain, &token, "does not speak TLS"),
    ] {
        let line = refusal(&mut join(&edge, &["--server", server, "--token", token]));
        assert_says(&line, &[expected]);
        assert!(token.is_empty() || !line.contains(token));
    }
    let mut early = Process::spawn(&mut join(&edge, &["--server", &future, "--token", &foreign]));
    assert_says(&early.wait_for_line("still trying"), &["not valid yet", "set the clock"]);
    early.signal(Signal::INT);
    assert_eq!(early.finish().code, Some(0));

    // One of its servers is no server, and the other is down.
    cluster.stop(Signal::TERM);
    let servers = format!("{plain},https://127.0.0.3:6443");
    let mut agent =
        Process::spawn(join(&edge, &["--server", &servers]).env("BULKHEAD_TOKEN", &token));
    agent.wait_for_line("127.0.0.3:6443 cannot be reached");
    cluster.listen_on("0.0.0.0:6443");
    cluster.up();
    agent.wait_for_line("Running as node edge");
    assert_says(&refusal(&mut join(&edge, &[])), &["is using"]);
    agent.signal(Signal::TERM);
    agent.finish();

    assert_says(
        &refusal(&mut join(&machine(), &["--server", SERVER, "--token", &token])),
        &["already been used"],
    );
    let before = fs::read(edge.node_kubeconfig()).unwrap();
    assert_says(
        &refusal(&mut join(&edge, &["--token", &invite(&cluster, &["other"])])),
        &["another node"],
    );
    // A later start explains itself as the first did, and keeps the servers that it knows.
    assert_says(&refusal(&mut join(&edge, &["--server", &plain])), &["does not speak TLS"]);
    assert_eq!(fs::read(edge.node_kubeconfig()).unwrap(), before);
    let mut early = Process::spawn(&mut join(&edge, &["--server", &future]));
    assert_says(&early.wait_for_line("still trying"), &["not valid yet", "set the clock"]);
    early.signal(Signal::TERM);
    assert_eq!(early.finish().code, Some(0));
    // Its own spent token does no harm, and new servers are taken up.
    let _agent = Process::spawn(&mut join(&edge, &["--server", SERVER, "--token", &token]));
    cluster.admin().wait_for("/api/v1/nodes/edge", "Ready", |node| node.condition_holds("Ready"));

    for (arguments, expected) in [
        (&["revoke", "absent"][..], "no node absent"),
        (&["revoke", "other", "--list"], "no node other"),
        (&["invite", "a", "--taint=k:Sometimes"], "spec.taints[0].effect"),
        (&["invite", "a", "--label=k=1", "--label=k=2"], "given twice"),
    ] {
        assert_says(&refusal(&mut client_command(&cluster, arguments)), &[expected]);
    }
}

#[test]
fn a_node_whose_address_is_taken_says_so_and_runs_pods_without_it() {
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let (admin, edge) = (cluster.admin(), machine());
    let addresses = json!([{"type": "InternalIP", "address": HOME}]);
    admin
        .post(
            "/api/v1/nodes",
            &json!({"metadata": {"name": "first"}, "status": {"addresses": addresses}}),
        )
        .ok();
    let flags = [
        "--server",
        &format!("https://{}", admin.address()),
        "--token",
        &invite(&cluster, &["edge"]),
    ];
    let mut agent = Process::spawn(&mut join(&edge, &flags));
    agent.wait_for_line("is another node's");
    let node = admin.wait_for("/api/v1/nodes/edge", "Ready", |node| node.condition_holds("Ready"));
    assert_eq!(node["status"]["addresses"], json!([{"type": "Hostname", "address": "edge"}]));

    create_secret(&admin, "own", "value");
    let mut pod = busybox.pod("host", "own", "true");
    (pod["spec"]["nodeName"], pod["spec"]["hostNetwork"]) = (json!("edge"), json!(true));
    admin.post(PODS, &pod).ok();
    assert!(!cluster.wait_for_pod("default", "host").has("/status/podIP"));
}

#[test]
fn the_local_node_is_enrolled_anew_after_a_revocation_and_takes_no_joined_nodes_name() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-controllers"]);
    let stolen = credentials::of_node(&cluster.admin(), NODE);
    let status = |cluster: &Cluster| credentials::holder(cluster, &stolen).get("/api").status;
    cluster.stop(Signal::TERM);
    cluster.up();
    assert_eq!(status(&cluster), 200);

    succeed(&mut client_command(&cluster, &["revoke", NODE]));
    cluster.process().wait_for_line("has been revoked");
    cluster.stop(Signal::TERM);
    cluster.up();
    let enrolment = cluster.admin().get(&format!("{ENROLMENTS}/{NODE}")).ok();
    assert_eq!(credentials::certificate_in(&cluster.node_kubeconfig()).uid, enrolment.uid());
    assert_eq!(status(&cluster), 401);

    succeed(&mut client_command(&cluster, &["revoke", NODE]));
    invite(&cluster, &[NODE]);
    cluster.stop(Signal::TERM);
    assert_says(&refusal(&mut cluster.command()), &["on another machine", "--node-name"]);
}
