//! The one message that a unary call sends each way.
//!
//! Streams go through tonic. For a small write, its buffers and layers cost more than the store.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::stream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

/// Before each message: whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;

#[derive(Debug)]
pub(super) enum Unread {
    /// It was given up as soon as that was known.
    TooLarge,
    Broken(Status),
}

/// Reads a request to its end. Memory follows what has arrived, not what is announced.
pub(super) async fn read<M: Message + Default>(
    mut body: impl BodyExt<Data = Bytes> + Unpin,
    largest: usize,
) -> Result<M, Unread> {
    let broken = |reason: &str| Unread::Broken(Status::internal(reason));
    let mut bytes = BytesMut::new();
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| Unread::Broken(Status::cancelled("the request broke off")))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        let announced = prefix(&bytes).map_or(0, |(_, length)| length);
        if announced > largest || bytes.len() > PREFIX_BYTES + largest {
            return Err(Unread::TooLarge);
        }
    }
    match prefix(&bytes) {
        Some((0, length)) if PREFIX_BYTES + length == bytes.len() => {}
        Some((1.., _)) => {
            return Err(Unread::Broken(Status::unimplemented("the gate takes no compression")));
        }
        _ => return Err(broken("the request is not one whole message")),
    }
    bytes.advance(PREFIX_BYTES);
    M::decode(bytes.freeze()).map_err(|error| broken(&error.to_string()))
}

fn prefix(bytes: &[u8]) -> Option<(u8, usize)> {
    let [compressed, length @ ..] = *bytes.first_chunk::<PREFIX_BYTES>()?;
    Some((compressed, u32::from_be_bytes(length) as usize))
}

pub(super) fn reply(message: &impl Message) -> Result<Response<Body>, Status> {
    let length = message.encoded_len();
    let too_large = || Status::resource_exhausted("the answer is too large; ask for less at once");
    let announced = u32::try_from(length).map_err(|_| too_large())?;
    let mut bytes = Vec::with_capacity(PREFIX_BYTES + length);
    bytes.put_u8(0);
    bytes.put_u32(announced);
    message.encode(&mut bytes).map_err(|_| too_large())?;

    let mut trailers = HeaderMap::with_capacity(1);
    trailers.insert(Status::GRPC_STATUS, const { HeaderValue::from_static("0") });
    let frames = [Frame::data(Bytes::from(bytes)), Frame::trailers(trailers)].map(Ok::<_, Status>);
    let mut response = Response::new(Body::new(StreamBody::new(stream::iter(frames))));
    *response.headers_mut() = HeaderMap::with_capacity(1);
    response.headers_mut().insert(CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    Ok(response)
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use store::etcd::proto::PutRequest;
    use tonic::Code;

    use super::*;

    /// `None` if it is still waiting for more after these chunks.
    fn take(chunks: &[&[u8]], ends: bool, largest: usize) -> Option<Result<PutRequest, Unread>> {
        let frame = |chunk: &&[u8]| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(chunk)));
        let rest =
            if ends { stream::empty().left_stream() } else { stream::pending().right_stream() };
        read(StreamBody::new(stream::iter(chunks.iter().map(frame)).chain(rest)), largest)
            .now_or_never()
    }

    fn framed(put: &PutRequest) -> Bytes {
        let body = reply(put).unwrap().into_body().collect().now_or_never().unwrap().unwrap();
        assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
        body.to_bytes()
    }

    #[test]
    fn a_message_is_read_wherever_its_frames_are_cut() {
        let put = PutRequest::new("key", "value");
        let bytes = framed(&put);
        for cut in 0..=bytes.len() {
            let taken = take(&[&bytes[..cut], &bytes[cut..]], true, put.encoded_len());
            assert_eq!(taken.unwrap().unwrap(), put, "cut at {cut}");
        }
    }

    #[test]
    fn too_much_is_refused_without_waiting_for_the_rest() {
        let announces_eleven: &[u8] = &[0, 0, 0, 0, 11];
        assert!(take(&[announces_eleven], false, 11).is_none());
        assert!(matches!(take(&[announces_eleven], false, 10), Some(Err(Unread::TooLarge))));
        assert!(matches!(take(&[&[0; 16]], false, 10), Some(Err(Unread::TooLarge))));
    }

    #[test]
    fn anything_but_one_plain_whole_message_is_refused() {
        let bytes = framed(&PutRequest::new("key", "value"));
        let cases: [(&[&[u8]], Code); 6] = [
            (&[], Code::Internal),
            (&[&bytes[..3]], Code::Internal),
            (&[&bytes[..bytes.len() - 1]], Code::Internal),
            (&[&bytes, &bytes], Code::Internal),
            (&[&[0, 0, 0, 0, 1, 0xff]], Code::Internal),
            (&[&[1], &bytes[1..]], Code::Unimplemented),
        ];
        for (chunks, code) in cases {
            let Some(Err(Unread::Broken(status))) = take(chunks, true, 100) else {
                panic!("{chunks:?} was not refused");
            };
            assert_eq!(status.code(), code, "{chunks:?}");
        }
    }
}
