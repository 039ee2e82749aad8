//! What simulated nodes make of pods.
//!
//! A pod gets an address and becomes Ready at once, and a deleted one is gone at once, unless the
//! annotation [`STATE`], the command or the image of its first container says otherwise:
//!
//! | Annotation | Or | The pod |
//! |---|---|---|
//! | `Succeeded` | command `true` | exits with 0 |
//! | `Failed` | command `false` | exits with 1 |
//! | `Crashing` | command `false`, and a restart policy other than `Never` | has been restarted 10 times |
//! | `Unready` | | runs, but is not Ready |
//! | `Pending` | image `missing` | waits for its image |
//! | `Lingering` | | is Ready, also after it has been deleted |
//!
//! The annotation may be changed at any time, but a pod that has exited stays so.

use std::net::Ipv4Addr;

use objects::meta::Meta;
use serde_json::{Value, json};

use super::{MOMENT, Shared, State, now};

/// The annotation by which a test steers a pod.
pub const STATE: &str = "simulation/state";

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Pending,
    Running { is_ready: bool },
    Crashing,
    Exited(i32),
}

impl Fate {
    fn of(pod: &Value) -> Self {
        let container = pod.at("/spec/containers/0");
        let restarts = pod.text("/spec/restartPolicy") != "Never";
        match (pod.annotation(STATE), container.text("/command/0")) {
            (Some("Lingering"), _) => Self::Running { is_ready: true },
            (Some("Succeeded"), _) | (None, "true") => Self::Exited(0),
            _ if pod.is_terminating() => Self::Exited(143),
            (Some("Crashing"), _) => Self::Crashing,
            (None, "false") if restarts => Self::Crashing,
            (Some("Failed"), _) | (None, "false") => Self::Exited(1),
            (Some("Pending"), _) => Self::Pending,
            (None, _) if container["image"] == "missing" => Self::Pending,
            (state, _) => Self::Running { is_ready: state != Some("Unready") },
        }
    }

    fn phase(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Running { .. } | Self::Crashing => "Running",
            Self::Exited(0) => "Succeeded",
            Self::Exited(_) => "Failed",
        }
    }

    fn is_ready(self) -> bool {
        self == Self::Running { is_ready: true }
    }

    fn restarts(self) -> i64 {
        if self == Self::Crashing { 10 } else { 0 }
    }

    fn is_shown_by(self, pod: &Value) -> bool {
        pod.text("/status/phase") == self.phase()
            && pod.condition_holds("Ready") == self.is_ready()
            && pod.integer("/status/containerStatuses/0/restartCount") >= Some(self.restarts())
    }

    fn status(self, pod: &Value, address: &str) -> Value {
        let now = now();
        let state = match self {
            Self::Pending => json!({"waiting": {"reason": "ImagePullBackOff"}}),
            Self::Crashing => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            Self::Running { .. } => json!({"running": {"startedAt": now}}),
            Self::Exited(code) => json!({"terminated": {"exitCode": code, "finishedAt": now}}),
        };
        let containers = pod.items("/spec/containers").iter().map(|container| {
            json!({
                "name": container["name"],
                "image": container["image"],
                "ready": self.is_ready(),
                "restartCount": self.restarts(),
                "state": state,
            })
        });
        let ready = if self.is_ready() { "True" } else { "False" };
        let conditions = ["Ready", "ContainersReady"]
            .map(|kind| json!({"type": kind, "status": ready, "lastTransitionTime": now}));
        json!({
            "phase": self.phase(),
            "conditions": conditions,
            "containerStatuses": Vec::from_iter(containers),
            "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
            "podIP": address,
            "podIPs": [{"ip": address}],
        })
    }
}

pub(super) fn note(state: &mut State, pod: Value) {
    let is_settled = if objects::pod::is_finished(&pod) {
        // With no grace left, only finalizers hold it.
        pod.integer("/metadata/deletionGracePeriodSeconds").is_none_or(|grace| grace == 0)
    } else {
        pod.text("/spec/nodeName").is_empty() || Fate::of(&pod).is_shown_by(&pod)
    };
    if is_settled {
        state.unreported.remove(pod.uid());
    } else {
        state.unreported.insert(pod.uid().to_owned(), pod);
    }
}

/// Reports on the pods of live nodes until the fleet stops.
pub(super) fn work(shared: &Shared) {
    while let Some((pod, address)) = next(shared) {
        if report(shared, &pod, &address).is_none() && shared.pause(MOMENT) {
            shared.state().unreported.entry(pod.uid().to_owned()).or_insert(pod);
        }
    }
}

/// Waits for a pod to report on, and gives it an address if it has none.
fn next(shared: &Shared) -> Option<(Value, String)> {
    let mut state = shared.state();
    while !state.is_stopping {
        let State { live, unreported, addresses_given, .. } = &mut *state;
        let is_due = |_: &String, pod: &mut Value| live.contains(pod.text("/spec/nodeName"));
        if let Some((_, pod)) = unreported.extract_if(.., is_due).next() {
            let address = pod["status"]["podIP"].as_str().map(String::from).unwrap_or_else(|| {
                *addresses_given += 1;
                Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + *addresses_given).to_string()
            });
            return Some((pod, address));
        }
        state = shared.changed.wait(state).ok()?;
    }
    None
}

/// A conflict needs no second try, since the watch brings the version that caused it.
fn report(shared: &Shared, pod: &Value, address: &str) -> Option<u16> {
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
    if objects::pod::is_finished(pod) {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        return shared.send("DELETE", &path, &options);
    }
    let patch = json!({
        "metadata": {"resourceVersion": pod.resource_version()},
        "status": Fate::of(pod).status(pod, address),
    });
    shared.send("PATCH", &format!("{path}/status"), &patch)
}
