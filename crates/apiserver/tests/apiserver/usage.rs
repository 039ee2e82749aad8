//! `metrics.k8s.io`, from nodes that the test plays at the far end of their tunnels.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{Empty, StreamBody};
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{Api, PODS, RBAC, named, names, pod};
use crate::scopes::{set_scope, two_nodes, warnings};

const NODES: &str = "/apis/metrics.k8s.io/v1beta1/nodes";
const ALL_PODS: &str = "/apis/metrics.k8s.io/v1beta1/pods";
const OUR_PODS: &str = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods";

type Chunks = BoxStream<'static, Bytes>;

/// Opens the tunnel of `node`, and answers every request on it alike. Returns their count.
async fn play(
    api: &Api,
    node: &str,
    status: u16,
    answer: impl Fn() -> Chunks + Send + Sync + 'static,
) -> Arc<AtomicUsize> {
    let (near, far) = tokio::io::duplex(1 << 16);
    let pipeline = TowerToHyperService::new(api.server.connect_as_server());
    let serving = server::conn::http1::Builder::new().serve_connection(TokioIo::new(far), pipeline);
    tokio::spawn(serving.with_upgrades());
    let (mut sender, connection) =
        client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
    tokio::spawn(connection.with_upgrades());
    let request = Request::post(format!("/api/v1/nodes/{node}/tunnel"))
        .header("connection", "upgrade")
        .header("upgrade", "bulkhead-tunnel/1")
        .header("impersonate-user", format!("system:node:{node}"))
        .header("impersonate-group", "system:nodes");
    let accepted = sender.send_request(request.body(Empty::<Bytes>::new()).unwrap()).await.unwrap();
    let tunnel = hyper::upgrade::on(accepted).await.unwrap();

    let asked = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&asked);
    let agent = service_fn(move |request: Request<_>| {
        count.fetch_add(usize::from(request.uri().path() == "/usage"), Ordering::Relaxed);
        let body = StreamBody::new(answer().map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))));
        std::future::ready(Response::builder().status(status).body(body))
    });
    let builder = server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::spawn(builder.serve_connection(tunnel, agent));
    let probe = format!("/api/v1/nodes/{node}/tunnel?path=/");
    while api.admin.open("GET", &probe, Bytes::new()).await.status() != 200 {
        tokio::task::yield_now().await;
    }
    asked
}

fn saying(answer: &Value) -> impl Fn() -> Chunks + use<> {
    let text = Bytes::from(answer.to_string());
    move || stream::iter([text.clone()]).boxed()
}

/// A report in which the machine, and two containers of each of these pods, use `nanocores`.
async fn report(api: &Api, nanocores: u64, pods: &[&str]) -> Value {
    let usage = json!({"nanocores": nanocores, "memoryBytes": 2 << 20});
    let mut report = json!({"windowMillis": 1500, "node": usage, "pods": {}});
    for name in pods {
        let pod = api.admin.get(&format!("{PODS}/{name}")).await.expect(200);
        report["pods"][pod.uid()] = json!({"main": usage, "\u{1b}[2J": usage});
    }
    report
}

#[tokio::test]
async fn a_node_speaks_only_of_its_own_pods_and_a_caller_hears_only_of_what_it_may() {
    let api = Api::start().await;
    let daemon = api.bearer(&two_nodes(&api).await);
    api.admin.merge(&format!("{PODS}/web"), &json!({"metadata": {"labels": {"app": "web"}}})).await;
    api.admin.create(PODS, &pod("unplaced", "")).await;
    // Node a also claims to know of db, which is b's.
    play(&api, "a", 200, saying(&report(&api, 7, &["web", "agent-a", "db"]).await)).await;
    play(&api, "b", 200, saying(&report(&api, 9, &["db"]).await)).await;

    let all = api.admin.get(ALL_PODS).await.expect(200);
    assert_eq!(names(&all), ["agent-a", "db", "web"]);
    let usage = |cpu| json!({"cpu": cpu, "memory": "2048Ki"});
    assert_eq!(all["items"][1]["containers"], json!([{"name": "main", "usage": usage("9n")}]));
    let node = api.admin.get(&format!("{NODES}/a")).await.expect(200);
    assert_eq!((&node["usage"], node.text("/window")), (&usage("7n"), "1.5s"));
    assert_eq!(api.admin.names(&format!("{OUR_PODS}?labelSelector=app=web")).await, ["web"]);
    let elsewhere = OUR_PODS.replace("default", "kube-system");
    assert_eq!(api.admin.names(&elsewhere).await, [""; 0]);
    for (method, path, code) in [
        ("GET", format!("{OUR_PODS}/unplaced"), 404),
        ("GET", format!("{NODES}/absent"), 404),
        ("GET", format!("{OUR_PODS}?fieldSelector=spec.serviceAccountName=agent"), 400),
        ("GET", format!("{OUR_PODS}?watch=true"), 405),
        ("GET", format!("{OUR_PODS}/web/log"), 404),
        ("DELETE", format!("{OUR_PODS}/web"), 405),
    ] {
        api.admin.send(method, &path, "").await.expect(code);
    }

    let binding = json!({
        "metadata": {"name": "ann"},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": "ann"}],
    });
    api.admin.create(&format!("{RBAC}/namespaces/default/rolebindings"), &binding).await;
    let (ann, own_node) = (api.user("ann"), format!("{NODES}/a"));
    assert_eq!(ann.names(OUR_PODS).await.len(), 3);
    for path in [ALL_PODS, NODES, &elsewhere] {
        ann.get(path).await.expect(403);
    }
    for stranger in [api.anonymous(), api.user("bob"), api.node("a")] {
        stranger.get(OUR_PODS).await.expect(403);
        stranger.get(&own_node).await.expect(403);
    }

    // A DaemonSet's pod is held to its node, though it is bound to cluster-admin.
    for (path, code) in [
        (own_node, 200),
        (format!("{OUR_PODS}/web"), 200),
        (format!("{NODES}/b"), 404),
        (format!("{OUR_PODS}/db"), 404),
        (NODES.to_owned(), 403),
        (format!("{ALL_PODS}?fieldSelector=spec.nodeName=b"), 403),
    ] {
        daemon.get(&path).await.expect(code);
    }
    let own = ["agent-a", "web"];
    assert_eq!(daemon.names(&format!("{ALL_PODS}?fieldSelector=spec.nodeName=a")).await, own);
    let narrow = json!({"apiGroups": ["metrics.k8s.io"], "resources": ["*"], "read": "Narrow"});
    set_scope(&api, json!({"rules": [narrow]})).await;
    assert_eq!(daemon.names(ALL_PODS).await, own);
    assert_eq!(daemon.names(NODES).await, ["a"]);
}

#[tokio::test]
async fn a_node_that_answers_badly_costs_only_its_own_rows_and_all_callers_share_one_question() {
    let api = Api::start().await;
    let bad = ["absent", "babbling", "endless", "redirecting", "slow"];
    for node in bad.into_iter().chain(["good"]) {
        api.admin.create("/api/v1/nodes", &named(node)).await;
    }
    let sound = report(&api, 1, &[]).await;
    let asked = play(&api, "good", 200, saying(&sound)).await;
    play(&api, "babbling", 200, saying(&json!("hunter2"))).await;
    play(&api, "endless", 200, || stream::repeat(Bytes::from(vec![b' '; 4096])).boxed()).await;
    play(&api, "redirecting", 307, saying(&sound)).await;
    play(&api, "slow", 200, || stream::pending().boxed()).await;

    tokio::time::pause();
    for reply in join_all([(); 20].map(|()| api.admin.get(NODES))).await {
        assert!(warnings(&reply).contains("5 of 6 nodes"), "{reply:?}");
        assert_eq!(names(&reply.expect(200)), ["good"]);
    }
    assert_eq!(asked.load(Ordering::Relaxed), 1);
    let unreadable = "sent no report that can be read";
    let reasons =
        ["is not connected", unreadable, unreadable, unreadable, "did not answer in time"];
    for (node, why) in bad.into_iter().zip(reasons) {
        let refusal = api.admin.get(&format!("{NODES}/{node}")).await.expect(503);
        assert_eq!(refusal["message"], format!("the node {why}"));
    }
    tokio::time::sleep(Duration::from_secs(6)).await;
    api.admin.get(&format!("{NODES}/good")).await.expect(200);
    assert_eq!(asked.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_right_that_is_lost_while_a_node_measures_shows_nothing() {
    let api = Api::start().await;
    api.admin.create("/api/v1/nodes", &named("a")).await;
    api.grant("top", "ann", crate::api::rule(&["get", "list"], "nodes")).await;
    let (release, released) = tokio::sync::watch::channel(false);
    let sound = Bytes::from(report(&api, 1, &[]).await.to_string());
    let held = move || {
        let (mut released, sound) = (released.clone(), sound.clone());
        stream::once(async move { released.wait_for(|it| *it).await.map(|_| sound).unwrap() })
            .boxed()
    };
    let asked = play(&api, "a", 200, held).await;
    let revoke = async {
        while asked.load(Ordering::Relaxed) == 0 {
            tokio::task::yield_now().await;
        }
        api.admin.delete(&format!("{RBAC}/clusterrolebindings/top")).await.expect(200);
        release.send_replace(true);
    };
    let (ann, one) = (api.user("ann"), format!("{NODES}/a"));
    let (list, get, ()) = tokio::join!(ann.get(NODES), ann.get(&one), revoke);
    assert_eq!([list.code, get.code], [403; 2]);
}
