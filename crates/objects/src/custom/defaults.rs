//! Fills in the defaults that a custom resource's schema gives.

use serde_json::Value;

use super::structural::Structural;
use crate::limits::{Allowance, Exceeded};

/// A long list of items with a large default would multiply a small request, so filling stops at
/// the limit on copies. Validation then finds a default missing, and refuses the object.
pub(super) fn apply(schema: &Structural, object: &mut Value) {
    let _ = fill(schema, object, 0, &mut Allowance::for_request());
}

fn fill(
    schema: &Structural,
    value: &mut Value,
    depth: usize,
    allowance: &mut Allowance,
) -> Result<(), Exceeded> {
    if let Some(default) = schema.default.as_ref().filter(|_| value.is_null() && !schema.nullable) {
        allowance.copy(default, depth)?;
        value.clone_from(default);
    }
    match (value, &schema.items) {
        (Value::Object(map), _) => {
            for (name, property) in &schema.properties {
                if let Some(default) = property.default.as_ref().filter(|_| !map.contains_key(name))
                {
                    allowance.copy(default, depth + 1)?;
                    map.insert(name.clone(), default.clone());
                }
            }
            let mut known =
                map.iter_mut().filter_map(|(key, value)| Some((schema.child(key)?, value)));
            known.try_for_each(|(schema, value)| fill(schema, value, depth + 1, allowance))
        }
        (Value::Array(items), Some(schema)) => {
            items.iter_mut().try_for_each(|item| fill(schema, item, depth + 1, allowance))
        }
        _ => Ok(()),
    }
}
