//! Request bodies, taken through the steps of a write.

use std::sync::LazyLock;

use jiff::Timestamp;
use objects::codec::{Format, decode, manifests, to_yaml};
use objects::kind::{self, Kind};
use objects::managed::{self, Writer};
use objects::meta::Meta;
use objects::patch::{Patch, Type};
use objects::{custom, table};
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);

/// Reads one object, or YAML documents of which the later ones are edits to the first.
pub(crate) fn examine(bytes: &[u8]) {
    let mut documents: Vec<_> = match decode(bytes, Format::Protobuf) {
        Ok(decoded) => vec![decoded.value],
        Err(_) => manifests(bytes).into_iter().flatten().map(|found| found.value).collect(),
    };
    if documents.is_empty() {
        return;
    }
    let first = documents.remove(0);
    let written = decode(to_yaml(&first).as_bytes(), Format::Yaml);
    assert!(written.is_ok(), "its own YAML does not read back: {written:?}");

    let is_its_kind =
        |kind: &&Kind| kind.kind == first["kind"] && kind.api_version() == first["apiVersion"];
    let Some(kind) = KINDS.iter().find(is_its_kind) else { return };
    let Some(mut stored) = write(kind, None, first, None) else { return };
    documents.iter().for_each(|document| edit(kind, &stored, document));
    if kind.kind == "CustomResourceDefinition" {
        custom::settle_status(&mut stored, [], NOW);
        for kind in custom::kinds(&stored) {
            documents.iter().for_each(|document| apply(&kind, None, document));
        }
    }
}

fn edit(kind: &Kind, stored: &Value, document: &Value) {
    let operations = &document["operations"];
    for (how, body) in
        [(Type::Merge, document), (Type::Strategic, document), (Type::Json, operations)]
    {
        let mut patched = stored.clone();
        let patch = Patch::parse(how, body.to_string().as_bytes());
        if patch.and_then(|patch| patch.apply(&mut patched, &kind.schema)).is_ok() {
            write(kind, Some(stored), patched.clone(), None);
            if kind.subresources.iter().any(|subresource| subresource.name == "status") {
                write(kind, Some(stored), patched, Some("status"));
            }
        }
    }
    apply(kind, Some(stored), document);
}

fn apply(kind: &Kind, stored: Option<&Value>, document: &Value) {
    let mut config = document.clone();
    config["apiVersion"] = json!(kind.api_version());
    config["kind"] = json!(kind.kind);
    let writer = Writer { manager: "applier", subresource: None, now: NOW };
    if let Ok(applied) = managed::apply(kind, stored, config, &writer, true) {
        write(kind, stored, applied, None);
    }
}

/// The object as it would be stored, if it is valid.
fn write(kind: &Kind, old: Option<&Value>, mut new: Value, through: Option<&str>) -> Option<Value> {
    kind.schema.conform(&mut new).ok()?;
    kind.apply_defaults(&mut new);
    let writer = Writer { manager: "writer", subresource: through, now: NOW };
    managed::record_update(kind, old, &mut new, &writer);
    kind.prepare(&mut new, old, through, NOW);
    if !kind.validate(&new, old, through).is_empty() {
        return None;
    }
    assert_eq!(table::cells(kind, &new, NOW).len(), table::definitions(kind).items("").len());
    Some(new)
}
