//! A new object needs its namespace and its definition to be there, and to stay.

use policy::Resource;
use serde_json::Value;

use super::refuse;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Seen;

/// The write then depends on both as they were seen, so that nothing slips in behind the clean-up
/// of a namespace or a definition that is being deleted.
pub(super) fn check(call: &Call, new: &Value) -> Result<Vec<Seen>> {
    let find = |target: Resource| {
        let access = call.storage().own("get", target)?;
        let object = access.get().ok_or_else(|| ApiError::not_found(access.target()))?;
        Ok::<_, ApiError>((access.seen(&object), object.deleted.is_some()))
    };
    let mut containers = Vec::new();
    if call.served().namespaced {
        let name = call.access.namespace();
        let (namespace, is_terminating) = find(Resource::new("", "namespaces").named(name))?;
        if is_terminating {
            // Controllers match on the cause, and Helm on these words.
            let why = format!(
                "unable to create new content in namespace {name} because it is being terminated"
            );
            return Err(refuse(call, new, &why).with_cause(
                "NamespaceTerminating",
                "metadata.namespace",
                &why,
            ));
        }
        containers.push(namespace);
    }
    if let Some(definition) = call.served().definition() {
        let (definition, is_terminating) = find(definition)?;
        if is_terminating {
            return Err(refuse(call, new, "its CustomResourceDefinition is being deleted"));
        }
        containers.push(definition);
    }
    Ok(containers)
}
