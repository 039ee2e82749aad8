//! The gate in this process, on the embedded store and in front of real etcd.
#![cfg(test)]

mod differential;
mod fixture;
mod permissions;
mod revocation;
mod strangers;
mod upkeep;
mod watches;
