//! The moments after a start, when all nodes return and all controllers read the whole cluster.
//!
//! In a large cluster either takes every core for many seconds. The nodes go first, since their
//! requests time out and come again, and since a node that is not heard is taken for lost.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// It ends then, whatever nodes do, so none can hold up the controllers.
const LONGEST: Duration = Duration::from_secs(30);
/// When no node has returned for this long, there are cores to spare.
const LULL: Duration = Duration::from_millis(100);

pub(super) struct Rush {
    ends: Instant,
    lull: Mutex<Instant>,
}

impl Rush {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { ends: now + LONGEST, lull: Mutex::new(now) }
    }

    pub(super) fn note_return(&self) {
        *self.lull.lock() = self.ends.min(Instant::now() + LULL);
    }

    pub(super) async fn until_lull(&self) {
        loop {
            let lull = *self.lull.lock();
            if lull <= Instant::now() {
                return;
            }
            sleep_until(lull).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_controller_waits_while_nodes_return_but_never_past_the_end() {
        for (returns, waited) in [(0, Duration::ZERO), (101, 51 * LULL), (10_000, LONGEST)] {
            let (rush, began) = (Rush::new(), Instant::now());
            let nodes = async {
                for _ in 0..returns {
                    rush.note_return();
                    tokio::time::sleep(LULL / 2).await;
                }
            };
            let controller = async {
                rush.until_lull().await;
                began.elapsed()
            };
            assert_eq!(futures::join!(nodes, controller).1, waited);
        }
    }
}
