//! How requests reach the pipeline: over TLS, or from inside the process.

mod listener;
mod local;
mod tls;

pub(crate) use self::listener::listen;
pub use self::local::Local;
pub(crate) use self::tls::{peer_config, provider, tls_config};
