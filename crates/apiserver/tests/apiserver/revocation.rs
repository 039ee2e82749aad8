//! A request that waits is held to the rights that its caller has when it is answered.

use std::io;

use bytes::Bytes;
use futures::stream;
use http::Request;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use objects::meta::Meta;
use serde_json::json;
use tower::ServiceExt;

use crate::api::{Api, RBAC, SECRETS, named, rule};

#[tokio::test]
async fn a_right_that_is_lost_while_the_body_arrives_no_longer_counts() {
    let api = Api::start().await;
    api.admin.create(SECRETS, &named("db")).await;
    let review =
        json!({"spec": {"user": "bob", "nonResourceAttributes": {"verb": "get", "path": "/"}}});
    for (name, method, path) in [
        ("reader", "GET", format!("{SECRETS}/db")),
        ("reviewer", "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews".to_owned()),
    ] {
        api.grant(name, "ann", rule(&["get", "create"], "*")).await;
        let bytes = Bytes::from(review.to_string());
        assert!(api.user("ann").send(method, &path, bytes.clone()).await.code < 300);

        let admin = api.admin.clone();
        let body = StreamBody::new(stream::once(async move {
            admin.delete(&format!("{RBAC}/clusterrolebindings/{name}")).await.expect(200);
            Ok::<_, io::Error>(Frame::data(bytes))
        }));
        let request = Request::builder().method(method).uri(path).header("impersonate-user", "ann");
        let reply = api.admin.connection.clone().oneshot(request.body(body).unwrap()).await;
        assert_eq!(reply.unwrap().status(), 403, "{name}");
    }
}

#[tokio::test]
async fn a_get_that_waits_for_a_version_past_its_revocation_is_refused() {
    let api = Api::start().await;
    api.grant("reader", "ann", rule(&["get"], "secrets")).await;
    let last: u64 =
        api.admin.create(SECRETS, &named("db")).await.resource_version().parse().unwrap();
    let (ann, binding) = (api.user("ann"), format!("{RBAC}/clusterrolebindings/reader"));
    ann.get(&format!("{SECRETS}/db?resourceVersion={last}")).await.expect(200);

    let next = format!("{SECRETS}/db?resourceVersion={}", last + 1);
    let (reply, _) = tokio::join!(biased; ann.get(&next), api.admin.delete(&binding));
    reply.expect(403);
}

#[tokio::test]
async fn a_long_list_breaks_off_in_any_form_when_its_reader_loses_the_right() {
    let api = Api::start().await;
    for name in ["a", "b", "c"] {
        let noise = String::from_iter((0..100_000).map(|_| fastrand::alphanumeric()));
        api.admin.create(SECRETS, &json!({"metadata": {"name": name}, "data": {"k": noise}})).await;
    }
    api.grant("reader", "ann", rule(&["list"], "secrets")).await;
    let mut begun = Vec::new();
    for (header, value) in [
        ("accept", "application/json"),
        ("accept", "application/yaml"),
        ("accept-encoding", "gzip"),
    ] {
        let ann = api.user("ann").with(header, value);
        assert!(ann.get(SECRETS).await.bytes.len() > 200_000, "{value}");
        let mut body = ann.open("GET", SECRETS, Bytes::new()).await.into_body();
        body.frame().await.unwrap().unwrap();
        begun.push((value, body));
    }
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/reader")).await.expect(200);
    for (form, mut body) in begun {
        assert!(matches!(body.frame().await, Some(Err(_))), "{form}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_watch_hears_of_a_write_that_its_revocation_beat() {
    let api = Api::start().await;
    let revision = |object: &serde_json::Value| object.resource_version().parse::<u64>().unwrap();
    api.admin.create(SECRETS, &named("db")).await;
    for round in 0..30 {
        let name = format!("reader-{round}");
        api.grant(&name, "ann", rule(&["watch"], "secrets")).await;
        let mut watch = api.user("ann").watch(SECRETS, "").await;
        watch.expect("ADDED db").await;
        let heard = tokio::spawn(async move {
            let mut last = 0;
            while let Some(event) = watch.next().await.filter(|event| event["type"] != "ERROR") {
                last = revision(&event["object"]);
            }
            last
        });
        let write = async |count: usize| {
            let patch = json!({"stringData": {"key": format!("{round}-{count}")}});
            api.admin.merge(&format!("{SECRETS}/db"), &patch).await.expect(200);
        };
        let keep_writing = async {
            for count in 0.. {
                write(count).await;
                if heard.is_finished() {
                    break;
                }
            }
        };
        let revoke = async {
            for _ in 0..round % 5 {
                api.admin.merge(&format!("{SECRETS}/db"), &json!({})).await.expect(200);
            }
            let binding = format!("{RBAC}/clusterrolebindings/{name}");
            revision(&api.admin.merge(&binding, &json!({"subjects": null})).await.expect(200))
        };
        let ((), revoked) = tokio::join!(keep_writing, revoke);
        let last = heard.await.unwrap();
        assert!(last < revoked, "round {round}: revision {last} came after {revoked}");
    }
}
