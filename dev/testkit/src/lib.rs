//! What tests need to run real programs in isolation. Internal to Bulkhead.
//!
//! - [`needs`] finds what a test depends on, and skips the test where it is absent.
//! - [`isolation`] keeps a test off the machine's own network and mounts, and [`registry`] serves
//!   it images. [`machines`] are more such places, with a network between them.
//! - [`cluster`] runs Bulkhead and [`stock`] runs stock Kubernetes, each as a [`process`].
//!   [`kubectl`] and [`client`] talk to either, and [`wait`] waits for what they do.
//! - [`fleet`] gives either of them simulated nodes, and [`etcd`] or a [`gate`] a store.
//! - [`containerd`] is a container engine for an agent or a kubelet.

pub mod client;
pub mod cluster;
pub mod containerd;
pub mod etcd;
pub mod fleet;
pub mod gate;
pub mod isolation;
pub mod kms;
pub mod kubectl;
pub mod machines;
pub mod needs;
pub mod process;
pub mod registry;
pub mod stock;
pub mod wait;
pub mod webhook;
