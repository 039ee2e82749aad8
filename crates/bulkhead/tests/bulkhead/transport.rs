//! Who gets through to the server, and over what.

use std::io::{Read, Write};
use std::net::TcpStream;

use http::Version;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use testkit::client::Protocol;
use testkit::cluster::Cluster;
use testkit::{isolation, need};

use crate::BULKHEAD;

#[test]
fn anonymous_callers_get_health_and_version_and_nothing_else() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let (admin, anonymous) = (cluster.admin(), cluster.admin().anonymous());
    for path in ["/readyz", "/livez", "/healthz", "/version"] {
        assert_eq!(anonymous.get(path).status, 200, "{path}");
    }
    for path in ["/api", "/apis", "/openapi/v3", "/api/v1/secrets", "/api/v1/namespaces/default"] {
        assert_eq!(anonymous.get(path).status, 403, "{path}");
        assert_eq!(admin.get(path).status, 200, "{path}");
    }
    assert_eq!(admin.with_token("not-a-token").get("/api").status, 401);
}

#[test]
fn requests_and_watches_work_over_both_versions_of_http() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let path = "/api/v1/namespaces/default/configmaps";
    for (protocol, version, name) in
        [(Protocol::Http1, Version::HTTP_11, "one"), (Protocol::Http2, Version::HTTP_2, "two")]
    {
        let client = cluster.admin().with_protocol(protocol);
        let mut watch = client.watch(&format!("{path}?watch=1&fieldSelector=metadata.name={name}"));
        let created = client.post(path, &json!({"metadata": {"name": name}}));
        assert_eq!((created.status, created.version), (201, version));
        assert_eq!(watch.next(), Some(json!({"type": "ADDED", "object": created.json()})));
    }
}

#[test]
fn plain_http_is_not_served() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let admin = cluster.admin();
    let mut connection = TcpStream::connect(admin.address()).unwrap();
    connection.write_all(b"GET /version HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = Vec::new();
    let _ = connection.read_to_end(&mut reply);
    assert!(!String::from_utf8_lossy(&reply).contains("gitVersion"));
    assert!(admin.get("/version").text().contains("gitVersion"));
}

#[test]
fn certificate_of_another_cluster_proves_nothing() {
    need!(isolation::enter());
    let [ours, theirs] = [(); 2].map(|()| Cluster::start(BULKHEAD, &["--no-node"]));
    let read = |cluster: &Cluster| {
        let text = std::fs::read(cluster.kubeconfig()).unwrap();
        objects::codec::manifests(&text).unwrap().remove(0).value
    };
    let mut mixed = read(&ours);
    mixed["users"] = read(&theirs)["users"].take();
    let path = ours.scratch().join("mixed.kubeconfig");
    std::fs::write(&path, mixed.to_string()).unwrap();
    assert!(!testkit::client::Client::from_kubeconfig(&path).answers("/api/v1/secrets"));
    assert!(ours.admin().answers("/api/v1/secrets"));
}

#[test]
fn serving_certificate_names_the_listen_address_and_the_standard_names() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let mut command = std::process::Command::new(BULKHEAD);
    command.args(["up", "--no-node", "--listen", "127.0.0.7:0", "--data-dir"]);
    cluster.up_with(command.arg(cluster.data_dir()));
    let kubectl = need!(cluster.kubectl());
    let is_valid = |name| kubectl.run(&["--tls-server-name", name, "get", "--raw=/readyz"]).code;
    for name in ["127.0.0.7", "localhost", "127.0.0.1", "10.96.0.1", "kubernetes.default.svc"] {
        assert_eq!(is_valid(name), Some(0), "{name}");
    }
    assert_eq!(is_valid("other.example"), Some(1));
}

#[test]
fn a_client_that_would_take_p384_gets_the_cheaper_key_exchange() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(cluster.data_dir().join("keys/ca.crt")).unwrap())
        .unwrap();
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let offered = &config.crypto_provider().kx_groups;
    assert!(offered.iter().any(|group| group.name() == rustls::NamedGroup::secp384r1));

    let name = "localhost".try_into().unwrap();
    let mut session = rustls::ClientConnection::new(config.into(), name).unwrap();
    session.complete_io(&mut TcpStream::connect(cluster.admin().address()).unwrap()).unwrap();
    let group = session.negotiated_key_exchange_group().unwrap();
    assert_eq!(group.name(), rustls::NamedGroup::X25519);
}
