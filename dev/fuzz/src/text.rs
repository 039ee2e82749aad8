//! The small languages: quantities, selectors and schedules.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use objects::quantity::Quantity;
use objects::schedule::Schedule;
use objects::selector::{FieldSelector, LabelSelector};

pub(crate) fn examine(text: &str) {
    reads_back::<Quantity>(text);
    reads_back::<LabelSelector>(text);
    reads_back::<FieldSelector>(text);
    if let Ok(schedule) = Schedule::parse(text) {
        let next = schedule.next(Timestamp::UNIX_EPOCH, &TimeZone::UTC);
        assert!(next.is_none_or(|next| next > Timestamp::UNIX_EPOCH));
    }
}

fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse().ok(), Some(parsed));
    }
}
