//! Calls that answer with a stream.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::Status;

use crate::backend::Responses;
use crate::caller::Caller;
use crate::status::{Fault, Result};

/// A client that reads nothing for this long loses its stream, and with it what the backend holds.
const STALL: Duration = Duration::from_secs(60);

/// The way to the client.
pub(super) struct Sink<T>(mpsc::Sender<Result<T>>);

impl<T> Sink<T> {
    pub(super) async fn send(&self, response: T) -> Result<()> {
        let sent = self.0.send_timeout(Ok(response), STALL).await;
        sent.map_err(|_| Status::unavailable("the client has stopped reading"))
    }
}

/// Runs `work` until it ends, the client goes or the gate stops.
pub(super) fn respond<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    caller: Caller,
    work: impl FnOnce(Caller, Sink<T>) -> F,
) -> Responses<T> {
    let (sender, mut receiver) = mpsc::channel(4);
    let work = work(caller.clone(), Sink(sender.clone()));
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = sender.closed() => Ok(()),
            () = caller.stopping() => Err(Fault::Stopped.into()),
        };
        if let Err(status) = outcome {
            let _ = sender.send(Err(status)).await;
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}
