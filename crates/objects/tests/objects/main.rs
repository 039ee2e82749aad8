#![cfg(test)]

mod aggregation;
mod allowances;
mod children;
mod codec;
mod custom;
mod hooks;
mod kinds;
mod managed;
mod node_scope;
mod openapi;
mod patch;
mod pod;
mod pod_security;
mod properties;
mod quantity;
mod schedule;
mod schema;
mod selector;
mod specimens;
