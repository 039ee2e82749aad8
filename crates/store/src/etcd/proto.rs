//! The messages and calls of etcd v3, under etcd's names.
//!
//! A message is a list of `TAG name: type`. A wrong tag fails silently, so the tests speak these to
//! real etcd.

mod auth;
mod calls;
mod kv;
mod lease;
mod maintenance;
mod watch;

use messages::messages;

pub use self::auth::*;
pub use self::calls::Call;
pub use self::kv::*;
pub use self::lease::*;
pub use self::maintenance::*;
pub use self::watch::*;

messages! {
    /// Who answered, and at which revision.
    ResponseHeader { 1 cluster_id: u64, 2 member_id: u64, 3 revision: i64, 4 raft_term: u64 }
}
