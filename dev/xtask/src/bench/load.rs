//! The client that `compare` and `scale` put on an API server.
//!
//! It shares its cores with the server, so it speaks HTTP/2 itself and decodes no large answer.
//!
//! - A [`dialer`] holds one identity, and a [`link`] is its connection. [`scan`] picks out of the
//!   answers what little is needed.
//! - The [`layout`] says which pods there are, and makes them from [`manifests`].
//! - An [`agent`] makes the requests of one node, and a [`hog`] those that no node should.
//! - The [`record`] times each write's event, and keeps whatever went wrong.

pub(super) mod agent;
// The agent's own file, since how soon nodes return depends on it.
#[path = "../../../../crates/node/src/backoff.rs"]
#[allow(dead_code, reason = "the agent uses more of it")]
mod backoff;
pub(super) mod dialer;
pub(super) mod hog;
pub(super) mod layout;
pub(super) mod link;
mod manifests;
pub(super) mod record;
pub(super) mod scan;
// Likewise, since it decides what a handshake costs.
#[path = "../../../../crates/bulkhead/src/tls.rs"]
mod tls;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Does each of `count` jobs, so many `at_once`, and returns their results in no order.
pub(super) async fn in_parallel<T, F: Future<Output = Result<T>>>(
    count: usize,
    at_once: usize,
    job: impl FnMut(usize) -> F,
) -> Result<Vec<T>> {
    stream::iter(0..count).map(job).buffer_unordered(at_once).try_collect().await
}

/// Lets this process, and the servers that it starts, each hold so many connections.
pub(super) fn allow_connections(connections: usize) -> Result<()> {
    const SPARE: usize = 1000;
    let (wanted, most) = ((connections + SPARE) as u64, getrlimit(Resource::Nofile).maximum);
    ensure!(
        most.is_none_or(|most| most >= wanted),
        "this takes {wanted} open files; raise `ulimit -Hn`, or give fewer --nodes"
    );
    Ok(setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?)
}
