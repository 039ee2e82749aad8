//! The messages and services of etcd v3, under etcd's names.
//!
//! A message is a list of `TAG name: type`. The services are a table in `build.rs`. A wrong tag
//! fails silently, so the tests speak these to real etcd.

mod auth;
mod kv;
mod lease;
mod maintenance;
mod watch;

#[allow(
    unreachable_pub,
    clippy::all,
    clippy::too_many_lines,
    clippy::unwrap_used,
    reason = "generated"
)]
mod services {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/services.rs"));
}

use messages::messages;

pub use self::auth::*;
pub use self::kv::*;
pub use self::lease::*;
pub use self::maintenance::*;
pub use self::services::{
    auth_client::AuthClient,
    auth_server::{Auth, AuthServer},
    cluster_client::ClusterClient,
    cluster_server::{Cluster, ClusterServer},
    k_v_client::KVClient as KvClient,
    k_v_server::{KV as Kv, KVServer as KvServer},
    lease_client::LeaseClient,
    lease_server::{Lease, LeaseServer},
    maintenance_client::MaintenanceClient,
    maintenance_server::{Maintenance, MaintenanceServer},
    watch_client::WatchClient,
    watch_server::{Watch, WatchServer},
};
pub use self::watch::*;

/// A request, which knows the call that it belongs to.
pub trait Call: prost::Message + Clone + Default + 'static {
    /// What answers it.
    type Response: prost::Message + Default + 'static;
    /// Such as `/etcdserverpb.KV/Range`.
    const PATH: &'static str;
    /// Whether it may be sent again when nobody knows if it arrived.
    const REPEATABLE: bool;
}

messages! {
    /// Who answered, and at which revision.
    ResponseHeader { 1 cluster_id: u64, 2 member_id: u64, 3 revision: i64, 4 raft_term: u64 }
}
