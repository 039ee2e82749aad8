//! Bytes that must reach neither a log line nor a disk.

use std::fmt;
use std::sync::Arc;

use zeroize::Zeroizing;

/// A value that may be secret. Clones share one buffer, which is zeroed when the last one goes.
#[derive(Clone, PartialEq, Eq)]
pub struct Confidential(Arc<Zeroizing<Vec<u8>>>);

impl Confidential {
    /// The bytes themselves.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Confidential {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Zeroizing::new(bytes)))
    }
}

impl From<String> for Confidential {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl fmt::Debug for Confidential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<confidential>")
    }
}
