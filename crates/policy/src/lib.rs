//! Who may do what, and why. Internal to Bulkhead; no I/O.
//!
//! One pure function, [`decide`], takes an [`Identity`], a [`Request`] and the policy [`State`].
//! It answers with a [`Denial`], or with a [`Permit`]: the only way to storage. A permit may carry
//! [`Condition`]s, which are data that the pipeline checks on the objects read and written.
//!
//! Grants come from [`rbac`], from the rules for nodes and from a `webhook`. Bounds only subtract:
//! those on the controllers, and the NodeScopes that hold a pod's token to its node (`scope`).
//! [`State`] indexes the objects that grants depend on, and is fed every change in the store's order.
//! It also knows whether the [`Proof`] behind a credential has been revoked.
//! [`explanation`] tells a decision to people, and [`reach`] follows decisions from a lost node.
//! [`suggest`] writes the NodeScope that an add-on needs. Both place manifests by their [`Homes`].

mod condition;
mod controllers;
mod decision;
pub mod explanation;
mod homes;
mod identity;
mod node;
pub mod operations;
mod permit;
pub mod rbac;
pub mod reach;
mod request;
mod review;
mod scope;
mod secrets;
mod state;
mod webhook;

pub use condition::{Change, Condition};
pub use decision::{Denial, Refusal, decide};
pub use homes::Homes;
pub use identity::{Identity, extra, group};
pub use node::{Lapse, Proof};
pub use permit::{Grant, Permit};
pub use request::{Request, Resource, Target};
pub use review::Attributes;
pub use scope::suggest;
pub use scope::{Blocked, Bound, Fields, Heritage, Objection, Reach, Related, blocked_grants};
pub use state::{Narrowed, NoObjects, Objects, Rules, State};
pub use webhook::confine;
