//! What `up` does differently when its store is etcd, and so shared with other servers.

use std::time::Duration;

use apiserver::Sharing;
use store::Etcd;
use store::etcd::Compactor;

use super::endpoint::Endpoint;
use crate::period;

#[derive(clap::Args)]
#[group(id = "sharing")]
pub(super) struct Arguments {
    #[command(flatten)]
    pub(super) etcd: crate::etcd::Location,
    /// How often one of the servers compacts etcd, for all its tenants; 0 turns it off
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "etcd_endpoints")]
    #[arg(value_parser = parse_interval, help_heading = "etcd")]
    etcd_compaction_interval: Duration,
}

impl Arguments {
    /// How this run joins the other servers, and the compactor to run once it has.
    pub(super) fn prepare(
        &self,
        store: &Etcd,
        endpoint: &Endpoint,
    ) -> (Sharing, Option<Compactor>) {
        let interval = self.etcd_compaction_interval;
        let compactor = Compactor::new(store, interval);
        let sharing = Sharing {
            id: uuid::Uuid::new_v4().simple().to_string(),
            address: endpoint.for_servers(),
            compaction_trouble: compactor.trouble(),
        };
        (sharing, (!interval.is_zero()).then_some(compactor))
    }
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    period::within(text, ..)
        .filter(|interval| interval.is_zero() || interval.as_secs() >= 1)
        .ok_or("give a second or more, such as 30s, 5m or 1h, or 0")
}
