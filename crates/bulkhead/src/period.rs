//! A length of time on the command line, which every flag reads alike.

use std::ops::RangeBounds;
use std::time::Duration;

use jiff::SignedDuration;

/// A time such as `90s`, `1h30m` or `5 minutes`, if it is `allowed`. Only `0` needs no unit.
pub(crate) fn within(text: &str, allowed: impl RangeBounds<Duration>) -> Option<Duration> {
    let signed = if text == "0" { SignedDuration::ZERO } else { text.parse().ok()? };
    signed.try_into().ok().filter(|period| allowed.contains(period))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_has_a_unit_unless_it_is_zero_and_keeps_to_its_bounds() {
        for text in ["90s", "1m30s", "1m 30s", "1.5m", "90000ms", "90 seconds", "PT1M30S"] {
            assert_eq!(within(text, ..), Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!([within("0", ..), within("0s", ..)], [Some(Duration::ZERO); 2]);
        for text in ["", "5", "-5m", "5m ago", "soon"] {
            assert_eq!(within(text, ..), None, "{text}");
        }
        let allowed =
            |text| within(text, Duration::from_secs(1)..=Duration::from_mins(1)).is_some();
        assert_eq!(["999ms", "1s", "1m", "61s"].map(allowed), [false, true, true, false]);
    }
}
