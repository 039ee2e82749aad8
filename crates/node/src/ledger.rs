//! Whether a new pod fits beside those that the node has taken. No I/O.
//!
//! The scheduler makes the same sums, but a pod can name its node and so pass the scheduler by.

use std::collections::HashMap;
use std::time::Duration;

use objects::meta::Meta;
use objects::placement::{Demand, Taint, Toleration, Usage};
use objects::pod::qos_class;
use serde_json::json;
use tokio::time::Instant;

use crate::backoff::doubled;
use crate::eviction::{Pressure, Pressures};
use crate::machine::Amounts;
use crate::pod::Pod;
use crate::pod::history::Dismissal;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the node's unfinished pods have been promised.
pub struct Ledger {
    allocatable: Amounts,
    /// By uid.
    demands: HashMap<String, Demand>,
    /// By the uid of a controller: how many of its pods were just rejected, and when last.
    rejections: HashMap<String, (u32, Instant)>,
}

impl Ledger {
    /// The ledger of a node without pods.
    pub fn new(allocatable: Amounts) -> Self {
        Self { allocatable, demands: HashMap::new(), rejections: HashMap::new() }
    }

    /// Takes a new pod, or says why not, with the reason that stock gives.
    pub fn admit(&mut self, pod: &Pod, pressures: Pressures) -> Result<(), Dismissal> {
        if let Some(pressure) = pressures.iter().find(|pressure| !withstands(pod, *pressure)) {
            let why = format!("the node has the condition {}", pressure.condition());
            return Err(Dismissal::rejection("Evicted", &why));
        }
        let demand = Demand::read(&pod.as_value());
        let mut usage = Usage::NONE;
        self.demands.values().for_each(|other| usage.add(other));
        if let Some(resource) = usage.shortages(|name| self.allocatable.of(name), &demand).next() {
            let (wanted, all) = (demand.request(resource), self.allocatable.of(resource));
            let why =
                format!("it asks for {wanted} of {resource}, and less is left of the node's {all}");
            return Err(Dismissal::rejection(&format!("OutOf{resource}"), &why));
        }
        if let Some(port) = usage.taken_port(&demand) {
            let why = format!("another pod has the host port {port}");
            return Err(Dismissal::rejection("NodePorts", &why));
        }
        self.demands.insert(pod.uid().to_owned(), demand);
        Ok(())
    }

    /// Counts a pod that an earlier agent took. It stays even if the node has shrunk since.
    pub fn keep(&mut self, pod: &Pod) {
        self.demands.insert(pod.uid().to_owned(), Demand::read(&pod.as_value()));
    }

    /// How long to keep the news of a pod's rejection from the server.
    ///
    /// A controller replaces a failed pod at once, and the next may come here too. Unpaced, the two
    /// would fill the store with failed pods as fast as they can.
    pub fn pace_rejection(&mut self, pod: &Pod, now: Instant) -> Duration {
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let Some(owner) = owners.find(|owner| owner.controller == Some(true)) else {
            return Duration::ZERO;
        };
        self.rejections.retain(|_, (_, last)| now - *last < LONGEST_PAUSE * 4);
        let (count, last) = self.rejections.entry(owner.uid.clone()).or_insert((0, now));
        let pause = doubled(FIRST_PAUSE, *count, LONGEST_PAUSE);
        (*count, *last) = (count.saturating_add(1), now);
        pause
    }

    /// Frees a pod's share.
    pub fn vacate(&mut self, uid: &str) {
        self.demands.remove(uid);
    }
}

fn withstands(pod: &Pod, pressure: Pressure) -> bool {
    if pod.is_critical() || pressure != Pressure::Memory {
        return pod.is_critical();
    }
    let pod = pod.as_value();
    let taint = json!({"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"});
    let excuses = |toleration| Toleration::read(toleration).excuses(&Taint::read(&taint));
    qos_class(&pod) != "BestEffort" || pod.items("/spec/tolerations").iter().any(excuses)
}
