//! One pod's life on the node.
//!
//! A `worker` owns a pod's [`State`]. It asks the state for a [`Plan`], has each [`Action`] carried
//! out by `actions`, and feeds back the [`Outcome`]. Its `inputs` are the pod's Secrets and
//! ConfigMaps. The `reporter` sends the [`status`] that follows from the state. The [`history`]
//! within it, with each run's [`health`], and the `checkpoint` are what outlives the agent, and
//! `adoption` reads them back. The state, the plan and the status involve no I/O.

mod actions;
pub mod admission;
mod adoption;
pub(crate) mod checkpoint;
mod conditions;
pub mod health;
pub mod history;
mod inputs;
mod plan;
mod reporter;
mod spec;
mod state;
pub mod status;
pub(crate) mod worker;

pub use self::plan::{Action, Plan};
pub use self::spec::{Facts, Pod, Role};
pub use self::state::{Outcome, Problem, State};
