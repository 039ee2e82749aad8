//! The API server over a real store, through its in-process connection.
#![cfg(test)]

mod access;
mod api;
mod audit;
mod backups;
mod bootstrap;
mod controllers;
mod default_roles;
mod definitions;
mod deletion;
mod endpoints;
mod enrolment;
mod explanations;
mod generated_secrets;
mod health;
mod lists;
mod metrics;
mod nodes;
mod protections;
mod rationed;
mod revocation;
mod role_sizes;
mod rotation;
mod scopes;
mod shares;
mod sharing;
mod storage;
mod tokens;
mod usage;
mod volumes;
mod watches;
mod webhook;
mod writes;
