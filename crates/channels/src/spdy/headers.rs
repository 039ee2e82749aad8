//! Header blocks. All those that one side sends are pieces of one zlib stream.

use std::io;

use bytes::{Buf, BufMut};
use flate2::{Decompress, FlushDecompress};

use super::dictionary::{CHECKSUM, DICTIONARY};
use crate::link::Headers;
use crate::violation;

/// Once inflated.
const LONGEST_BLOCK: usize = 8 << 10;

/// Deflate with a window of 32 KiB, and a dictionary.
const ZLIB_HEAD: [u8; 2] = [0x78, 0xbb];
const HAS_DICTIONARY: u8 = 0x20;

/// Stores blocks as they are: they are tiny, and a compressor would cost each connection 300 KiB.
#[derive(Default)]
pub(super) struct Packer {
    has_begun: bool,
}

impl Packer {
    pub(super) fn pack(&mut self, headers: &[(String, String)]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        plain.put_u32(headers.len() as u32);
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            plain.put_u32(text.len() as u32);
            plain.put_slice(text.as_bytes());
        }
        let mut packed = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            packed.put_slice(&ZLIB_HEAD);
            packed.put_slice(&CHECKSUM);
        }
        store(&plain, &mut packed)?;
        // An empty block tells the reader not to wait for more.
        store(&[], &mut packed)?;
        Ok(packed)
    }
}

/// Appends a deflate block that is not compressed.
fn store(plain: &[u8], packed: &mut Vec<u8>) -> io::Result<()> {
    let length = u16::try_from(plain.len()).map_err(io::Error::other)?;
    packed.put_u8(0);
    packed.put_u16_le(length);
    packed.put_u16_le(!length);
    packed.put_slice(plain);
    Ok(())
}

#[derive(Default)]
pub(super) struct Unpacker(Option<Decompress>);

impl Unpacker {
    pub(super) fn unpack(&mut self, mut packed: &[u8]) -> io::Result<Headers> {
        let inflater = match &mut self.0 {
            Some(inflater) => inflater,
            unstarted => unstarted.insert(begin(&mut packed)?),
        };
        parse(&inflate(inflater, packed)?).ok_or_else(|| violation("a header block is malformed"))
    }
}

/// Takes zlib's head off the first block. The inflater cannot be given a dictionary, so it is fed
/// one as if the peer had sent it.
fn begin(packed: &mut &[u8]) -> io::Result<Decompress> {
    let mut inflater = Decompress::new(false);
    *packed = match *packed {
        [_, flags, rest @ ..] if flags & HAS_DICTIONARY == 0 => rest,
        [_, _, rest @ ..] if rest.starts_with(&CHECKSUM) => {
            let mut dictionary = Vec::new();
            store(DICTIONARY, &mut dictionary)?;
            inflate(&mut inflater, &dictionary)?;
            &rest[CHECKSUM.len()..]
        }
        _ => return Err(violation("a header block does not use SPDY/3's dictionary")),
    };
    Ok(inflater)
}

fn inflate(inflater: &mut Decompress, packed: &[u8]) -> io::Result<Vec<u8>> {
    let (mut plain, before) = (Vec::with_capacity(LONGEST_BLOCK + 1), inflater.total_in());
    inflater.decompress_vec(packed, &mut plain, FlushDecompress::Sync)?;
    if plain.len() > LONGEST_BLOCK || inflater.total_in() - before != packed.len() as u64 {
        return Err(violation("a header block is too long"));
    }
    Ok(plain)
}

fn parse(mut plain: &[u8]) -> Option<Headers> {
    let count = plain.try_get_u32().ok()?;
    let mut text = || {
        let length = plain.try_get_u32().ok()?;
        Some(String::from_utf8_lossy(plain.split_off(..length as usize)?).into_owned())
    };
    (0..count).map(|_| text().zip(text())).collect()
}
