//! The binary, as its users meet it.

#![cfg(test)]

mod access;
mod apply;
mod backup;
mod command_line;
mod compatibility;
mod completions;
mod configuration;
mod containment;
mod controller_accounts;
mod controllers;
mod credentials;
mod doctor;
mod durability;
mod example;
mod fixtures;
mod folder;
mod gate;
mod guard;
mod high_availability;
mod joining;
mod keys;
mod kubectl;
mod kubelet;
mod manual;
mod network;
mod node_scopes;
mod operating;
mod ordinary_user;
mod packaging;
mod pods;
mod reach;
mod reset;
mod revocation;
mod secrets;
mod several_machines;
mod stopping;
mod suggest;
mod top;
mod transport;
mod units;
mod upgrades;
mod user_credentials;
mod webhooks;

/// The binary under test.
const BULKHEAD: &str = env!("CARGO_BIN_EXE_bulkhead");
