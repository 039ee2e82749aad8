//! A stock kubelet's account of what its node consumes, read as an agent's.

use std::collections::HashMap;

use objects::meta::Meta;
use objects::usage::{Report, Usage};
use serde_json::Value;

pub(super) const PATH: &str = "/stats/summary?only_cpu_and_memory=true";

/// How often a kubelet samples, unless it is told otherwise. Its summary does not say.
const WINDOW_MILLIS: u32 = 10_000;

pub(super) fn read(summary: &Value) -> Option<Report> {
    let pod = |pod: &Value| {
        let measured = |it: &Value| Some((it.text("/name").to_owned(), usage(it)?));
        let containers = pod.items("/containers").iter().filter_map(measured);
        (pod.text("/podRef/uid").to_owned(), HashMap::from_iter(containers))
    };
    let pods = summary.items("/pods").iter().map(pod).collect();
    Some(Report { window_millis: WINDOW_MILLIS, node: usage(&summary["node"])?, pods })
}

/// Nothing, until it has been sampled twice.
fn usage(stats: &Value) -> Option<Usage> {
    Some(Usage {
        nanocores: stats["cpu"]["usageNanoCores"].as_u64()?,
        memory_bytes: stats["memory"]["workingSetBytes"].as_u64()?,
    })
}
