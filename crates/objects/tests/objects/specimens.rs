//! Every kind against what a stock kube-apiserver 1.34 answered.
//!
//! `specimens/*.yaml` hold valid objects. In `specimens/*.tsv`, `= Kind name` picks one, and each line
//! after it records an answer:
//!
//! - `stored`, and the object that creating the specimen gives.
//! - `cells`, and the row of its table; null where a cell depends on the time.
//! - A write (`create`, `update` or a subresource), the JSON pointer that it changes, the new value
//!   (`-` removes the field), and `valid` or each cause as its path and reason.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use objects::edit::Edit;
use objects::field_error::FieldError;
use objects::kind::{self, Kind, Storage};
use objects::meta::Meta;
use objects::{codec, table};
use serde_json::Value;

const NOW: &str = "2020-01-02T00:00:00Z";

pub(crate) static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);

pub(crate) static SPECIMENS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let files = [
        include_str!("specimens/access.yaml"),
        include_str!("specimens/core.yaml"),
        include_str!("specimens/network.yaml"),
        include_str!("specimens/pods.yaml"),
        include_str!("specimens/storage.yaml"),
        include_str!("specimens/workloads.yaml"),
    ];
    files
        .iter()
        .flat_map(|file| codec::manifests(file.as_bytes()).unwrap())
        .map(|found| found.value)
        .collect()
});

pub(crate) fn now() -> Timestamp {
    NOW.parse().unwrap()
}

pub(crate) fn kind_of(object: &Value) -> Option<&'static Kind> {
    KINDS
        .iter()
        .find(|kind| object["kind"] == kind.kind && object["apiVersion"] == kind.api_version())
}

pub(crate) fn specimen(kind: &str, name: &str) -> Value {
    SPECIMENS.iter().find(|found| found["kind"] == kind && found.name() == name).unwrap().clone()
}

/// Takes a document the way that the server does.
pub(crate) fn write(
    mut new: Value,
    old: Option<&Value>,
    subresource: Option<&str>,
) -> (Value, Vec<FieldError>) {
    let kind = kind_of(&new).unwrap();
    kind.schema.conform(&mut new).unwrap();
    kind.apply_defaults(&mut new);
    if kind.namespaced {
        new.set("/metadata/namespace", "specimens");
    }
    if !matches!(kind.storage, Storage::Unstored) {
        new.set("/metadata/uid", "the-uid");
        new.set("/metadata/creationTimestamp", NOW);
    }
    kind.prepare(&mut new, old, subresource, now());
    let errors = kind.validate(&new, old, subresource);
    if let Storage::View(view) = kind.storage {
        (view.to_stored)(&mut new);
        (view.from_stored)(&mut new);
    }
    (new, errors)
}

/// The object that a write which must be valid stores.
pub(crate) fn stored(new: Value, old: Option<&Value>, subresource: Option<&str>) -> Value {
    let (stored, errors) = write(new, old, subresource);
    assert_eq!(errors, []);
    stored
}

/// The document with one field set, or removed by null. An index past a list's end appends.
pub(crate) fn changed(document: &Value, pointer: &str, value: Value) -> Value {
    let mut document = document.clone();
    if let Some((parent, step)) = pointer.rsplit_once('/') {
        match (document.pointer_mut(parent), step.parse::<usize>()) {
            (Some(Value::Array(items)), Ok(index)) => {
                drop(items.splice(index..items.len().min(index + 1), [value]))
            }
            (Some(parent), _) => parent.set(&format!("/{step}"), value),
            (None, _) => document.set(pointer, value),
        }
    }
    document
}

/// The specimen as it is once created, and given its status.
fn settled(specimen: &Value) -> Value {
    let created = stored(specimen.clone(), None, None);
    match specimen.get("status") {
        Some(status) => {
            stored(changed(&created, "/status", status.clone()), Some(&created), Some("status"))
        }
        None => created,
    }
}

/// Our answer, if it is not the one that the line records.
fn disagreement(specimen: &Value, line: &str) -> Option<String> {
    let json = |text| serde_json::from_str::<Value>(text).unwrap();
    match line.split('\t').collect::<Vec<_>>()[..] {
        ["stored", expected] => {
            let mut ours = stored(specimen.clone(), None, None);
            ours.remove("/status/conditions/*/message");
            (ours != json(expected)).then(|| ours.to_string())
        }
        ["cells", expected] => {
            let (ours, expected) =
                (table::cells(kind_of(specimen)?, &settled(specimen), now()), json(expected));
            let agree = ours.len() == expected.items("").len()
                && ours
                    .iter()
                    .zip(expected.items(""))
                    .all(|(ours, theirs)| theirs.is_null() || ours == theirs);
            (!agree).then(|| Value::from(ours).to_string())
        }
        [verb, pointer, value, expected] => {
            let old = (verb != "create").then(|| settled(specimen));
            let value = if value == "-" { Value::Null } else { json(value) };
            let new = changed(old.as_ref().unwrap_or(specimen), pointer, value);
            let subresource = Some(verb).filter(|verb| !matches!(*verb, "create" | "update"));
            let (_, errors) = write(new, old.as_ref(), subresource);
            let cause = |error: &FieldError| {
                format!("{} {}", error.path, &error.reason()["FieldValue".len()..])
            };
            let ours: BTreeSet<_> = errors.iter().map(cause).collect();
            let expected =
                expected.split("; ").filter(|cause| *cause != "valid").map(str::to_owned);
            (ours != expected.collect()).then(|| format!("{ours:?}"))
        }
        _ => panic!("malformed line: {line}"),
    }
}

fn replay(record: &str) {
    let (mut current, mut disagreements) = (Value::Null, Vec::new());
    for (number, line) in (1..).zip(record.lines()) {
        if let Some(heading) = line.strip_prefix("= ") {
            let (kind, name) = heading.split_once(' ').unwrap_or((heading, ""));
            current = specimen(kind, name);
        } else if let Some(ours) = disagreement(&current, line) {
            disagreements.push(format!("line {number}: {line}\n  we say {ours}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn core_kinds_are_answered_as_on_stock() {
    replay(include_str!("specimens/core.tsv"));
}

#[test]
fn pods_are_answered_as_on_stock() {
    replay(include_str!("specimens/pods.tsv"));
}

#[test]
fn pod_templates_are_answered_as_on_stock() {
    replay(include_str!("specimens/pod_templates.tsv"));
}

#[test]
fn workloads_are_answered_as_on_stock() {
    replay(include_str!("specimens/workloads.tsv"));
}

#[test]
fn network_kinds_are_answered_as_on_stock() {
    replay(include_str!("specimens/network.tsv"));
}

#[test]
fn storage_kinds_are_answered_as_on_stock() {
    replay(include_str!("specimens/storage.tsv"));
}

#[test]
fn access_kinds_are_answered_as_on_stock() {
    replay(include_str!("specimens/access.tsv"));
}
