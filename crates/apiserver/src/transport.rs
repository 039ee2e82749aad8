//! How requests reach the pipeline: over TLS, or from inside the process.

mod listener;
mod local;
mod socket;
mod tls;
mod verifier;

pub(crate) use self::listener::listen;
pub use self::local::Local;
pub use self::tls::ServingCertificate;
pub(crate) use self::tls::{kubelet_config, peer_config, tls_config};
pub(crate) use self::verifier::{Shown, judging};
