//! The messages and services of etcd v3, under etcd's names.
//!
//! A message is a list of `TAG name: type`. The services are a table in `build.rs`. A wrong tag
//! fails silently, so the tests speak these to real etcd.

/// Declares protobuf messages as structs with public fields.
///
/// A type is `bytes`, `string`, `bool`, `i64`, `u64`, `u32`, `enum "Name"`, or `optional Name` or
/// `repeated Name` for other messages. `bytes` and `string` can be repeated too.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {
        $(messages!(@ [$(#[$doc])* pub struct $name] [] $($fields)*);)*
    };
    (@ [$($head:tt)*] [$($done:tt)*]) => {
        #[derive(Clone, PartialEq, prost::Message)]
        $($head)* { $($done)* }
    };
    (@ $head:tt $done:tt $tag:tt $name:ident: $($rest:tt)*) => {
        messages!(@type [$head $done $tag $name] $($rest)*);
    };
    (@type $at:tt bytes $(, $($rest:tt)*)?) => {
        messages!(@field $at [bytes = "bytes"] [bytes::Bytes] $($($rest)*)?);
    };
    (@type $at:tt string $(, $($rest:tt)*)?) => {
        messages!(@field $at [string] [String] $($($rest)*)?);
    };
    (@type $at:tt bool $(, $($rest:tt)*)?) => {
        messages!(@field $at [bool] [bool] $($($rest)*)?);
    };
    (@type $at:tt i64 $(, $($rest:tt)*)?) => {
        messages!(@field $at [int64] [i64] $($($rest)*)?);
    };
    (@type $at:tt u64 $(, $($rest:tt)*)?) => {
        messages!(@field $at [uint64] [u64] $($($rest)*)?);
    };
    (@type $at:tt u32 $(, $($rest:tt)*)?) => {
        messages!(@field $at [uint32] [u32] $($($rest)*)?);
    };
    (@type $at:tt enum $kind:tt $(, $($rest:tt)*)?) => {
        messages!(@field $at [enumeration = $kind] [i32] $($($rest)*)?);
    };
    (@type $at:tt optional $kind:ident $(, $($rest:tt)*)?) => {
        messages!(@field $at [message, optional] [Option<$kind>] $($($rest)*)?);
    };
    (@type $at:tt repeated bytes $(, $($rest:tt)*)?) => {
        messages!(@field $at [bytes = "bytes", repeated] [Vec<bytes::Bytes>] $($($rest)*)?);
    };
    (@type $at:tt repeated string $(, $($rest:tt)*)?) => {
        messages!(@field $at [string, repeated] [Vec<String>] $($($rest)*)?);
    };
    (@type $at:tt repeated enum $kind:tt $(, $($rest:tt)*)?) => {
        messages!(@field $at [enumeration = $kind, repeated] [Vec<i32>] $($($rest)*)?);
    };
    (@type $at:tt repeated $kind:ident $(, $($rest:tt)*)?) => {
        messages!(@field $at [message, repeated] [Vec<$kind>] $($($rest)*)?);
    };
    (@field [$head:tt [$($done:tt)*] $tag:tt $name:ident] [$($wire:tt)*] [$($rust:tt)*]
        $($rest:tt)*) => {
        messages!(@ $head [$($done)* #[prost($($wire)*, tag = $tag)] pub $name: $($rust)*,]
            $($rest)*);
    };
}

/// Declares protobuf enumerations. The first value is the default.
macro_rules! enumerations {
    ($($name:ident { $($variant:ident = $value:tt),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
        #[repr(i32)]
        pub enum $name { $($variant = $value),* }
    )*};
}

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
