//! No hook, column or admission check panics, whatever conformed object it is given, and defaults
//! leave an object conformed. The inputs are specimens and upstream's fixtures, mutated from a seed.

use objects::admission::quota::{self, Resource};
use objects::admission::{limit_range, pod_security};
use objects::kind::{Action, Kind, Storage};
use objects::table;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::Index;
use serde_json::{Value, json};
use testkit::{need, needs};

use crate::properties::for_all;
use crate::specimens::{SPECIMENS, kind_of, now, specimen};

const TEXTS: &[&str] = &[
    "",
    "-",
    "/",
    "..",
    "é\u{0}",
    "100%",
    "-1",
    "0",
    "8Ei",
    "1n",
    "None",
    "True",
    "Always",
    "Indexed",
    "LoadBalancer",
    "1-9223372036854775807",
    "9999-12-30T00:00:00Z",
    "0001-01-01T00:00:00Z",
    "::",
    "@every ",
];

fn pointers(value: &Value, pointer: String, found: &mut Vec<String>) {
    let step = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| pointers(field, step(key), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(i, item)| pointers(item, step(&i.to_string()), found)),
        _ => {}
    }
    found.push(pointer);
}

/// Replaces values by awkward ones of their type, keeping each change that the schema accepts.
fn mutated(kind: &Kind, seed: &Value, changes: &[(Index, Index)]) -> Value {
    let mut object = seed.clone();
    kind.schema.conform(&mut object).unwrap();
    for (place, choice) in changes {
        let (mut attempt, mut places) = (object.clone(), Vec::new());
        pointers(&object, String::new(), &mut places);
        let value = attempt.pointer_mut(place.get::<String>(&places)).unwrap();
        *value = match &*value {
            Value::String(_) => json!(choice.get(TEXTS)),
            Value::Number(_) => {
                json!(choice.get(&[0, -1, i32::MIN.into(), i32::MAX.into(), i64::MIN, i64::MAX]))
            }
            Value::Bool(flag) => json!(!flag),
            Value::Array(items) => {
                choice.get(&[json!([]), json!([{}]), [&items[..], items].concat().into()]).clone()
            }
            _ => choice.get(&[json!({}), Value::Null]).clone(),
        };
        if attempt.is_object() && kind.schema.conform(&mut attempt).is_ok() {
            object = attempt;
        }
    }
    kind.apply_defaults(&mut object);
    let mut again = object.clone();
    kind.schema.conform(&mut again).unwrap();
    assert_eq!(again, object, "the defaults of {kind:?} are not conformed");
    object
}

fn exercise(kind: &Kind, new: &Value, old: &Value) {
    let parts = kind.subresources.iter().map(|subresource| (Some(old), Some(subresource.name)));
    for (old, subresource) in [(None, None), (Some(old), None)].into_iter().chain(parts) {
        let mut new = new.clone();
        kind.prepare(&mut new, old, subresource, now());
        kind.validate(&new, old, subresource);
    }
    kind.warnings(new);
    assert_eq!(table::cells(kind, new, now()).len(), kind.columns.len());
    kind.fields.iter().for_each(|field| drop(field.read(new)));
    if let Some(Action::Scale(paths)) = kind.subresource("scale").map(|scale| &scale.action) {
        paths.apply(&paths.to_scale(new), &mut old.clone());
    }
    if let Storage::View(view) = kind.storage {
        let mut converted = new.clone();
        (view.to_stored)(&mut converted);
        (view.from_stored)(&mut converted);
    }

    // The object is tried both as what is admitted, and as what it is admitted under.
    let strict =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    let (pod, range, share) = (
        specimen("Pod", "gated"),
        specimen("LimitRange", "bounds"),
        specimen("ResourceQuota", "share"),
    );
    let _ = pod_security::admit(&strict, new, Some(old));
    pod_security::warn_of_template(&strict, new);
    for (object, range) in [(new, &range), (&pod, new)] {
        limit_range::apply_defaults(&mut object.clone(), [range]);
        let _ =
            (limit_range::check_pod(object, [range]), limit_range::check_claim(object, [range]));
    }
    let resource = Resource { group: &kind.group, plural: &kind.plural };
    quota::usage(resource, new, now());
    let _ = (
        quota::charge(&share, resource, new, Some(old), now()),
        quota::charge(new, Resource::PODS, &pod, None, now()),
    );
}

fn survive_mutation(seeds: &[Value]) {
    let changes = || vec(any::<(Index, Index)>(), 0..8);
    for_all((any::<Index>(), changes(), changes()), |(seed, of_new, of_old)| {
        let seed = seed.get(seeds);
        let kind = kind_of(seed).unwrap();
        exercise(kind, &mutated(kind, seed, &of_new), &mutated(kind, seed, &of_old));
    });
}

#[test]
fn mutated_specimens_panic_nothing() {
    survive_mutation(&SPECIMENS);
}

#[test]
fn mutated_fixtures_with_every_field_set_panic_nothing() {
    let files = std::fs::read_dir(need!(needs::corpus("api-fixtures"))).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    let fixtures =
        files.iter().map(|file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap());
    let fixtures: Vec<Value> = fixtures.filter(|fixture| kind_of(fixture).is_some()).collect();
    assert!(fixtures.len() > 50, "only {} fixtures are of served kinds", fixtures.len());
    survive_mutation(&fixtures);
}
