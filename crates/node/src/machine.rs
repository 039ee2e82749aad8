//! The machine as the cluster sees it: its facts, its Node and its Lease.

pub mod address;
mod amounts;
mod facts;
pub(crate) mod lease;
pub(crate) mod registration;

pub use self::amounts::Amounts;
pub use self::facts::Machine;
