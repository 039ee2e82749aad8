//! The built-in engine, with real containers in namespaces of the tests' own.

#![cfg(test)]

mod bench;
mod clean_up;
mod containers;
mod cri;
mod exec;
mod layers;
mod lifecycle;
mod logs;
mod own_users;
mod pulls;
mod sandboxes;
mod seccomp;
mod security;
mod security_modules;
mod usage;
