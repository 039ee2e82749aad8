use jiff::Timestamp;
use objects::schedule::{Schedule, time_zone};

fn at(text: &str) -> Timestamp {
    format!("{text}:00Z").parse().unwrap()
}

#[test]
fn the_next_time_follows_the_calendar_of_the_zone() {
    let cases = [
        ("* * * * *", "UTC", "2025-01-01T00:00", Some("2025-01-01T00:01")),
        ("5/20 * * * *", "UTC", "2025-01-01T00:26", Some("2025-01-01T00:45")),
        ("@weekly", "UTC", "2025-01-01T00:00", Some("2025-01-05T00:00")),
        ("@every 1h30m", "UTC", "2025-01-01T00:10", Some("2025-01-01T01:40")),
        ("0 9 * feb Mon-Fri", "UTC", "2025-01-01T00:00", Some("2025-02-03T09:00")),
        // The 13th or a Friday; a step restricts a field too.
        ("0 0 13 * 5", "UTC", "2025-01-11T00:00", Some("2025-01-13T00:00")),
        ("0 0 */10 * 5", "UTC", "2025-01-01T00:00", Some("2025-01-03T00:00")),
        ("0 0 29 2 *", "UTC", "2025-01-01T00:00", Some("2028-02-29T00:00")),
        ("0 0 30 2 *", "UTC", "2025-01-01T00:00", None),
        ("0 9 * * *", "Asia/Kathmandu", "2025-01-01T00:00", Some("2025-01-01T03:15")),
        // The hour that spring skips, and the one that autumn repeats.
        ("30 2 * * *", "Europe/Paris", "2025-03-29T12:00", Some("2025-03-31T00:30")),
        ("30 2 * * *", "Europe/Paris", "2025-10-26T00:30", Some("2025-10-26T01:30")),
    ];
    for (text, zone, after, expected) in cases {
        let next = Schedule::parse(text).unwrap().next(at(after), &time_zone(zone).unwrap());
        assert_eq!(next, expected.map(at), "{text} in {zone}");
    }
}

#[test]
fn of_many_missed_times_the_latest_is_found() {
    let cases = [
        ("* * * * *", "1990-01-01T00:00", Some("2025-06-15T12:00")),
        ("@yearly", "1990-01-01T00:00", Some("2025-01-01T00:00")),
        ("@yearly", "2025-01-01T00:00", None),
        ("@every 7h", "2025-06-14T12:00", Some("2025-06-15T09:00")),
        ("* * * * *", "2030-01-01T00:00", None),
    ];
    let (now, utc) = (at("2025-06-15T12:00"), time_zone("UTC").unwrap());
    for (text, after, expected) in cases {
        let latest = Schedule::parse(text).unwrap().latest(at(after), now, &utc);
        assert_eq!(latest, expected.map(at), "{text} after {after}");
    }
}

#[test]
fn malformed_schedules_are_refused() {
    for text in ["", "* * * *", "60 * * * *", "5-1 * * * *", "*/0 * * * *", "@often", "@every 5"] {
        assert!(Schedule::parse(text).is_err(), "{text}");
    }
}
