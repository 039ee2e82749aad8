//! The controllers that make pods from templates, directly or through other workloads.
//!
//! What a child looks like is `objects::children`'s to say; these decide which should exist.
//! [`family`] keeps owners and their children, and adopts and releases by selector.

mod blueprint;
mod condition;
pub(crate) mod cron_job;
pub(crate) mod daemon_set;
pub(crate) mod deployment;
mod family;
mod history;
pub(crate) mod job;
mod lineage;
mod pod;
mod refusals;
pub(crate) mod replicas;
mod seconds;
pub(crate) mod stateful_set;
mod strategy;
#[cfg(test)]
mod testing;
pub(crate) mod time_to_live;

/// The most pods that one plan creates or deletes, so that a change of mind is soon noticed.
const BURST: usize = 500;
