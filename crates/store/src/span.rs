//! Ranges of keys.

use std::fmt;
use std::ops::Bound;

use bytes::Bytes;

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// The first key.
    pub start: Bytes,
    /// `None` is beyond every key. It is never before `start`.
    pub end: Option<Bytes>,
}

impl Span {
    /// Reads etcd's notation, where no `range_end` means `key` alone and a zero byte means no end.
    pub fn new(key: &Bytes, range_end: &Bytes) -> Self {
        let end = match &range_end[..] {
            [] => Some([key, &[0][..]].concat().into()),
            [0] => None,
            _ => Some(range_end.max(key).clone()),
        };
        Self { start: key.clone(), end }
    }

    /// One key.
    pub fn key(key: &Bytes) -> Self {
        Self::new(key, &Bytes::new())
    }

    /// Whether no key can be in it.
    pub fn is_empty(&self) -> bool {
        self.end.as_ref() == Some(&self.start)
    }

    /// Whether `key` is in it.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.start <= key && self.end.as_ref().is_none_or(|end| key < &end[..])
    }

    pub(crate) fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (
            Bound::Included(&self.start),
            self.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
        )
    }
}

/// Quotes, escapes and shortens the keys, so it is safe in a log.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |key: &[u8]| match key.split_at_checked(256) {
            Some((shown, [_, ..])) => format!("\"{}\"...", shown.escape_ascii()),
            _ => format!("\"{}\"", key.escape_ascii()),
        };
        let start = quoted(&self.start);
        match &self.end {
            None => write!(f, "[{start}, end)"),
            Some(end) if end.strip_suffix(&[0]) == Some(&self.start) => f.write_str(&start),
            Some(end) => write!(f, "[{start}, {})", quoted(end)),
        }
    }
}
