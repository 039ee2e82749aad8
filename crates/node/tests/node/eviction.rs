use std::time::Duration;

use node::eviction::limits::{DiskUse, breach, has_any};
use node::eviction::ranking::rank;
use node::eviction::{Pressure, Sightings, Signal};
use serde_json::json;
use tokio::time::Instant;

use crate::fixtures::pod;

#[test]
fn pods_go_by_whether_they_exceed_their_request_then_by_priority_then_by_how_far() {
    // The priority, the request and the usage, in the order of eviction.
    let expected =
        [(0, 0, 50), (0, 100, 120), (10, 0, 900), (-5, 500, 400), (0, 100, 100), (0, 900, 200)];
    let mut pods = expected;
    pods.reverse();
    pods.sort_by_key(|&(priority, request, usage)| {
        let container =
            json!({"name": "app", "resources": {"requests": {"memory": request.to_string()}}});
        rank(&pod(json!({"priority": priority, "containers": [container]})), Signal::Memory, usage)
    });
    assert_eq!(pods, expected);
}

#[test]
fn a_pressure_is_reported_at_once_and_lingers() {
    let (mut sightings, start) = (Sightings::new(Duration::from_secs(300)), Instant::now());
    let mut at = |seconds, short: &[Signal]| {
        Vec::from_iter(sightings.note(short, start + Duration::from_secs(seconds)).iter())
    };
    assert_eq!(at(0, &[]), []);
    assert_eq!(at(1, &[Signal::Inodes]), [Pressure::Disk]);
    assert_eq!(at(300, &[Signal::Memory]), [Pressure::Memory, Pressure::Disk]);
    assert_eq!(at(302, &[]), [Pressure::Memory]);
}

#[test]
fn a_volume_a_container_and_the_pod_are_each_held_to_their_limit() {
    let limited =
        |name| json!({"name": name, "resources": {"limits": {"ephemeral-storage": "2Ki"}}});
    let volumes = json!([{"name": "cache", "emptyDir": {"sizeLimit": "1Ki"}}]);
    let limited = pod(json!({"containers": [limited("a"), limited("b")], "volumes": volumes}));
    assert!(has_any(&limited) && !has_any(&pod(json!({}))));
    for (a, b, cache, culprit) in [
        (2048, 1024, 1024, None),
        (0, 0, 1025, Some("emptyDir \"cache\" took 2Ki of disk space, and its limit is 1Ki")),
        (0, 2049, 0, Some("container \"b\" took 3Ki of disk space, and its limit is 2Ki")),
        (2048, 2048, 1, Some("the pod took 5Ki of disk space, and its limit is 4Ki")),
    ] {
        let containers = [("a".into(), a), ("b".into(), b)].into();
        let used =
            DiskUse { containers, volumes: [("cache".into(), cache)].into(), ..DiskUse::default() };
        assert_eq!(breach(&limited, &used).as_deref(), culprit);
    }
}
