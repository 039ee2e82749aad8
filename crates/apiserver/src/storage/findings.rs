//! What scopes in Audit mode would have refused, once the objects are known.

use serde_json::Value;

use super::world::World;
use super::{Access, Object};
use crate::reply::Warnings;

impl Access {
    /// Has the findings on this access go to a request's `warnings`.
    pub(crate) fn reporting_to(mut self, warnings: &Warnings) -> Self {
        warnings.note(self.permit().findings());
        let is_audited = self.permit().bounds().iter().any(|bound| !bound.is_enforced);
        self.warnings = is_audited.then(|| warnings.clone());
        self
    }

    /// Reports if a scope would have hidden the object.
    pub(crate) fn audit_read(&self, object: &Object) {
        if self.warnings.is_some() {
            self.audit(&self.storage.world.read(), Some(&self.served().document(object)), None);
        }
    }

    pub(super) fn audit(&self, world: &World, old: Option<&Value>, new: Option<&Value>) {
        if let Some(warnings) = &self.warnings {
            warnings.note(self.permit().findings_on(&world.policy, world, old, new));
        }
    }
}
