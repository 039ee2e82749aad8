//! Puts, in gRPC written straight onto HTTP/2.
//!
//! The load shares its cores with the server, and a full client costs more for each write than the
//! gate does, so the benchmark would measure the client.

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderValue, Request, Uri};
use prost::Message;
use store::etcd::proto::PutRequest;
use tokio::net::TcpStream;

/// Before each message: whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;

/// Its clones share one connection.
#[derive(Clone)]
pub(super) struct Client {
    streams: SendRequest<Bytes>,
    put: Uri,
}

impl Client {
    pub(super) async fn connect(url: &str) -> Result<Self> {
        let put: Uri = format!("{url}/etcdserverpb.KV/Put").parse()?;
        let address = put.authority().with_context(|| format!("{url} names no host"))?;
        let socket = TcpStream::connect(address.as_str()).await?;
        socket.set_nodelay(true)?;
        let (streams, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        Ok(Self { streams, put })
    }

    /// Returns once the server has said that the write succeeded.
    pub(super) async fn put(&mut self, put: &PutRequest) -> Result<()> {
        let length = put.encoded_len();
        let mut message = Vec::with_capacity(PREFIX_BYTES + length);
        message.put_u8(0);
        message.put_u32(length.try_into()?);
        put.encode(&mut message)?;
        let request = Request::post(self.put.clone())
            .header(CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") })
            .header(TE, const { HeaderValue::from_static("trailers") })
            .body(())?;

        std::future::poll_fn(|context| self.streams.poll_ready(context)).await?;
        let (response, mut body) = self.streams.send_request(request, false)?;
        body.send_data(message.into(), true)?;

        let (head, mut body) = response.await?.into_parts();
        while let Some(chunk) = body.data().await {
            body.flow_control().release_capacity(chunk?.len())?;
        }
        // A refusal may come with no body, and then its status is among the headers.
        let outcome = body.trailers().await?.unwrap_or(head.headers);
        let succeeded = outcome.get("grpc-status").is_some_and(|status| status == "0");
        ensure!(succeeded, "a write to {} failed: {outcome:?}", self.put);
        Ok(())
    }
}
