//! What Kubernetes objects are, and what happens to one on its way in, with no I/O. Internal to Bulkhead.
//!
//! Objects are documents ([`serde_json::Value`]) and never typed structs, which would drop fields.
//! [`meta::Meta`] reads them, [`edit::Edit`] changes them, and [`pod`] answers questions about pods,
//! as [`generated`] does about Secrets that ask for their values.
//!
//! A [`kind::Kind`] is a row of data plus optional hooks. The built-in rows are in `kinds/`, one file
//! a kind; [`custom`] makes rows from CustomResourceDefinitions. A write passes through:
//!
//! 1. [`codec`], or [`patch`] and [`managed`]: bytes become a document, within [`limits`].
//! 2. [`schema`]: it gets the shape of its kind.
//! 3. The kind's defaults, preparation and validation. Rules are written with `validation` and
//!    [`names`], and fail as [`field_error`]s.
//! 4. [`admission`]: what its namespace forbids.
//!
//! Reads use [`selector`], [`table`] and [`openapi`]. [`usage`] is what nodes and pods consume.

pub mod admission;
pub mod aggregation;
pub mod children;
pub mod codec;
pub mod custom;
pub mod edit;
pub mod enrolment;
pub mod field_error;
pub mod generated;
pub mod kind;
mod kinds;
pub mod limits;
mod location;
pub mod managed;
pub mod meta;
pub mod names;
pub mod node_scope;
pub mod openapi;
pub mod patch;
pub mod placement;
pub mod pod;
mod pointer;
pub mod quantity;
pub mod ranges;
pub mod schedule;
pub mod schema;
pub mod selector;
pub mod table;
pub mod token_secret;
pub mod usage;
mod validation;
pub mod volumes;
