//! Times as the API keeps them.

use jiff::Timestamp;

/// The API keeps whole seconds, so a finer time would never equal what was stored.
pub(super) fn in_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The time `seconds` after `start`, or the end of time.
pub(super) fn after(start: Timestamp, seconds: i64) -> Timestamp {
    Timestamp::from_second(start.as_second().saturating_add(seconds)).unwrap_or(Timestamp::MAX)
}
