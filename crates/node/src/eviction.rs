//! Ends pods that break their limits on disk space, or that the node can no longer afford.
//!
//! `gauges` measures the machine and the pods. [`Thresholds`], [`Pressures`], [`ranking`] and
//! [`limits`] draw the conclusions, without I/O.

pub(crate) mod gauges;
pub mod limits;
mod pressure;
pub mod ranking;
mod thresholds;

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

pub use self::pressure::{Pressure, Pressures, Sightings};
pub use self::thresholds::{Signal, Thresholds};
use crate::agent::Agent;
use crate::machine::registration::Readiness;
use crate::pod::history::Dismissal;
use crate::roster::Directory;

/// Reading the machine's gauges costs next to nothing, and memory goes fast.
const WATCHFULNESS: Duration = Duration::from_secs(1);
/// How long an evicted pod may take to go before the next is chosen.
const PATIENCE: Duration = Duration::from_secs(30);

/// Reports the node's pressures for ever, and evicts one pod at a time while it is short.
pub(crate) async fn relieve(
    agent: &Agent,
    pods: &Directory,
    readiness: &watch::Sender<Readiness>,
) -> Infallible {
    let linger = Duration::from_secs(agent.settings.eviction_pressure_transition_period);
    let mut sightings = Sightings::new(linger);
    loop {
        let short = Signal::ALL.into_iter().filter(|signal| shortfall(agent, *signal) > 0);
        let short: Vec<_> = short.collect();
        let pressures = sightings.note(&short, Instant::now());
        readiness
            .send_if_modified(|was| std::mem::replace(&mut was.pressures, pressures) != pressures);
        // A pod that the agent has not adopted yet may be the one to go.
        if pods.is_complete() {
            for signal in short {
                make_room(agent, pods, signal).await;
            }
        }
        sleep(WATCHFULNESS).await;
    }
}

/// How much more there should be left. A gauge that cannot be read evicts nobody.
fn shortfall(agent: &Agent, signal: Signal) -> u64 {
    gauges::machine(signal, agent.folder.path()).map_or(0, |level| {
        agent.settings.eviction_hard.least(signal, level.capacity).saturating_sub(level.left)
    })
}

async fn make_room(agent: &Agent, pods: &Directory, signal: Signal) {
    if signal.pressure() == Pressure::Disk {
        let bytes = if signal == Signal::Disk { shortfall(agent, signal) } else { u64::MAX };
        if let Err(error) = agent.runtime.remove_unused_images(runtime::IMAGE_GRACE, bytes).await {
            warn!("cannot remove unused images: {error}");
        }
    }
    let mut candidates = Vec::new();
    for (snapshot, folder) in pods.occupants() {
        if !snapshot.pod.is_critical() {
            let usage = gauges::pod(agent, &snapshot, &folder, signal).await;
            candidates.push((snapshot.pod, usage));
        }
    }
    let victim = candidates.iter().min_by_key(|(pod, usage)| ranking::rank(pod, signal, *usage));
    let Some((pod, usage)) = victim.filter(|_| shortfall(agent, signal) > 0) else { return };
    let message = format!(
        "the node was low on {}: {} fell below its threshold, and the pod used {}",
        signal.resource(),
        signal.name(),
        signal.amount(*usage),
    );
    warn!("evicting pod {}/{}: {message}", pod.namespace(), pod.name());
    pods.dismiss(pod.uid(), Dismissal { is_disruption: true, ..Dismissal::eviction(message) });
    let _ = timeout(PATIENCE, pods.released(pod.uid())).await;
}

/// Holds the pods to their limits on disk space, for ever.
pub(crate) async fn enforce_limits(agent: &Agent, pods: &Directory) -> Infallible {
    loop {
        sleep(Duration::from_secs(agent.settings.housekeeping_interval)).await;
        for (snapshot, folder) in pods.occupants() {
            if limits::has_any(&snapshot.pod) {
                let used = gauges::disk(agent, &snapshot, &folder).await;
                if let Some(breach) = limits::breach(&snapshot.pod, &used) {
                    pods.dismiss(snapshot.pod.uid(), Dismissal::eviction(breach));
                }
            }
        }
    }
}
