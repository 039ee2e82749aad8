//! The client and the messages, against real etcd.

use std::convert::Infallible;

use store::etcd::proto::*;
use store::etcd::{Client, Connection, Failure, Password};
use testkit::etcd::{Etcd, Options};
use testkit::{isolation, need};
use tonic::body::Body;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Status};

pub(crate) fn as_user(etcd: &Etcd, user: &str) -> Connection {
    let password = Password { user: user.into(), password: Etcd::PASSWORD.into() };
    Connection { endpoints: etcd.endpoints(), password: Some(password), ..Connection::default() }
}

#[tokio::test]
async fn a_client_logs_in_when_asked_renews_its_token_and_passes_over_dead_endpoints() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options::default()));
    etcd.add_tenant("ann", "/ann/");
    let mut connection = as_user(&etcd, "ann");
    let [closed] = testkit::stock::free_ports();
    connection.endpoints.insert(0, format!("http://127.0.0.1:{closed}"));
    let client = Client::new(&connection).unwrap();
    client.call(PutRequest::new("/other", "1")).await.unwrap();

    etcd.enable_authentication();
    client.call(PutRequest::new("/ann/a", "1")).await.unwrap();
    let refusal = client.call(PutRequest::new("/other", "2")).await.unwrap_err();
    assert!(refusal.says("permission denied"), "{refusal}");

    // Changing a password ends the user's tokens, even if it is the same one.
    let root = Client::new(&as_user(&etcd, "root")).unwrap();
    let change = |password: &str| AuthUserChangePasswordRequest {
        name: "ann".into(),
        password: password.into(),
        ..Default::default()
    };
    root.call(change(Etcd::PASSWORD)).await.unwrap();
    let create =
        WatchCreateRequest { key: "/ann/a".into(), start_revision: 1, ..Default::default() };
    let (_requests, mut events) =
        client.stream(WatchRequest::from(WatchAction::Create(create))).await.unwrap();
    assert!(events.message().await.unwrap().unwrap().created);
    let event = events.message().await.unwrap().unwrap().events.remove(0);
    assert_eq!((event.kind(), event.kv.unwrap().value), (EventType::Put, "1".into()));

    root.call(change("another")).await.unwrap();
    let refusal = client.call(RangeRequest::key("/ann/a")).await.unwrap_err();
    assert!(refusal.says("authentication failed"), "{refusal}");
}

#[tokio::test]
async fn a_certificate_names_the_user_and_a_stranger_is_not_trusted() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options { tls: true, ..Options::default() }));
    etcd.add_tenant("ann", "/ann/");
    etcd.enable_authentication();
    let [certificate, key] = etcd.certificate("ann");
    let mut connection = Connection {
        endpoints: etcd.endpoints(),
        ca_file: Some(etcd.ca_file()),
        cert_file: Some(certificate.clone()),
        key_file: Some(key),
        password: None,
    };
    let client = Client::new(&connection).unwrap();
    client.call(PutRequest::new("/ann/a", "1")).await.unwrap();
    assert!(client.call(RangeRequest::key("/bob/a")).await.unwrap_err().says("permission denied"));

    connection.ca_file = Some(certificate);
    let client = Client::new(&connection).unwrap().with_patience(Default::default());
    let failure = client.call(PutRequest::new("/ann/a", "2")).await.unwrap_err();
    assert!(matches!(failure, Failure::Unreachable(_)), "{failure:?}");
    assert!(failure.to_string().contains("certificate"), "{failure}");
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_before_anything_is_sent() {
    let refusal = |endpoint: &str| {
        let connection = Connection { endpoints: vec![endpoint.into()], ..Connection::default() };
        Client::new(&connection).err().map(|error| error.to_string()).unwrap_or_default()
    };
    for endpoint in
        ["", "localhost:1", "http://localhost", "ftp://localhost:1", "http://localhost:1/a"]
    {
        assert!(refusal(endpoint).contains("is not an etcd endpoint"), "{endpoint}");
    }
    assert!(refusal("https://localhost:1").contains("needs a CA file"));
    assert_eq!(refusal("http://localhost:1"), "");
}

/// The URL of a member that has one answer to every call.
fn member_that_says(status: Status) -> String {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let answer = tower::service_fn(move |_| {
        std::future::ready(Ok::<_, Infallible>(status.clone().into_http::<Body>()))
    });
    tokio::spawn(async move { Server::builder().serve_with_incoming(answer, incoming).await });
    url
}

#[tokio::test]
async fn a_write_goes_to_the_next_member_only_if_the_first_cannot_have_made_it() {
    need!(isolation::enter());
    let etcd = need!(Etcd::start(Options::default()));
    for (code, words, goes_on) in [
        (Code::Unavailable, "rpc not supported for learner", true),
        (Code::FailedPrecondition, "rpc not supported for learner", true),
        (Code::FailedPrecondition, "not capable", true),
        (Code::Unknown, "too many requests", true),
        (Code::Unavailable, "no leader", true),
        (Code::Unavailable, "request timed out", false),
        (Code::Unavailable, "leader changed", false),
        (Code::PermissionDenied, "permission denied", false),
    ] {
        let first = member_that_says(Status::new(code, format!("etcdserver: {words}")));
        let endpoints = [vec![first], etcd.endpoints()].concat();
        let client = Client::new(&Connection { endpoints, ..Connection::default() }).unwrap();
        let outcome = client.call(PutRequest::new("a", "1")).await;
        assert_eq!(outcome.is_ok(), goes_on, "{code:?} {words}: {outcome:?}");
    }
}
