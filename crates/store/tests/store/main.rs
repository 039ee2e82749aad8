//! The stores, through their public interface.
#![cfg(test)]

mod child;
mod compaction;
mod contract;
mod crashes;
mod etcd;
mod etcd_client;
mod fixture;
mod model;
mod refusals;
mod shifted;
mod transactions;
mod watches;
