//! The series that are read off when `/metrics` is asked for, rather than counted.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::PREFIX;
use crate::server::Shared;

/// A store that is slow to give its size holds up no other series.
const PATIENCE: Duration = Duration::from_secs(2);

/// Each controller's name, and how many objects wait for it.
pub(crate) type Queues = Box<dyn Fn() -> Vec<(&'static str, usize)> + Send + Sync>;

pub(super) async fn take(server: &Shared) -> Registry {
    let vitals = tokio::time::timeout(PATIENCE, server.storage.vitals()).await.unwrap_or_default();
    let mut registry = Registry::with_prefix(PREFIX);
    for (name, help, value) in [
        (
            "requests_waiting",
            "Requests that wait for one of the server's seats",
            Some(server.flow.waiting() as u64),
        ),
        ("store_revision", "The revision being served", Some(server.storage.revision().0)),
        ("store_size_bytes", "The size of the store's database", vitals.bytes),
        (
            "store_compaction_age_seconds",
            "The time since history was last compacted, or since the start",
            vitals.compaction_age.map(|age| age.as_secs()),
        ),
        (
            "store_compaction_failing",
            "1 while the compaction of etcd is denied or failing; /readyz?verbose says why",
            Some(server.compaction_trouble().is_some().into()),
        ),
    ] {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value.cast_signed()));
        }
    }
    if let Some(queues) = server.metrics.queues.get() {
        let depths = Family::<Vec<(&str, &str)>, Gauge>::default();
        for (controller, depth) in queues() {
            depths.get_or_create(&vec![("controller", controller)]).set(depth as i64);
        }
        registry.register("controller_queue_depth", "Objects that wait for a controller", depths);
    }
    registry
}
