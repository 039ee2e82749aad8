//! Turns one valid object into hundreds of nearly valid ones, to compare validation and defaults.

use serde_json::{Value, json};

/// The object with each field in turn left out, and with each value in turn spoiled. A label is
/// the field's pointer and what became of it.
pub(super) fn mutations(object: &Value) -> Vec<(String, Value)> {
    let mut pointers = Vec::new();
    collect(object, String::new(), &mut pointers);
    let mut mutants = Vec::new();
    for pointer in
        pointers.iter().filter(|pointer| !["", "/apiVersion", "/kind"].contains(&pointer.as_str()))
    {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let mut without = object.clone();
        if let Some(fields) = without.pointer_mut(parent).and_then(Value::as_object_mut) {
            fields.remove(&key.replace("~1", "/"));
            mutants.push((format!("{pointer} absent"), without));
        }
        let spoiled = match object.pointer(pointer).unwrap() {
            Value::String(_) => vec![("odd", json!("../Odd one!"))],
            Value::Number(_) => vec![("negative", json!(-1)), ("zero", json!(0))],
            Value::Bool(flag) => vec![("flipped", json!(!flag))],
            Value::Array(items) => vec![("doubled", [&items[..], items].concat().into())],
            Value::Object(_) | Value::Null => Vec::new(),
        };
        for (how, value) in spoiled {
            let mut mutant = object.clone();
            *mutant.pointer_mut(pointer).unwrap() = value;
            mutants.push((format!("{pointer} {how}"), mutant));
        }
    }
    mutants
}

fn collect(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        collect(field, format!("{pointer}/{}", key.replace('/', "~1")), pointers);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, format!("{pointer}/{index}"), pointers);
    }
    pointers.push(pointer);
}
