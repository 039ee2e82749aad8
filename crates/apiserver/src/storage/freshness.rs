//! Ends streams when a server that shares its store cannot tell what has been revoked elsewhere.

use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::alarms::Topic;
use super::{Access, Storage};
use crate::error::{ApiError, Result};

/// How old the server's knowledge may be while it streams.
const LIMIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);

/// When the last barrier that has been passed began. It is `None` for a store that is not shared.
#[derive(Default)]
pub(super) struct Freshness(Mutex<Option<Instant>>);

impl Freshness {
    pub(super) fn confirm(&self, began: Instant) {
        if let Some(confirmed) = &mut *self.0.lock() {
            *confirmed = began.max(*confirmed);
        }
    }

    fn lapses_at(&self) -> Option<Instant> {
        self.0.lock().map(|confirmed| confirmed + LIMIT)
    }

    fn has_lapsed(&self) -> bool {
        self.lapses_at().is_some_and(|lapse| lapse <= Instant::now())
    }
}

impl Storage {
    /// Passes the barrier again and again, and wakes every stream when that has taken too long.
    pub(crate) async fn keep_fresh(&self) -> Infallible {
        *self.freshness.0.lock() = Some(Instant::now());
        let confirm = async {
            loop {
                // Requests report the reason.
                let _ = self.barrier().await;
                sleep(PAUSE).await;
            }
        };
        let alert = async {
            let mut had_lapsed = false;
            loop {
                sleep_until(self.freshness.lapses_at().unwrap_or_else(Instant::now)).await;
                let has_lapsed = self.freshness.has_lapsed();
                if has_lapsed && !had_lapsed {
                    tracing::warn!("closing all streams: the store has not answered for {LIMIT:?}");
                }
                had_lapsed = has_lapsed;
                if has_lapsed {
                    self.alarms.ring(Topic::Rights, self.world.read().history.end());
                    sleep(PAUSE).await;
                }
            }
        };
        tokio::select! {
            never = confirm => never,
            never = alert => never,
        }
    }
}

impl Access {
    /// Checks that a stream's permit has been judged on recent knowledge.
    pub(super) fn check_fresh(&self) -> Result<()> {
        if self.storage.freshness.has_lapsed() && !self.is_own() {
            return Err(ApiError::unavailable("this server has lost touch with its store"));
        }
        Ok(())
    }
}
