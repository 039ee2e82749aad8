//! The agent's logic from tables, and its volumes on real mounts.
#![cfg(test)]

mod address;
mod admission;
mod budget;
mod checks;
mod credentials;
mod environment;
mod etc;
mod eviction;
mod fixtures;
mod folder;
mod ledger;
mod lifecycle;
mod logs;
mod network;
mod projection;
mod security;
mod settings;
mod volumes;
