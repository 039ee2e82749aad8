//! A permit for one of the paths that act on the whole store.

use std::sync::Arc;

use policy::{Permit, Target, operations};

use super::Storage;
use crate::authentication::Caller;
use crate::error::Result;

/// The way to take a backup, and to see and rotate the keys.
pub(crate) struct Operation {
    pub(super) storage: Arc<Storage>,
    caller: Arc<Caller>,
    permit: Permit,
}

impl Storage {
    /// Nothing unless `permit` is for such a path.
    pub(crate) fn operate(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        permit: &Permit,
    ) -> Option<Operation> {
        let Target::Path(path) = &permit.request().target else { return None };
        operations::is_operation(path).then(|| Operation {
            storage: Arc::clone(self),
            caller: Arc::clone(caller),
            permit: permit.clone(),
        })
    }
}

impl Operation {
    /// Checks the credential and the permit against the present. Call it after any wait.
    pub(super) fn confirm(&self) -> Result<()> {
        self.storage.world.read().confirm(&self.caller, &self.permit)
    }
}
