//! One call of gRPC's standard health service.

use std::net::SocketAddr;

use bytes::{BufMut, Bytes};
use http::header::{CONTENT_TYPE, TE};
use http::{Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::core::v1::GRPCAction;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use prost::Message;
use tokio_util::task::AbortOnDropHandle;

use super::{Checker, Failure, MOST_BYTES, USER_AGENT, require};

const SERVING: i32 = 1;
/// Before each message come a flag for compression and its length.
const FRAME_HEADER: usize = 5;

#[derive(Message)]
struct Question {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct Answer {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub(super) async fn check(checker: &Checker<'_>, call: &GRPCAction) -> Result<(), Failure> {
    let target = checker.target();
    let port = target.port(&IntOrString::Int(call.port))?;
    let address = SocketAddr::new(target.address(&target.host(None))?, port);
    let question = Question { service: call.service.clone().unwrap_or_default() };
    let mut frame = vec![0];
    frame.put_u32(question.encoded_len().try_into()?);
    question.encode(&mut frame)?;
    let request = Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(header::USER_AGENT, USER_AGENT)
        .body(Full::new(Bytes::from(frame)))?;

    let stream = TokioIo::new(checker.connect(address).await?);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MOST_BYTES).collect().await?;

    // A call that fails at once has no trailers, and its status is among the headers.
    let code = body.trailers().unwrap_or(&head.headers).get("grpc-status");
    let code = code.ok_or("the server does not speak gRPC")?.to_str()?.parse::<u8>()?;
    require(code == 0, || format!("the health check ended with gRPC status {code}"))?;
    let frame = body.to_bytes();
    let status = Answer::decode(frame.get(FRAME_HEADER..).unwrap_or_default())?.status;
    require(status == SERVING, || "the service is not serving".into())
}
