//! The decision, tested from tables.
#![cfg(test)]

mod cluster;
mod nodes;
mod rbac;
mod reach;
mod scopes;
mod suggestions;
