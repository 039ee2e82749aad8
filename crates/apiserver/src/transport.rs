//! How requests reach the pipeline: over TLS, or from inside the process.

mod listener;
mod local;
mod tls;

use tokio_util::sync::CancellationToken;

pub(crate) use self::listener::listen;
pub use self::local::Local;
pub(crate) use self::tls::{peer_config, provider, tls_config};

/// Runs hyper's tasks until a token is cancelled.
#[derive(Clone)]
pub(crate) struct Stoppable(pub(crate) CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Stoppable {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
