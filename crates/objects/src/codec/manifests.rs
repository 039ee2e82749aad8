//! Files of manifests, in every form that `kubectl apply -f` takes.

use serde_json::Value;
use serde_json::value::RawValue;

use super::yaml::{Document, Reader};
use super::{Error, json, newlines, text};
use crate::limits::Allowance;

/// One object from a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    /// The line on which it starts, counted from 1. In JSON, a list's items have the list's line.
    pub line: usize,
    /// The object, which is a map.
    pub value: Value,
}

/// Reads YAML documents or a series of JSON objects. Empty documents are skipped, and lists such
/// as `kind: List` give their items.
pub fn manifests(bytes: &[u8]) -> Result<Vec<Manifest>, Error> {
    let mut text = text(bytes)?;
    // Files that were joined keep the byte-order mark of each.
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n").into();
    }
    let documents = json_documents(&text).map_or_else(|| yaml_documents(&text), Ok)?;
    let mut manifests = Vec::new();
    for Document { line, value, item_lines, repeats } in documents {
        if ["kind", "metadata"].iter().all(|key| repeats.iter().any(|(it, _)| it == key)) {
            let problem =
                "a second object starts here, and would hide the first; put --- before it";
            return Err(Error::on_line(repeats[0].1, problem));
        }
        flatten(Manifest { line, value }, &item_lines, &mut manifests)?;
    }
    Ok(manifests)
}

fn yaml_documents(text: &str) -> Result<Vec<Document>, Error> {
    let mut reader = Reader::new(text, Allowance::for_file());
    let documents = std::iter::from_fn(|| reader.document().transpose());
    documents.collect::<Result<_, _>>().map_err(|error| name_false_space(error, text))
}

/// Text that was copied from a web page can hold a character that nobody would think to look for.
fn name_false_space(mut error: Error, text: &str) -> Error {
    let lines = text.lines().take(error.line.unwrap_or(0));
    if let Some((_, line)) = lines.zip(1..).filter(|(text, _)| text.contains('\u{a0}')).last() {
        error.problem += &format!("; line {line} has a no-break space, which YAML takes for text");
    }
    error
}

/// What is not JSON is left to the YAML reader, which also finds the faults in broken JSON.
fn json_documents(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(raw) = stream.next() {
        let raw = raw.ok()?.get();
        let start = stream.byte_offset() - raw.len();
        line += newlines(&text.as_bytes()[counted..start]);
        counted = start;
        let value = json::decode(raw.as_bytes(), 0, &mut Allowance::for_file()).ok()?.value;
        documents.push(Document { line, value, item_lines: Vec::new(), repeats: Vec::new() });
    }
    documents.iter().all(|document| document.value.is_object()).then_some(documents)
}

fn flatten(manifest: Manifest, item_lines: &[usize], out: &mut Vec<Manifest>) -> Result<(), Error> {
    let Manifest { line, mut value } = manifest;
    if !value.is_object() {
        return Err(Error::on_line(line, "expected an object with apiVersion, kind and metadata"));
    }
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let item_kind = item_kind.map(str::to_owned);
    let (item_kind, items) = match (item_kind, value.get_mut("items")) {
        (Some(kind), Some(Value::Array(items))) => (kind, std::mem::take(items)),
        (Some(_), Some(Value::Null)) => return Ok(()),
        _ => {
            out.push(Manifest { line, value });
            return Ok(());
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // A server leaves the type out of the items of a list such as PodList.
        if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("kind").or_insert_with(|| item_kind.as_str().into());
            item.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        }
        let line = item_lines.get(index).copied().unwrap_or(line);
        flatten(Manifest { line, value: item }, &[], out)?;
    }
    Ok(())
}
