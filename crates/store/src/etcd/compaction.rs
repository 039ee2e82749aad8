//! Compaction by one server at a time, with failures that all of them can report.
//!
//! A server that has seen the last claim stand for a whole interval replaces it, and compacts up to
//! that claim's revision. Of several that try, one succeeds. No clocks are compared.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::proto::{
    CompactionRequest, Compare, CompareResult, DeleteRangeRequest, Operand, Operation, PutRequest,
    RangeRequest, TxnRequest,
};
use super::{Etcd, Failure, Inner, NO_SPACE};

const CLAIM: &str = "compaction";
const FAILURE: &str = "compaction-failure";

/// How soon a failure is heard of, and a remedy is noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

const DENIED: &str = "etcd denies this user the call KV/Compact, and will fill up. Behind \
    Bulkhead's gate, run `bulkhead store grant ROLE KV/Compact --endpoints URL --user \
    root:PASSWORD`. Otherwise start etcd with `--auto-compaction-retention=5m`, and each server \
    with `--etcd-compaction-interval=0`";

/// Compacts etcd's history, which is that of all its tenants.
pub struct Compactor {
    store: Arc<Inner>,
    interval: Duration,
    /// The revision of the last claim, and since when it has been known.
    seen: Option<(i64, Instant)>,
    trouble: watch::Sender<Option<String>>,
}

impl Compactor {
    /// Keeps between one and two `interval`s of history, once it is [`run`](Self::run).
    pub fn new(store: &Etcd, interval: Duration) -> Self {
        Self {
            store: Arc::clone(&store.0),
            interval,
            seen: None,
            trouble: watch::Sender::default(),
        }
    }

    /// Why compaction is failing, on whichever server, and what to do about it.
    pub fn trouble(&self) -> watch::Receiver<Option<String>> {
        self.trouble.subscribe()
    }

    /// Runs until the store is closed.
    pub async fn run(mut self) {
        self.store.compacted_at.send_replace(Some(Instant::now()));
        while self.store.check_open().is_ok() {
            let trouble = self.step().await.unwrap_or_else(|failure| Some(self.explain(failure)));
            // Whoever makes a claim compacts, or records why not.
            if let (None, Some((_, claimed_at))) = (&trouble, self.seen) {
                self.store.compacted_at.send_replace(Some(claimed_at));
            }
            if self.trouble.send_replace(trouble.clone()) != trouble {
                match trouble {
                    Some(trouble) => tracing::error!("compaction is failing: {trouble}"),
                    None => tracing::warn!("compaction works again"),
                }
            }
            sleep(LONGEST_PAUSE.min(self.interval / 2)).await;
        }
    }

    /// Compacts if it is this server's turn, or if the last attempt failed. Returns the trouble.
    async fn step(&mut self) -> Result<Option<String>, Failure> {
        let Inner { client, layout, .. } = &*self.store;
        let records = client.call(RangeRequest::prefix(layout.meta(CLAIM))).await?.kvs;
        let find = |name| records.iter().find(|record| record.key == layout.meta(name));
        let text = |name| find(name).map(|record| String::from_utf8_lossy(&record.value));
        let recorded = text(FAILURE).map(|text| text.replace(char::is_control, " "));

        let claimed = find(CLAIM).map_or(0, |claim| claim.mod_revision);
        self.seen.take_if(|(seen, _)| *seen != claimed);
        let (_, since) = *self.seen.get_or_insert((claimed, Instant::now()));
        // The first claim compacts nothing, but shows at once whether that is allowed.
        let target = if claimed == 0 || since.elapsed() >= self.interval {
            self.claim(claimed).await?.then_some(claimed)
        } else {
            recorded.as_ref().and_then(|_| text(CLAIM)?.parse().ok())
        };
        let Some(target) = target else { return Ok(recorded) };

        let trouble = self.compact(target).await.err().map(|failure| self.explain(failure));
        if trouble != recorded {
            self.record(trouble.clone()).await?;
        }
        Ok(trouble)
    }

    /// Says whether this server has replaced the claim that was made at `previous`.
    async fn claim(&mut self, previous: i64) -> Result<bool, Failure> {
        let key = self.store.layout.meta(CLAIM);
        let unchanged = Operand::ModRevision(previous);
        let request = TxnRequest {
            compare: vec![Compare::new(key.clone(), CompareResult::Equal, unchanged)],
            success: vec![Operation::Put(PutRequest::new(key, previous.to_string())).into()],
            failure: Vec::new(),
        };
        let response = match self.store.client.call(request).await {
            // A full etcd takes no claim, and needs compaction the most.
            Err(failure) if failure.says(NO_SPACE) => {
                return self.compact(previous).await.and(Err(failure));
            }
            response => response?,
        };
        if response.succeeded {
            self.seen = Some((self.store.note(response.header.as_ref()), Instant::now()));
        }
        Ok(response.succeeded)
    }

    async fn compact(&self, revision: i64) -> Result<(), Failure> {
        let request = CompactionRequest { revision: revision.max(1), physical: false };
        match self.store.client.call_repeatably(request).await {
            Err(failure) if !failure.says("has been compacted") => Err(failure),
            _ => Ok(()),
        }
    }

    async fn record(&self, trouble: Option<String>) -> Result<(), Failure> {
        let (client, key) = (&self.store.client, self.store.layout.meta(FAILURE));
        match trouble {
            Some(trouble) => client.call(PutRequest::new(key, trouble)).await.map(drop),
            None => client.call(DeleteRangeRequest { key, ..Default::default() }).await.map(drop),
        }
    }

    fn explain(&self, failure: Failure) -> String {
        match failure {
            _ if failure.says("permission denied") => DENIED.into(),
            Failure::Refused(_) => self.store.error(failure).to_string(),
            // Anyone may read this, so it names no endpoint.
            _ => "etcd does not answer; run `etcdctl endpoint health`".into(),
        }
    }
}
