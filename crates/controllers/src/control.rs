//! What every controller runs on: observe, plan, apply.
//!
//! A [`watch`] decodes an [`Outline`] of each object, and feeds a [`Cache`] of projections. A
//! [`Reconciler`] says which objects the news touches, and makes a [`Plan`] for each;
//! [`reconcile()`] carries the plans out through the [`Api`], and holds each object back until the
//! [`echo`] of its writes has come.

mod agenda;
mod api;
mod backlog;
mod backoff;
mod cache;
mod demand;
mod echo;
mod event;
mod failure;
mod list;
mod outline;
mod plan;
mod reconcile;
mod resource;
mod roster;
mod sweep;
mod throttle;
mod watch;
mod write;

pub(crate) use self::api::{Api, METADATA, Patch};
pub use self::backlog::Queues;
pub(crate) use self::cache::{Cache, Index, Update};
pub(crate) use self::demand::Demand;
pub(crate) use self::event::{Event, Recorder, Subject};
pub(crate) use self::failure::Failure;
pub(crate) use self::outline::Outline;
pub(crate) use self::plan::{Action, Plan, Setback};
pub(crate) use self::reconcile::{Reconciler, observe_each, reconcile};
pub(crate) use self::resource::{Key, Resource};
pub(crate) use self::roster::Roster;
pub(crate) use self::sweep::{Planner, run};
pub(crate) use self::throttle::Throttle;
pub(crate) use self::write::{Change, Write};
