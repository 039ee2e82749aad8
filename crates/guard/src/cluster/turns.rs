//! Bounds what one node can have the guard ask of the API server.
//!
//! Stock authorizes a request before it throttles it, but does throttle the guard. Without a bound,
//! one node's refused requests would use up the share that every node's answers depend on.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::{Mutex, Semaphore};

const AT_ONCE: usize = 4;

/// The nodes that are waiting for an answer.
#[derive(Default)]
pub(super) struct Turns(parking_lot::Mutex<HashMap<String, Weak<Queue>>>);

struct Queue {
    seats: Semaphore,
    /// When the last shared question that was answered had been put.
    shared: Mutex<Option<Instant>>,
}

impl Turns {
    /// Puts a question once `node` has few enough others open.
    pub(super) async fn take<T>(&self, node: &str, question: impl Future<Output = T>) -> T {
        let queue = self.queue(node);
        let _seat = queue.seats.acquire().await;
        question.await
    }

    /// Puts a question that is the same for all on `node`, unless another has since this call began.
    pub(super) async fn share<E>(
        &self,
        node: &str,
        question: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let (queue, arrived) = (self.queue(node), Instant::now());
        let mut last = queue.shared.lock().await;
        if last.is_none_or(|put| put <= arrived) {
            let put = Instant::now();
            question.await?;
            *last = Some(put);
        }
        Ok(())
    }

    fn queue(&self, node: &str) -> Arc<Queue> {
        let mut queues = self.0.lock();
        queues.get(node).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue =
                Arc::new(Queue { seats: Semaphore::new(AT_ONCE), shared: Mutex::new(None) });
            queues.insert(node.to_owned(), Arc::downgrade(&queue));
            queue
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::{pending, ready};
    use std::pin::pin;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[test]
    fn node_with_many_questions_holds_up_only_itself() {
        let turns = Turns::default();
        let mut open = Box::pin(join_all([(); AT_ONCE].map(|()| turns.take("a", pending::<()>()))));
        assert!(open.as_mut().now_or_never().is_none());
        let mut next = pin!(turns.take("a", ready(())));
        assert!(next.as_mut().now_or_never().is_none());
        assert!(turns.take("b", ready(())).now_or_never().is_some());
        drop(open);
        assert!(next.now_or_never().is_some());
        drop(turns.queue("c"));
        assert_eq!(turns.0.lock().len(), 1);
    }

    #[tokio::test]
    async fn those_who_wait_share_one_question_that_is_newer_than_they_are() {
        for (answer, expected) in [(Ok(()), 2), (Err(()), 10)] {
            let (turns, asked) = (Turns::default(), Cell::new(0));
            let question = || async {
                asked.set(asked.get() + 1);
                tokio::task::yield_now().await;
                answer
            };
            let answers = join_all((0..10).map(|_| turns.share("a", question()))).await;
            assert_eq!((answers, asked.get()), (vec![answer; 10], expected));
        }
    }
}
