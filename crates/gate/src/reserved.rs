//! The gate's own keys: those of one, two or three zero bytes.
//!
//! They sort before every other key, so a range avoids them just by starting a little later, and
//! its counts, limits and pages stay right. To every client, root included, they look absent.

use bytes::Bytes;
use store::Span;

/// The users and roles.
pub(crate) const POLICY: Bytes = Bytes::from_static(&[0]);
/// Attached to the lease of the gate that does the upkeep.
pub(crate) const LEADER: Bytes = Bytes::from_static(&[0; 2]);
/// The first key that clients can use.
const FIRST: Bytes = Bytes::from_static(&[0; 4]);

pub(crate) fn contains(key: &[u8]) -> bool {
    key < &FIRST[..]
}

/// Takes the reserved keys out of a range in etcd's notation, and returns what is left.
pub(crate) fn hide(key: &mut Bytes, range_end: &mut Bytes) -> Span {
    if contains(key) {
        *key = FIRST;
        if range_end[..] != [0] && contains(range_end) {
            *range_end = FIRST;
        }
    }
    Span::new(key, range_end)
}
