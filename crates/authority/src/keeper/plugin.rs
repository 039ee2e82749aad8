//! A client of the Kubernetes KMS v2 protocol: three gRPC calls on a Unix socket.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::{KeeperError, Kind, Wrapped};
use crate::SecretBytes;

/// For one call. Behind the plugin there may be a slow HSM, or a network.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The protocol allows 1 kB each of ciphertext and key id, and 32 kB of annotations.
const LARGEST_REPLY: usize = 40 << 10;

const STATUS: &str = "/v2.KeyManagementService/Status";
const ENCRYPT: &str = "/v2.KeyManagementService/Encrypt";
const DECRYPT: &str = "/v2.KeyManagementService/Decrypt";

#[derive(Message)]
struct StatusResponse {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(string, tag = "2")]
    healthz: String,
    #[prost(string, tag = "3")]
    key_id: String,
}

#[derive(Message)]
struct EncryptRequest {
    #[prost(bytes = "vec", tag = "1")]
    plaintext: Vec<u8>,
    #[prost(string, tag = "2")]
    uid: String,
}

#[derive(Message)]
struct EncryptResponse {
    #[prost(bytes = "vec", tag = "1")]
    ciphertext: Vec<u8>,
    #[prost(string, tag = "2")]
    key_id: String,
    #[prost(btree_map = "string, bytes", tag = "3")]
    annotations: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
struct DecryptRequest {
    #[prost(bytes = "vec", tag = "1")]
    ciphertext: Vec<u8>,
    #[prost(string, tag = "2")]
    uid: String,
    #[prost(string, tag = "3")]
    key_id: String,
    #[prost(btree_map = "string, bytes", tag = "4")]
    annotations: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
struct DecryptResponse {
    #[prost(bytes = "vec", tag = "1")]
    plaintext: Vec<u8>,
}

pub(super) struct Plugin<'a> {
    socket: &'a str,
    channel: Channel,
}

impl<'a> Plugin<'a> {
    pub(super) async fn connect(socket: &'a str) -> Result<Self, KeeperError> {
        let connect = async {
            let endpoint = Endpoint::from_shared(format!("unix://{socket}"))?;
            endpoint.connect_timeout(TIMEOUT).connect().await
        };
        let channel = connect.await.map_err(|error: tonic::transport::Error| {
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            fault(socket, format!("cannot be reached: {}", causes.last().unwrap_or(&error)))
        })?;
        Ok(Self { socket, channel })
    }

    /// The id of the key that a healthy plugin now encrypts with.
    pub(super) async fn check(&self) -> Result<String, KeeperError> {
        let StatusResponse { version, healthz, key_id } = self.call(STATUS, ()).await?;
        let problem = match (version.as_str(), healthz.as_str()) {
            ("v2" | "v2beta1", "ok") if key_id.is_empty() => "names no key".to_owned(),
            ("v2" | "v2beta1", "ok") => return Ok(key_id),
            ("v2" | "v2beta1", _) => format!("is not healthy: {healthz:?}"),
            _ => format!("speaks version {version:?}, not v2"),
        };
        Err(fault(self.socket, problem))
    }

    pub(super) async fn wrap(&self, data_key: &[u8]) -> Result<Wrapped, KeeperError> {
        let current = self.check().await?;
        let request = EncryptRequest { plaintext: data_key.to_vec(), uid: uid() };
        let EncryptResponse { ciphertext, key_id, annotations } =
            self.call(ENCRYPT, request).await?;
        if key_id != current {
            let problem = format!("encrypts with key {key_id:?}, but its status names {current:?}");
            return Err(fault(self.socket, problem));
        }
        let encode = |(name, value)| (name, BASE64_STANDARD.encode::<Vec<u8>>(value));
        Ok(Wrapped {
            keeper: Kind::Kms,
            key_id,
            ciphertext: BASE64_STANDARD.encode(ciphertext),
            annotations: annotations.into_iter().map(encode).collect(),
        })
    }

    pub(super) async fn unwrap(&self, wrapped: &Wrapped) -> Result<SecretBytes, KeeperError> {
        let decode = |text: &String| BASE64_STANDARD.decode(text).unwrap_or_default();
        let annotations = wrapped.annotations.iter();
        let request = DecryptRequest {
            ciphertext: decode(&wrapped.ciphertext),
            uid: uid(),
            key_id: wrapped.key_id.clone(),
            annotations: annotations.map(|(name, value)| (name.clone(), decode(value))).collect(),
        };
        let DecryptResponse { plaintext } = self.call(DECRYPT, request).await?;
        Ok(plaintext.into())
    }

    async fn call<Reply: Message + Default + 'static>(
        &self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<Reply, KeeperError> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY);
        let call = async {
            grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            let path = PathAndQuery::from_static(path);
            grpc.unary(Request::new(request), path, ProstCodec::default()).await
        };
        let name = path.rsplit('/').next().unwrap_or(path);
        let problem = match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(reply)) => return Ok(reply.into_inner()),
            Ok(Err(status)) => {
                format!("fails {name} ({:?}): {:?}", status.code(), status.message())
            }
            Err(_) => format!("did not answer {name} within {} s", TIMEOUT.as_secs()),
        };
        Err(fault(self.socket, problem))
    }
}

/// Plugins log it, to tell one request from another.
fn uid() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn fault(socket: &str, problem: String) -> KeeperError {
    KeeperError::Plugin { socket: socket.to_owned(), problem }
}
