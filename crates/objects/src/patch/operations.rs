//! JSON patch: the `json-patch` crate, within limits and as lenient as Kubernetes is.

use json_patch::jsonptr::Pointer;
use json_patch::{AddOperation, CopyOperation, MoveOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

use super::{Effort, Error, MAX_OPERATIONS};
use crate::limits::{Allowance, check_depth};

/// Shifting an item is one small `memmove`, so this takes some tens of milliseconds.
const MAX_SHIFTED_ITEMS: usize = 20_000_000;

pub(super) fn parse(list: Vec<Value>) -> Result<Vec<PatchOperation>, Error> {
    if list.len() > MAX_OPERATIONS {
        return Err(Error::TooLarge(format!("it may have at most {MAX_OPERATIONS} operations")));
    }
    let parse = |(index, mut operation): (usize, Value)| {
        let fields = operation.as_object_mut();
        let fields =
            fields.ok_or_else(|| Error::Malformed(format!("item {index} is no object")))?;
        fields.entry("value").or_insert(Value::Null);
        serde_json::from_value(operation).map_err(|_| {
            Error::Inapplicable(format!(
                "operation {index} needs an \"op\" of add, remove, replace, move, copy or test, \
                 and a \"path\" (for move and copy also a \"from\") that starts with /"
            ))
        })
    };
    list.into_iter().enumerate().map(parse).collect()
}

pub(super) fn apply(operations: &[PatchOperation], document: &mut Value) -> Result<(), Error> {
    let (mut allowance, mut effort) = (Allowance::for_request(), Effort(MAX_SHIFTED_ITEMS));
    for (index, operation) in operations.iter().enumerate() {
        let counted_forwards = count_forwards(operation, document);
        let operation = counted_forwards.as_ref().unwrap_or(operation);
        let path = operation.path();
        let is_missing_key = parent(document, path).is_some_and(Value::is_object)
            && path.resolve(&*document).is_err();
        effort.spend(list_length(document, path))?;
        let mut substitute = None;
        match operation {
            PatchOperation::Test(test) if is_missing_key && test.value.is_null() => continue,
            PatchOperation::Replace(ReplaceOperation { value, .. })
            | PatchOperation::Add(AddOperation { value, .. }) => {
                check_depth(value, path.count())?;
                // Clients count on replacing a field that was omitted for being empty.
                substitute = is_missing_key.then(|| {
                    PatchOperation::Add(AddOperation { path: path.to_buf(), value: value.clone() })
                });
            }
            PatchOperation::Copy(CopyOperation { from, .. })
            | PatchOperation::Move(MoveOperation { from, .. }) => {
                effort.spend(list_length(document, from))?;
                if let Ok(source) = from.resolve(&*document) {
                    allowance.copy(source, path.count())?;
                }
            }
            PatchOperation::Remove(_) | PatchOperation::Test(_) => {}
        }
        let operation = std::slice::from_ref(substitute.as_ref().unwrap_or(operation));
        json_patch::patch_unsafe(document, operation).map_err(|error| {
            Error::Inapplicable(format!(
                "operation {index}, on {:.320}: {}",
                path.as_str(),
                error.kind
            ))
        })?;
    }
    Ok(())
}

/// Kubernetes lets a path end in a negative index, which counts from the end of its list.
fn count_forwards(operation: &PatchOperation, document: &Value) -> Option<PatchOperation> {
    let (list, last) = operation.path().split_back()?;
    let from_end: usize = last.encoded().strip_prefix('-')?.parse().ok()?;
    let length = list.resolve(document).ok()?.as_array()?.len();
    let mut operation = operation.clone();
    let (path, places) = match &mut operation {
        PatchOperation::Add(add) => (&mut add.path, length + 1),
        PatchOperation::Remove(remove) => (&mut remove.path, length),
        PatchOperation::Replace(replace) => (&mut replace.path, length),
        PatchOperation::Test(test) => (&mut test.path, length),
        PatchOperation::Copy(_) | PatchOperation::Move(_) => return None,
    };
    *path = list.with_trailing_token(places.checked_sub(from_end)?);
    Some(operation)
}

fn parent<'d>(document: &'d Value, path: &Pointer) -> Option<&'d Value> {
    path.parent()?.resolve(document).ok()
}

/// The length of the list that `path` names an item of.
fn list_length(document: &Value, path: &Pointer) -> usize {
    parent(document, path).and_then(Value::as_array).map_or(0, Vec::len)
}
