//! The paths that act on the cluster as a whole. RBAC grants them as `nonResourceURLs`.

use crate::{Identity, Refusal, Request, State, Target};

/// `post` takes a backup. It is not `get`, which read-only roles often have on every path.
pub const BACKUP: &str = "/bulkhead/v1/backup";
/// `get` shows the keys that seal Secrets, without their bytes, and `post` rotates them.
pub const KEYS: &str = "/bulkhead/v1/keys";

/// No role gives these to a node or to a controller.
pub(crate) fn bound(state: &State, identity: &Identity, request: &Request) -> Result<(), Refusal> {
    match &request.target {
        Target::Path(path) if is_operation(path) && identity.as_node().is_some() => {
            Err(Refusal::NeverForNodes)
        }
        Target::Path(path) if is_operation(path) && state.controller(identity).is_some() => {
            Err(Refusal::NeverForControllers)
        }
        _ => Ok(()),
    }
}

pub fn is_operation(path: &str) -> bool {
    [BACKUP, KEYS].contains(&path)
}
