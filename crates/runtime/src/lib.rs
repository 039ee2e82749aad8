//! Images and containers. Internal to Bulkhead.
//!
//! The agent sees only [`Runtime`] and its plain data, which follow the shape of the Container
//! Runtime Interface so that another engine can stand behind them. [`logs`] reads what any such
//! engine writes.
//!
//! [`Builtin`] is the engine that needs nothing installed. It takes layers from `images`, and
//! starts one [`shim`] for each container: a process that outlives the agent, sets the container
//! up, writes its log, runs further commands in it and records its end. The two meet only in the
//! data folder, which `host` describes along with the rest of the machine.
//!
//! [`Cri`] is the other engine: a client of containerd. Both put a spec through `validation` first.

mod builtin;
mod cri;
mod host;
mod images;
mod interface;
pub mod logs;
mod reopen;
pub mod shim;
mod validation;

pub use builtin::Builtin;
pub use cri::Cri;
pub use host::preflight::{OLDEST_KERNEL, check_rights, kernel_version, preflight};
pub use host::tree::{measure_tree, remove_tree, survey_tree};
pub use images::{architecture, registry_and_repository};
pub use interface::*;
pub use reopen::{is_tied_to_its_path, reopen};
