use std::time::Duration;

use node::eviction::{Sightings, Signal};
use node::ledger::Ledger;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixtures::{machine, pod, pod_with_container};

/// The reason for which a pod with this container is rejected, if it is.
fn offer(ledger: &mut Ledger, uid: &str, container: Value) -> String {
    let mut pod = pod_with_container(container);
    pod.metadata.uid = Some(uid.into());
    ledger.admit(&pod, Default::default()).err().map(|why| why.reason).unwrap_or_default()
}

fn requesting(requests: Value) -> Value {
    json!({"resources": {"requests": requests}})
}

#[test]
fn a_pod_must_fit_beside_the_others_and_finds_the_room_that_one_leaves() {
    let mut ledger = Ledger::new(machine().allocatable);
    let port = json!({"ports": [{"containerPort": 80, "hostPort": 80}]});
    for (uid, container, reason) in [
        ("large", requesting(json!({"cpu": "3500m", "memory": "1Gi"})), ""),
        ("a", requesting(json!({"cpu": "501m"})), "OutOfcpu"),
        ("b", requesting(json!({"memory": "1"})), "OutOfmemory"),
        ("c", requesting(json!({"ephemeral-storage": "2Ti"})), "OutOfephemeral-storage"),
        ("server", port.clone(), ""),
        ("d", port, "NodePorts"),
        ("third", requesting(json!({"cpu": "500m"})), ""),
        ("e", json!({}), "OutOfpods"),
    ] {
        assert_eq!(offer(&mut ledger, uid, container), reason, "{uid}");
    }
    ledger.vacate("large");
    assert_eq!(offer(&mut ledger, "b", requesting(json!({"memory": "1"}))), "");
}

#[test]
fn under_pressure_only_some_pods_are_taken() {
    let burstable =
        json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "1"}}}]});
    let tolerant = json!({"tolerations": [{"operator": "Exists"}]});
    let specs = [json!({}), burstable, tolerant, json!({"priority": 2_000_000_000})];
    for (signal, taken) in [
        (Signal::Memory, [false, true, true, true]),
        (Signal::Inodes, [false, false, false, true]),
        (Signal::Processes, [false, false, false, true]),
    ] {
        let pressures = Sightings::new(Duration::ZERO).note(&[signal], Instant::now());
        let admit = |spec| Ledger::new(machine().allocatable).admit(&pod(spec), pressures).is_ok();
        assert_eq!(specs.clone().map(admit), taken, "{signal:?}");
    }
}

#[test]
fn a_controller_whose_pods_keep_being_rejected_hears_of_it_ever_later() {
    let (mut ledger, start) = (Ledger::new(machine().allocatable), Instant::now());
    let mut pause = |owner: Option<&str>, seconds| {
        let (mut pod, now) = (pod(json!({})), start + Duration::from_secs(seconds));
        let owner = owner.map(|uid| json!([{"uid": uid, "controller": true}]));
        pod.metadata.owner_references = serde_json::from_value(json!(owner)).unwrap();
        ledger.pace_rejection(&pod, now).as_millis()
    };
    let pauses = [0; 9].map(|second| pause(Some("busy"), second));
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
    assert_eq!([pause(None, 0), pause(Some("other"), 0), pause(Some("busy"), 600)], [0, 250, 250]);
}
