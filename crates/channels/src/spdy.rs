//! SPDY/3.1 framing, as far as Kubernetes uses it.

mod dictionary;
mod headers;

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use futures::StreamExt;
use tokio_util::codec::{self, FramedRead, FramedWrite};

use self::headers::{Packer, Unpacker};
use crate::link::{Frame, Id, Wire};
use crate::{Io, violation};

/// A control frame's first two bytes: its mark, and version 3.
const CONTROL: u16 = 0x8003;
const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const HEADERS: u16 = 8;

const FIN: u8 = 1;
const REFUSED_STREAM: u32 = 3;

const HEAD_BYTES: usize = 8;
const LONGEST_CONTROL_FRAME: usize = 16 << 10;

pub(crate) fn wire(io: impl Io) -> Wire {
    let (input, output) = tokio::io::split(io);
    Wire {
        inbound: FramedRead::with_capacity(input, Decoder::default(), 32 << 10).boxed(),
        outbound: Box::pin(FramedWrite::new(output, Encoder::default())),
    }
}

#[derive(Default)]
struct Decoder {
    unpacker: Unpacker,
    /// The stream and the remaining length of a data frame, which is passed on as it arrives.
    data: Option<(Id, usize)>,
    /// The stream that ends with the present frame.
    ending: Option<Id>,
}

impl codec::Decoder for Decoder {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        loop {
            if let Some((id, left @ 1..)) = &mut self.data {
                let piece = input.split_to(input.len().min(*left)).freeze();
                *left -= piece.len();
                return Ok((!piece.is_empty()).then_some(Frame::Data(*id, piece)));
            }
            if let Some(id) = self.ending.take() {
                return Ok(Some(Frame::End(id)));
            }
            let Some(mut head) = input.get(..HEAD_BYTES) else { return Ok(None) };
            let (first, flags, length) = (head.get_u32(), head.get_u8(), head.get_uint(3) as usize);
            if first >> 31 == 0 {
                input.advance(HEAD_BYTES);
                self.data = Some((first, length));
                self.ending = (flags & FIN != 0).then_some(first);
                continue;
            }
            if (first >> 16) as u16 != CONTROL || length > LONGEST_CONTROL_FRAME {
                return Err(violation("a control frame is too long, or is not SPDY/3's"));
            }
            if input.len() < HEAD_BYTES + length {
                return Ok(None);
            }
            let frame = input.split_to(HEAD_BYTES + length);
            if let Some(frame) = self.control(first as u16, flags, &frame[HEAD_BYTES..])? {
                return Ok(Some(frame));
            }
        }
    }
}

impl Decoder {
    /// Settings, windows and the notice of closing are passed over.
    fn control(&mut self, kind: u16, flags: u8, mut body: &[u8]) -> io::Result<Option<Frame>> {
        if ![SYN_STREAM, SYN_REPLY, RST_STREAM, PING, HEADERS].contains(&kind) {
            return Ok(None);
        }
        let short = || violation("a control frame is cut short");
        let number = body.try_get_u32().map_err(|_| short())?;
        let id = number & 0x7fff_ffff;
        let frame = match kind {
            PING => return Ok(Some(Frame::Ping(number))),
            RST_STREAM => return Ok(Some(Frame::Reset(id))),
            // Its parent stream and its priority come first.
            SYN_STREAM => {
                Some(Frame::Open(id, self.unpacker.unpack(body.get(6..).ok_or_else(short)?)?))
            }
            // Later blocks may refer back to this one.
            _ => self
                .unpacker
                .unpack(body)
                .map(|_| (kind == SYN_REPLY).then_some(Frame::Accept(id)))?,
        };
        self.ending = (flags & FIN != 0).then_some(id);
        Ok(frame)
    }
}

#[derive(Default)]
struct Encoder(Packer);

impl codec::Encoder<Frame> for Encoder {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, output: &mut BytesMut) -> io::Result<()> {
        let control = |kind: u16| u32::from(CONTROL) << 16 | u32::from(kind);
        let mut put = |first: u32, flags: u8, parts: &[&[u8]]| {
            output.put_u32(first);
            output.put_u8(flags);
            output.put_uint(parts.iter().map(|part| part.len() as u64).sum(), 3);
            parts.iter().for_each(|part| output.put_slice(part));
        };
        match frame {
            Frame::Open(id, headers) => {
                put(control(SYN_STREAM), 0, &[&id.to_be_bytes(), &[0; 6], &self.0.pack(&headers)?]);
            }
            Frame::Accept(id) => {
                put(control(SYN_REPLY), 0, &[&id.to_be_bytes(), &self.0.pack(&[])?])
            }
            Frame::Data(id, data) => put(id, 0, &[&data]),
            Frame::End(id) => put(id, FIN, &[]),
            Frame::Reset(id) => {
                put(control(RST_STREAM), 0, &[&id.to_be_bytes(), &REFUSED_STREAM.to_be_bytes()]);
            }
            Frame::Ping(number) => put(control(PING), 0, &[&number.to_be_bytes()]),
        }
        Ok(())
    }
}
