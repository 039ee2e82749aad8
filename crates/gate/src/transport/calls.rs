//! The calls of one connection, run on that connection's own task.
//!
//! With a task for each, every answer wakes the connection, which writes it in a system call of its
//! own, and threads contend for the connection's lock. Here the answers that one sync releases leave
//! together. A call waits for the store and never computes for long, so it delays no other.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

type Call = BoxFuture<'static, ()>;

/// Where a connection hands its calls in.
#[derive(Clone)]
pub(super) struct Intake(mpsc::UnboundedSender<Call>);

/// The calls that have been handed in. HTTP/2 limits how many there are.
pub(super) struct Calls {
    arriving: mpsc::UnboundedReceiver<Call>,
    running: FuturesUnordered<Call>,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Intake {
    fn execute(&self, call: F) {
        // As on a task of its own, a panic ends that call and not the connection's watches.
        let call = AssertUnwindSafe(call).catch_unwind().map(drop);
        // The calls are dropped only after their connection.
        let _ = self.0.send(Box::pin(call));
    }
}

impl Calls {
    pub(super) fn new() -> (Intake, Self) {
        let (intake, arriving) = mpsc::unbounded_channel();
        (Intake(intake), Self { arriving, running: FuturesUnordered::new() })
    }

    /// Runs the calls until `connection` ends, which cancels those that are left.
    pub(super) async fn run_beside<T>(mut self, connection: impl Future<Output = T>) -> T {
        let mut connection = pin!(connection);
        poll_fn(|context| {
            while let Poll::Ready(Some(call)) = self.arriving.poll_recv(context) {
                self.running.push(call);
            }
            while let Poll::Ready(Some(())) = self.running.poll_next_unpin(context) {}
            connection.as_mut().poll(context)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use hyper::rt::Executor;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn call_that_panics_or_waits_stops_no_other_and_ends_with_its_connection() {
        let (intake, calls) = Calls::new();
        let (answer, answered) = oneshot::channel();
        let (held, released) = oneshot::channel::<()>();
        intake.execute(async { panic!("a fault in one call") });
        intake.execute(async move {
            let _held = held;
            std::future::pending::<()>().await;
        });
        intake.execute(async move { answer.send(()).unwrap() });
        assert_eq!(calls.run_beside(answered).await, Ok(()));
        assert!(matches!(released.now_or_never(), Some(Err(_))));
    }
}
