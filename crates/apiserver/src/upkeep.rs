//! The server's own chores: what the API itself promises, whichever controllers run.

mod definitions;
pub(crate) mod endpoints;
mod events;

use std::sync::Arc;
use std::time::Duration;

use crate::enrolment::removal;
use crate::error::Result;
use crate::peers;
use crate::server::Shared;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const RECEIPT_SWEEP: Duration = Duration::from_hours(1);

pub(crate) async fn run(server: Arc<Shared>, event_lifetime: Duration) {
    tokio::join!(
        persist("finish rotating the data key", || server.storage.finish_rotations()),
        persist("expire Events", || events::expire(&server, event_lifetime)),
        persist("settle CustomResourceDefinitions", || definitions::settle(&server)),
        persist("remove revoked nodes", || removal::follow(&server.storage)),
        persist("publish the servers' addresses", || endpoints::follow(&server)),
        persist("discard stale receipts", || discard_receipts(&server)),
    );
}

async fn discard_receipts(server: &Shared) -> Result<()> {
    loop {
        tokio::time::sleep(RECEIPT_SWEEP).await;
        server.storage.discard_stale_receipts().await?;
    }
}

/// The chores of a server that shares its store.
pub(crate) async fn share(server: Arc<Shared>, runs_controllers: bool) {
    let attend = || peers::attend(&server, runs_controllers);
    tokio::join!(server.storage.keep_fresh(), persist("renew this server's Lease", attend));
}

async fn persist<F: Future<Output = Result<()>>>(what: &str, chore: impl Fn() -> F) {
    while let Err(error) = chore().await {
        tracing::warn!("cannot {what}, and will try again: {error}");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
