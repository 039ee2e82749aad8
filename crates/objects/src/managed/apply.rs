//! Server-side apply.

use serde_json::{Value, json};

use super::compare::{self, Changes};
use super::entry::{Entries, Entry, Operation};
use super::field_set::FieldSet;
use super::{Error, MANAGED_FIELDS, Writer, blank, conflict, merge, prune, scope, update};
use crate::codec::{self, Format};
use crate::edit::Edit;
use crate::kind::{Action, Kind};
use crate::location::Location;
use crate::meta::Meta;

/// The manager that may take over from client-side apply, and keeps its annotation current.
const KUBECTL: &str = "kubectl";
const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Applies `config`, as decoded and not conformed, to the object `live`, or creates one from it.
///
/// The result is conformed and defaulted, and has its managed fields; it then goes the way of any
/// other create or update. Applying what is already there gives `live` back exactly. Through the
/// `scale` subresource `config` is a Scale, while `live` and the result are the scaled object.
pub fn apply(
    kind: &Kind,
    live: Option<&Value>,
    config: Value,
    writer: &Writer<'_>,
    force: bool,
) -> Result<Value, Error> {
    let config = checked(kind, config, writer)?;
    let root = kind.schema.root();
    let (before, mut entries) = starting_point(kind, live, writer);
    let mut object = before.clone();
    merge::merge(root, &mut object, &config, &Location::Root)?;

    let mut entry = entries.take(Entry::new(kind, writer, Operation::Apply));
    let last = std::mem::replace(&mut entry.fields, compare::claimed(root, &config));
    scope::drop_reset_fields(kind, writer.subresource, &mut entry.fields);
    if !last.is_empty() {
        let mut owned = entry.fields.clone();
        // The metadata holds what the server set, even if no manager owns anything in it.
        owned.add(FieldSet::stored(json!({"f:metadata": {}})));
        entries.iter().for_each(|other| owned.add(other.fields.clone()));
        prune::prune(root, &mut object, last.root(), Some(owned.root()));
    }
    scope::drop_server_fields(&mut entry.fields);

    let changes = scope::changes(kind, writer.subresource, &before, &object);
    if !force
        && let Some(conflicts) =
            conflict::find(&entries, &contested(kind, &before, &changes, writer))
    {
        return Err(Error::Conflicts(conflicts));
    }
    entries.release(&changes);
    let claims_anew = entry.fields != last && object != before;

    kind.schema.conform(&mut object).map_err(|mismatch| Error::Invalid(mismatch.to_string()))?;
    kind.apply_defaults(&mut object);
    // Only now does it show whether anything changed: `1000m` and `1` are the same quantity.
    let effect = scope::changes(kind, writer.subresource, &before, &object);
    if claims_anew || !effect.written.is_empty() || !effect.removed.is_empty() {
        entry.touch(writer);
    }
    if writer.manager == KUBECTL && !object.text(LAST_APPLIED).is_empty() {
        refresh_last_applied(&mut object, config);
    }
    entries.insert(entry);
    entries.write_to(&mut object);
    Ok(object)
}

/// Refuses a configuration that does not fit the kind, and turns a Scale into one that does.
fn checked(kind: &Kind, config: Value, writer: &Writer<'_>) -> Result<Value, Error> {
    let scale = match writer.subresource.and_then(|name| kind.subresource(name)) {
        Some(subresource) if let Action::Scale(paths) = &subresource.action => Some(paths),
        _ => None,
    };
    let (api_version, name) = match scale {
        Some(_) => ("autoscaling/v1".to_owned(), "Scale"),
        None => (kind.api_version(), &*kind.kind),
    };
    if config.text("/apiVersion") != api_version || config.text("/kind") != name {
        return Err(Error::Invalid(format!(
            "it must say apiVersion: {api_version} and kind: {name}"
        )));
    }
    if config.has(MANAGED_FIELDS) {
        return Err(Error::Invalid("leave out metadata.managedFields".to_owned()));
    }
    let config = match scale {
        Some(paths) => {
            let mut scaled = json!({"apiVersion": kind.api_version(), "kind": kind.kind});
            for pointer in ["/metadata/name", "/metadata/resourceVersion", "/metadata/uid"] {
                scaled.copy(pointer, &config);
            }
            scaled.set(&paths.replicas, config.at("/spec/replicas").clone());
            scaled
        }
        None => config,
    };
    let unknown = kind.schema.conform(&mut config.clone());
    match unknown.map_err(|mismatch| Error::Invalid(mismatch.to_string()))?.first() {
        Some(path) => Err(Error::Invalid(format!("unknown field {path:?}"))),
        None => Ok(config),
    }
}

/// The object without its managed fields, and those. An object that is not tracked gets an owner
/// for everything in it, so that the first apply cannot overwrite it unawares.
fn starting_point(kind: &Kind, live: Option<&Value>, writer: &Writer<'_>) -> (Value, Entries) {
    let Some(mut object) = live.cloned() else { return (blank(kind), Entries::default()) };
    let mut entries = Entries::stored(object.extract(MANAGED_FIELDS));
    if entries.is_empty() {
        let writer = Writer { manager: "before-first-apply", ..*writer };
        update(kind, &blank(kind), &object, &writer, &mut entries);
    }
    (object, entries)
}

/// The written fields that their owners must give up. kubectl may have without asking whatever is
/// still as its client-side apply left it.
fn contested(kind: &Kind, live: &Value, changes: &Changes, writer: &Writer<'_>) -> FieldSet {
    let mut contested = changes.written.clone();
    if writer.manager == KUBECTL
        && let Ok(last) = codec::decode(live.text(LAST_APPLIED).as_bytes(), Format::Json)
        && last.value.text("/apiVersion") == kind.api_version()
    {
        let mut untouched = compare::claimed(kind.schema.root(), &last.value);
        let since = Changes::between(kind.schema.root(), &last.value, live);
        untouched.subtract(&since.written);
        untouched.subtract(&since.removed);
        contested.subtract(&untouched);
    }
    contested
}

/// Keeps the way back to client-side apply open, for as long as the annotation fits.
fn refresh_last_applied(object: &mut Value, mut config: Value) {
    config.extract(LAST_APPLIED);
    object.set(LAST_APPLIED, format!("{config}\n"));
    let annotations = object.entries("/metadata/annotations");
    let bytes: usize = annotations.map(|(key, value)| key.len() + value.text("").len()).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        object.extract(LAST_APPLIED);
    }
}
