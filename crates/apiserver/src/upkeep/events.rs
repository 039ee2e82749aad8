//! Deletes Events that have not been written for a while.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use policy::Resource;
use tokio::time::Instant;

use crate::error::Result;
use crate::server::Shared;
use crate::storage::{Cursor, Object};

const SWEEPS_PER_LIFETIME: u32 = 12;
const CONCURRENT_DELETIONS: usize = 64;

/// An Event's own times are its author's word, so its age is told from its revision instead.
pub(super) async fn expire(server: &Arc<Shared>, lifetime: Duration) -> Result<()> {
    let events = Resource::new("", "events");
    let first = server.storage.revision();
    let mut marks = VecDeque::from([(Instant::now(), first)]);
    let mut expired_through = None;
    loop {
        while let Some((_, revision)) = marks.pop_front_if(|(at, _)| at.elapsed() >= lifetime) {
            expired_through = Some(revision);
        }
        // For those from before this start there is only that word, until a lifetime has passed.
        let is_expired = |event: &&Arc<Object>| match expired_through {
            Some(revision) => event.revision <= revision,
            None => {
                event.revision <= first
                    && last_seen(event).is_none_or(|seen| seen < Timestamp::now() - lifetime)
            }
        };
        let page = server.storage.own("list", events.clone())?.list(
            &LabelSelector::default(),
            &Cursor::default(),
            None,
        )?;
        for batch in
            page.objects.iter().filter(is_expired).collect::<Vec<_>>().chunks(CONCURRENT_DELETIONS)
        {
            futures::future::try_join_all(batch.iter().map(|event| remove(server, event))).await?;
        }
        drop(page);
        tokio::time::sleep(lifetime / SWEEPS_PER_LIFETIME).await;
        marks.push_back((Instant::now(), server.storage.revision()));
    }
}

/// An Event that has been written since it was listed stays. Finalizers do not keep one, as on stock.
async fn remove(server: &Shared, event: &Object) -> Result<()> {
    let access =
        server.storage.own("delete", Resource::new("", "events").within(event.namespace()))?;
    access.approve(Some(&access.read(event)), None)?.commit().await.map(drop)
}

fn last_seen(event: &Object) -> Option<Timestamp> {
    let event = event.document();
    ["/metadata/creationTimestamp", "/lastTimestamp", "/series/lastObservedTime"]
        .iter()
        .filter_map(|field| event.time(field))
        .max()
}
