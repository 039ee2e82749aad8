//! Gets claims their volumes.
//!
//! The [`binder`] pairs claims with volumes, and asks for one where none suits. The [`provisioner`]
//! answers for the classes of node-local folders. [`ephemeral`] makes the claims that pods describe.

pub(crate) mod binder;
pub(crate) mod ephemeral;
pub(crate) mod provisioner;
