//! What the machine and its containers consume, for `kubectl top`.
//!
//! Processor time is a counter, so it is read twice. Nothing is measured until the server asks.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use objects::usage::{Report, Usage};
use runtime::ContainerId;
use tokio::time::{Instant, sleep};

use crate::agent::Agent;
use crate::eviction::{Signal, gauges};
use crate::roster::Directory;

const WINDOW: Duration = Duration::from_secs(1);

/// The counters of the machine or of a container, at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    cpu: Duration,
    memory_bytes: u64,
}

impl Reading {
    fn since(self, earlier: Self) -> Usage {
        let elapsed = (self.at - earlier.at).as_nanos().max(1);
        let nanocores = self.cpu.saturating_sub(earlier.cpu).as_nanos() * 1_000_000_000 / elapsed;
        Usage { nanocores: nanocores.try_into().unwrap_or(0), memory_bytes: self.memory_bytes }
    }
}

pub(super) async fn report(
    agent: &Agent,
    pods: &Directory,
) -> Result<BoxStream<'static, io::Result<Bytes>>, (StatusCode, String)> {
    let report = measure(agent, pods).await.and_then(|report| serde_json::to_vec(&report).ok());
    let report = report.ok_or((StatusCode::INTERNAL_SERVER_ERROR, "cannot read /proc".into()))?;
    Ok(stream::iter([Ok(report.into())]).boxed())
}

/// A container that starts or ends meanwhile is left out.
async fn measure(agent: &Agent, pods: &Directory) -> Option<Report> {
    let mut containers = Vec::new();
    for (snapshot, _) in pods.occupants() {
        for (name, runs) in &snapshot.state.history().containers {
            if let Some(id) = runs.latest.running()
                && let Some(first) = container(agent, id).await
            {
                containers.push((snapshot.pod.uid().to_owned(), name.clone(), id.clone(), first));
            }
        }
    }
    let first = machine(agent)?;
    sleep(WINDOW).await;
    let last = machine(agent)?;

    let mut pods = HashMap::<_, HashMap<_, _>>::new();
    for (pod, name, id, first) in containers {
        if let Some(last) = container(agent, &id).await {
            pods.entry(pod).or_default().insert(name, last.since(first));
        }
    }
    let window_millis = (last.at - first.at).as_millis().try_into().ok()?;
    Some(Report { window_millis, node: last.since(first), pods })
}

async fn container(agent: &Agent, id: &ContainerId) -> Option<Reading> {
    let usage = agent.runtime.container_usage(id).await.ok()?;
    Some(Reading { at: Instant::now(), cpu: usage.cpu, memory_bytes: usage.memory_bytes })
}

fn machine(agent: &Agent) -> Option<Reading> {
    let memory = gauges::machine(Signal::Memory, agent.folder.path())?;
    let ticks = busy_ticks(&fs::read_to_string("/proc/stat").ok()?)?;
    Some(Reading {
        at: Instant::now(),
        cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        memory_bytes: memory.capacity.saturating_sub(memory.left),
    })
}

/// The time that all processors have worked, given `/proc/stat`. That of guests is in the user's.
fn busy_ticks(stat: &str) -> Option<u64> {
    let totals = stat.lines().next()?.strip_prefix("cpu ")?.split_whitespace();
    let totals: Vec<u64> = totals.map(|ticks| ticks.parse().ok()).collect::<Option<_>>()?;
    let [user, nice, system, _idle, _io_wait, interrupts, soft_interrupts, ..] = totals[..] else {
        return None;
    };
    Some(user + nice + system + interrupts + soft_interrupts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_at_work_counts() {
        for (stat, busy) in [
            ("cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 1 1 1 1 1 1 1", Some(1 + 2 + 4 + 32 + 64)),
            ("cpu  1 2 4 8", None),
            ("cpu0 1 1 1 1 1 1 1", None),
            ("", None),
        ] {
            assert_eq!(busy_ticks(stat), busy, "{stat}");
        }
    }

    #[test]
    fn a_rate_is_processor_time_over_the_time_that_passed() {
        let start = Instant::now();
        let reading = |after, cpu| Reading {
            at: start + Duration::from_secs(after),
            cpu: Duration::from_secs(cpu),
            memory_bytes: after,
        };
        let usage = reading(2, 13).since(reading(0, 10));
        assert_eq!(usage, Usage { nanocores: 1_500_000_000, memory_bytes: 2 });
        assert_eq!(reading(2, 1).since(reading(0, 10)).nanocores, 0);
    }
}
