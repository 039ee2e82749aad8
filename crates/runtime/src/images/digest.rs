//! Content digests.

use std::fmt::{self, Write};
use std::str::FromStr;

use ring::digest::{Algorithm, Context, SHA256, SHA512};
use serde::{Deserialize, Serialize};

/// A digest in canonical form, and so safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Digest(String);

impl Digest {
    /// The SHA-256 of some bytes.
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(format!("sha256:{}", hex(ring::digest::digest(&SHA256, bytes.as_ref()).as_ref())))
    }

    /// The part after the algorithm.
    pub(crate) fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }

    /// Starts checking a stream against this digest.
    pub(crate) fn verifier(&self) -> Verifier {
        let algorithm: &Algorithm = if self.0.starts_with("sha512") { &SHA512 } else { &SHA256 };
        Verifier { expected: self.clone(), context: Context::new(algorithm) }
    }

    /// Checks bytes that are all at hand.
    pub(crate) fn verify(&self, bytes: &[u8]) -> Result<(), Mismatch> {
        let mut verifier = self.verifier();
        verifier.update(bytes);
        verifier.finish()
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let fits = |hex: &str, length| hex.len() == length && hex.bytes().all(is_hex);
        match text.split_once(':') {
            Some(("sha256", hex)) if fits(hex, 64) => Ok(Self(text.to_owned())),
            Some(("sha512", hex)) if fits(hex, 128) => Ok(Self(text.to_owned())),
            _ => Err("a digest is sha256: and 64 lower-case hex digits, or sha512: and 128"),
        }
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Checks a stream against a digest.
pub(crate) struct Verifier {
    expected: Digest,
    context: Context,
}

impl Verifier {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
    }

    pub(crate) fn finish(self) -> Result<(), Mismatch> {
        let matches = hex(self.context.finish().as_ref()) == self.expected.hex();
        if matches { Ok(()) } else { Err(Mismatch(self.expected)) }
    }
}

/// Content is not what its digest says.
#[derive(Debug, thiserror::Error)]
#[error("the content does not match its digest {0}")]
pub(crate) struct Mismatch(pub(crate) Digest);

/// Lower-case hexadecimal.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
