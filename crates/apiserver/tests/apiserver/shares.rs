//! Each caller is held to its share, and takes nothing from another's.

use std::convert::Infallible;
use std::sync::Arc;

use apiserver::{Pace, Share};
use bytes::Bytes;
use futures::{FutureExt, stream};
use http::Request;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use objects::meta::Meta;
use serde_json::json;
use tower::ServiceExt;

use crate::api::{Api, CONFIG_MAPS, Client, PODS, RBAC, Reply, named, pod, rule};
use crate::rationed::Rationed;
use crate::tokens::{bound_to, mint};

const ACCOUNT: &str = "system:serviceaccount:default:default";
const EVENTS: &str = "/api/v1/namespaces/default/events";

/// A bucket that hardly refills.
const fn just(burst: u64) -> Pace {
    Pace { per_second: 1, burst }
}

/// A server, and the tokens of one account's pods on two nodes.
async fn start(narrow: impl FnOnce(&mut Share)) -> (Api, [Client; 2]) {
    let api = Api::start_with(|config| narrow(&mut config.shares.pod)).await;
    api.grant("all", ACCOUNT, rule(&["*"], "*")).await;
    let pods = [token_on(&api, "a").await, token_on(&api, "b").await];
    (api, pods)
}

async fn token_on(api: &Api, node: &str) -> Client {
    let pod = api.admin.create(PODS, &pod(node, node)).await;
    api.bearer(&mint(&api.admin, "default", bound_to(&pod)).await)
}

#[track_caller]
fn assert_throttled(reply: Reply, why: &str) {
    let seconds = reply.headers.get("retry-after").map(|it| it.to_str().unwrap().parse::<u64>());
    let status = reply.expect(429);
    assert_eq!(status["reason"], "TooManyRequests");
    assert_eq!(status["details"]["retryAfterSeconds"], seconds.unwrap().unwrap());
    assert!(status.text("/message").contains(why), "{status}");
}

/// The first reply that is not `code`, and how many came before it.
async fn flood(client: &Client, code: u16) -> (usize, Reply) {
    for count in 0..1000 {
        let reply = client.get("/version").await;
        if reply.code != code {
            return (count, reply);
        }
    }
    panic!("the flood was never stopped");
}

#[tokio::test]
async fn a_flood_stops_its_account_on_its_node_whomever_it_impersonates() {
    let (api, [hog, other]) = start(|share| share.rate = just(10)).await;
    let (served, refusal) = flood(&hog, 200).await;
    assert!(served >= 10);
    assert_throttled(refusal, "too many requests");
    assert!(flood(&hog.with("impersonate-user", "ann"), 200).await.0 < 10);
    other.get("/version").await.expect(200);
    api.admin.get("/version").await.expect(200);
    let page = api.admin.get("/metrics").await.bytes;
    let sample = r#"bulkhead_requests_throttled_total{caller="pod",limit="rate"} 2"#;
    assert!(str::from_utf8(&page).unwrap().contains(sample));
}

#[tokio::test]
async fn a_caller_that_waits_as_it_is_told_is_served() {
    let (_api, [hog, _]) = start(|share| share.rate = just(10)).await;
    tokio::time::pause();
    let seconds = flood(&hog, 200).await.1.body["details"]["retryAfterSeconds"].as_u64().unwrap();
    tokio::time::advance(std::time::Duration::from_secs(seconds)).await;
    hog.get("/version").await.expect(200);
}

#[tokio::test]
async fn bad_credentials_are_throttled_and_shut_out_no_good_one() {
    let api = Api::start_with(|config| config.shares.stranger.rate = just(10)).await;
    let good = api.bearer(&mint(&api.admin, "default", json!({})).await);
    assert_throttled(flood(&api.bearer("junk"), 401).await.1, "too many requests");
    assert!(flood(&api.anonymous(), 200).await.0 < 10);
    good.get("/version").await.expect(200);
}

#[tokio::test]
async fn an_address_that_has_used_up_its_share_still_gets_health_checks() {
    let api = Api::start_with(|config| config.shares.stranger.requests = 0).await;
    for path in ["/healthz", "/livez", "/readyz?verbose"] {
        api.anonymous().get(path).await.expect(200);
    }
    for path in ["/version", "/readyz/ping"] {
        assert_throttled(api.anonymous().get(path).await, "too many requests open");
    }
}

#[tokio::test]
async fn whoever_may_do_everything_has_no_share_unless_a_node_holds_their_token() {
    let api = Api::start_with(|config| {
        (config.shares.user.watches, config.shares.pod.watches) = (0, 0);
    })
    .await;
    let user = api.bearer(&mint(&api.admin, "default", json!({})).await);
    let pod = token_on(&api, "a").await;
    api.grant("all", ACCOUNT, rule(&["*"], "*")).await;
    user.watch(CONFIG_MAPS, "").await;
    let watch = format!("{CONFIG_MAPS}?watch=1");
    assert_throttled(pod.get(&watch).await, "too many watches");
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/all")).await.expect(200);
    assert_throttled(user.get(&watch).await, "too many watches");
}

#[tokio::test]
async fn watches_count_until_they_close_and_leave_room_for_other_requests() {
    let (_api, [hog, other]) = start(|share| share.watches = 2).await;
    let (first, _second) = (hog.watch(CONFIG_MAPS, "").await, hog.watch(CONFIG_MAPS, "").await);
    assert_throttled(hog.get(&format!("{CONFIG_MAPS}?watch=1")).await, "too many watches");
    hog.get(CONFIG_MAPS).await.expect(200);
    other.watch(CONFIG_MAPS, "").await;
    drop(first);
    hog.watch(CONFIG_MAPS, "").await;
}

#[tokio::test]
async fn events_are_charged_by_how_much_they_grow_and_stop_nothing_else() {
    let (_api, [hog, other]) = start(|share| share.events = just(20_000)).await;
    let event = |name| {
        let about = json!({"kind": "Pod", "namespace": "default", "name": "a"});
        json!({"metadata": {"name": name}, "involvedObject": about, "message": "x".repeat(8000)})
    };
    hog.create(EVENTS, &event("one")).await;
    let one = format!("{EVENTS}/one");
    for count in 2..7 {
        hog.merge(&one, &json!({"count": count})).await.expect(200);
    }
    let copy = |to| json!({"op": "copy", "from": "/message", "path": to});
    let patch = json!([copy("/reason"), copy("/action")]).to_string();
    let patcher = hog.with("content-type", "application/json-patch+json");
    patcher.send("PATCH", &one, patch).await.expect(200);
    assert_throttled(hog.post(EVENTS, &event("two")).await, "too many Events");
    let newer = "/apis/events.k8s.io/v1/namespaces/default/events";
    assert_throttled(hog.post(newer, &named("two")).await, "too many Events");
    hog.create(CONFIG_MAPS, &named("kept")).await;
    other.create(EVENTS, &event("two")).await;
}

#[tokio::test]
async fn a_slow_sender_uses_up_its_own_bytes_and_no_seat() {
    let (_api, [hog, other]) = start(|share| (share.sent_bytes, share.seats) = (4 << 20, 1)).await;
    let stall = || {
        let body = StreamBody::new(stream::pending::<Result<Frame<Bytes>, Infallible>>());
        let request = Request::post(CONFIG_MAPS).header("authorization", &hog.headers[0].1);
        Box::pin(hog.connection.clone().oneshot(request.body(body).unwrap()))
    };
    let mut first = stall();
    assert!(futures::poll!(&mut first).is_pending());
    assert_eq!(stall().await.unwrap().status(), 429);
    hog.create(CONFIG_MAPS, &named("small")).await;
    other.create(CONFIG_MAPS, &named("other")).await;
    drop(first);
    assert!(stall().now_or_never().is_none());
}

#[tokio::test]
async fn a_caller_that_does_not_read_is_given_no_more_until_it_does() {
    let (api, [hog, other]) = start(|share| share.unread_bytes = 100_000).await;
    let large = json!({"metadata": {"name": "large"}, "data": {"a": "x".repeat(200_000)}});
    api.admin.create(CONFIG_MAPS, &large).await;
    let path = format!("{CONFIG_MAPS}/large");
    // As a connection does, whose client has no room for it.
    let unsent = hog.open("GET", &path, Bytes::new()).await.into_body().frame().await;
    assert_throttled(hog.get(&path).await, "unread");
    other.get(&path).await.expect(200);
    drop(unsent);
    hog.get(&path).await.expect(200);
    // A list that is larger than the share goes on as each piece is let go.
    let (mut list, mut bytes) = (hog.open("GET", CONFIG_MAPS, Bytes::new()).await.into_body(), 0);
    while let Some(piece) = list.frame().await {
        bytes += piece.unwrap().into_data().unwrap().len();
    }
    assert!(bytes > 200_000);
}

#[tokio::test]
async fn a_request_waits_for_its_callers_seat_and_is_judged_again_afterwards() {
    let mut store = None;
    let api = Api::start_with(|config| {
        let rationed = Rationed::new(&config.store, usize::MAX);
        (config.store, store) = (rationed.clone(), Some(rationed));
        config.shares.pod.seats = 1;
    })
    .await;
    let store: Arc<Rationed> = store.unwrap();
    api.grant("all", ACCOUNT, rule(&["*"], "*")).await;
    let (hog, other) = (token_on(&api, "a").await, token_on(&api, "b").await);
    let (gate, object) = (store.gate.lock().await, named("slow"));
    let (mut seated, mut queued) =
        (Box::pin(hog.post(CONFIG_MAPS, &object)), Box::pin(hog.get("/api/v1/namespaces/default")));
    assert!(futures::poll!(&mut seated).is_pending());
    assert!(futures::poll!(&mut queued).is_pending());
    other.get(CONFIG_MAPS).await.expect(200);
    drop((gate, seated));
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/all")).await.expect(200);
    // On a stalled machine its patience may have run out first.
    assert!([403, 429].contains(&queued.await.code));
}
