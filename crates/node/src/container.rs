//! From a container in a pod's spec to what the runtime is asked to run.
//!
//! [`environment`], [`downward`], [`security`], [`resources`], [`credentials`] and [`etc`] are
//! pure. `image` and `launch` carry out what they work out. [`check`] runs the probes and hooks of
//! a container that is up, and `message` reads its last words.

pub mod check;
pub mod credentials;
pub mod downward;
pub mod environment;
pub mod etc;
pub(crate) mod image;
pub(crate) mod launch;
pub(crate) mod message;
pub mod resources;
pub mod security;
