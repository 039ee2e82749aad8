//! A stand-in for an agent, whose answers are not an agent's. No runtime takes part.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::TcpListener;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::TokioExecutor;
use objects::meta::Meta;
use serde_json::json;
use testkit::client::Protocol;
use testkit::cluster::Cluster;
use testkit::{isolation, need, wait};

use super::{V4, exec, exec_path};
use crate::BULKHEAD;
use crate::credentials::{self, ENROLMENTS};
use crate::fixtures::{PODS, assert_says};

const ELSEWHERE: &str = "127.0.0.1:8099";

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let status = if request.uri().path().contains("/redirected/") { 307 } else { 200 };
    let response = Response::builder().status(status).header("set-cookie", "from=node");
    let response = response.header("location", format!("http://{ELSEWHERE}/"));
    Ok(response.body("\x1b[2Jnot a frame".into()).unwrap())
}

#[test]
fn a_nodes_redirects_headers_raw_bytes_and_excess_reach_nobody() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let (admin, elsewhere) = (cluster.admin(), TcpListener::bind(ELSEWHERE).unwrap());
    admin.post(ENROLMENTS, &json!({"metadata": {"name": "odd"}})).ok();
    admin
        .post(
            "/api/v1/namespaces/default/serviceaccounts",
            &json!({"metadata": {"name": "default"}}),
        )
        .ok();
    for name in ["redirected", "garbled"] {
        let spec = json!({"nodeName": "odd", "containers": [{"name": "app", "image": "any"}]});
        admin.post(PODS, &json!({"metadata": {"name": name}, "spec": spec})).ok();
    }
    let node = credentials::holder(&cluster, &credentials::of_node(&admin, "odd"));
    let node = node.with_protocol(Protocol::Http1);
    let tunnel = node.request("POST", "/api/v1/nodes/odd/tunnel").upgrade("bulkhead-tunnel/1");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let agent = http2::Builder::new(TokioExecutor::new());
    runtime.spawn(agent.serve_connection(tunnel.unwrap(), service_fn(answer)));
    wait::until("the tunnel", || admin.get(&format!("{PODS}/garbled/log")).status == 200);

    let refused = |path: String| *admin.socket(&path, V4).err().unwrap();
    for reply in [
        admin.get(&format!("{PODS}/redirected/log")),
        refused(exec_path("redirected", "stdout=1", "true")),
        refused(format!("{PODS}/redirected/attach?stdout=1")),
        refused(format!("{PODS}/redirected/portforward?ports=80")),
    ] {
        assert_eq!(reply.status, 503);
        assert_says(reply.json().text("/message"), &["307", "not a frame"]);
        assert!(!reply.json().text("/message").contains('\x1b'));
        assert!(
            !reply.headers.contains_key("location") && !reply.headers.contains_key("set-cookie")
        );
    }
    assert!(!admin.get(&format!("{PODS}/garbled/log")).headers.contains_key("set-cookie"));
    let log = |limit| admin.get(&format!("{PODS}/garbled/log?limitBytes={limit}")).text();
    assert_eq!([log(7), log(100)], ["\x1b[2Jnot", "\x1b[2Jnot a frame"]);
    let [_, output, _, status] = exec(&admin, "garbled", "stdout=1", "true", V4).rest();
    assert_eq!(output, "");
    assert_says(&status, &["Failure", "cannot reach the container"]);
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
