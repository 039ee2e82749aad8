//! Holds a request to the webhook's word for as long as the request lasts.

use std::sync::Arc;
use std::time::Duration;

use policy::Denial;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::answers::Answer;
use super::review::Question;
use super::{Webhook, refusal};
use crate::error::{ApiError, Result};

/// Even where answers are not cached, a stream is not asked about more often than this.
const SHORTEST_TERM: Duration = Duration::from_secs(1);

/// A yes from the webhook, which is asked for again each time that it runs out. A no, or no
/// answer, withdraws it for good.
#[derive(Clone)]
pub(crate) struct Lease {
    withdrawn: Arc<SetOnce<Withdrawal>>,
    _renewing: Arc<DropGuard>,
}

struct Withdrawal {
    denial: Denial,
    is_unanswered: bool,
}

impl Lease {
    /// `denial` is what the request comes to without the webhook.
    pub(super) fn new(
        webhook: &Arc<Webhook>,
        question: Question,
        mut until: Instant,
        denial: Denial,
    ) -> Self {
        let (webhook, withdrawn) = (Arc::clone(webhook), Arc::new(SetOnce::new()));
        let (outcome, in_use) = (Arc::clone(&withdrawn), CancellationToken::new());
        tokio::spawn(in_use.clone().run_until_cancelled_owned(async move {
            let is_unanswered = loop {
                sleep_until(until.max(Instant::now() + SHORTEST_TERM)).await;
                match webhook.ask(&question).await {
                    Some(Answer { grant: Some(_), until: later }) => until = later,
                    other => break other.is_none(),
                }
            };
            let _ = outcome.set(Withdrawal { denial, is_unanswered });
        }));
        Self { withdrawn, _renewing: Arc::new(in_use.drop_guard()) }
    }

    pub(crate) fn confirm(&self) -> Result<()> {
        self.withdrawn.get().map_or(Ok(()), |withdrawal| Err(withdrawal.into()))
    }

    /// Waits until one of `leases` is withdrawn.
    pub(crate) async fn any_withdrawn(leases: &[Self]) {
        if leases.is_empty() {
            return std::future::pending().await;
        }
        let waits = leases.iter().map(|lease| Box::pin(lease.withdrawn.wait()));
        futures::future::select_all(waits).await;
    }
}

impl From<&Withdrawal> for ApiError {
    fn from(Withdrawal { denial, is_unanswered }: &Withdrawal) -> Self {
        refusal(denial.clone(), *is_unanswered)
    }
}
