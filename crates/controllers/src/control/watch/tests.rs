use std::collections::VecDeque;
use std::convert::Infallible;

use http::Response;
use serde_json::json;
use tokio::sync::mpsc;

use super::*;

const LIST: &str = "limit=500";

fn pod(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version}, "spec": {"nodeName": "a"}})
}

fn page(name: &str, version: &str, next: &str) -> (u16, String) {
    let metadata = json!({"resourceVersion": version, "continue": next});
    (200, json!({"metadata": metadata, "items": [pod(name, "1")]}).to_string())
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": "\"system:serviceaccount:"})
}

/// What a watch reports, and how many denials, when its requests must end with these texts.
async fn follow(script: Vec<(&'static str, (u16, String))>, count: usize) -> (Vec<String>, usize) {
    let mut script = VecDeque::from(script);
    let server = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (ending, (code, body)) = script.pop_front().expect("no further request");
        let uri = request.uri().to_string();
        assert!(uri.starts_with("/api/v1/pods?fieldSelector=a%3Db&"), "{uri}");
        assert!(uri.ends_with(ending), "{uri} does not end with {ending}");
        let body = kube::client::Body::from(body.into_bytes());
        async move { Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap()) }
    });
    let (denials, denied) = mpsc::channel(8);
    let api = Api::new(
        kube::Client::new(server, ""),
        "tester",
        denials,
        mpsc::channel(1).0,
        crate::Queues::default(),
    );
    let node = |pod: &Value| Some(pod.text("/spec/nodeName").to_owned());
    let updates = api.watch_outline(Resource::PODS, "a=b", &Outline::of(&["/spec"]), node);
    let described = updates.take(count).map(|update| match update {
        Update::All(all) => Vec::from_iter(all.keys().map(Key::to_string)).join("+"),
        Update::One(key, node) => format!("{key} on {}", node.as_deref().unwrap_or("none")),
    });
    (described.collect().await, denied.len())
}

#[tokio::test(start_paused = true)]
async fn a_busy_server_is_asked_for_the_same_page_again() {
    let script = vec![
        (LIST, page("p", "5", "a/b")),
        ("continue=a%2Fb", (429, status(429).to_string())),
        ("continue=a%2Fb", page("q", "5", "")),
    ];
    assert_eq!(follow(script, 1).await.0, ["p+q"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_is_taken_up_without_a_list() {
    let script = vec![
        (LIST, page("p", "5", "")),
        ("Version=5", (200, event("ADDED", pod("q", "6")) + &event("BOOKMARK", pod("", "9")))),
        ("Version=9", (200, String::new())),
        ("Version=9", (200, event("DELETED", pod("p", "10")))),
    ];
    assert_eq!(follow(script, 3).await.0, ["p", "q on a", "p on none"]);
}

#[tokio::test(start_paused = true)]
async fn any_error_brings_a_new_list_and_only_a_refusal_is_a_denial() {
    for (answer, denials) in [
        ((200, event("ERROR", status(410))), 0),
        ((200, event("ERROR", status(403))), 1),
        ((403, status(403).to_string()), 1),
        ((200, r#"{"type":"ADDED","obj"#.into()), 0),
    ] {
        let script =
            vec![(LIST, page("p", "5", "")), ("Version=5", answer), (LIST, page("q", "9", ""))];
        assert_eq!(follow(script, 2).await, (vec!["p".into(), "q".into()], denials));
    }
}
