//! What the store holds for an object: its JSON without a resource version, sealed if it is a Secret.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use objects::kind::SelectableField;
use serde::{Serialize, Serializer};
use serde_json::Value;
use store::{Entry, Txn};

use super::sealing::Sealing;
use super::skim::{Skimmed, skim};
use super::text::Text;
use super::{Key, Object};
use crate::catalog::{Catalog, Served};
use crate::error::{ApiError, Result};
use crate::limits;

pub(super) const SEALED_SHELVES: [&str; 2] = ["core/secrets", super::receipts::SHELF];

/// `serde_json` reads an object with such a key as the JSON in its string. One that was stored would
/// come back as something that was never validated, or would stop the feed and every later start.
const RESERVED_KEYS: &str = "$serde_json::";

pub(super) struct Codec {
    pub(super) sealing: Sealing,
    /// The selectable fields that are cached, by shelf.
    fields: HashMap<String, Vec<SelectableField>>,
    /// By shelf, which has one at most.
    excerpts: HashMap<String, Arc<Served>>,
}

impl Codec {
    pub(super) fn new(sealing: Sealing, catalog: &Catalog) -> Self {
        let owners = catalog.kinds().filter(|served| served.owns_its_shelf());
        let excerpts = catalog.kinds().filter(|served| served.is_excerpt());
        Self {
            sealing,
            excerpts: excerpts.map(|served| (served.shelf.clone(), Arc::clone(served))).collect(),
            fields: owners.map(|served| (served.shelf.clone(), served.fields.clone())).collect(),
        }
    }

    /// Adds the write of `document` to `txn`.
    pub(super) fn put(
        &self,
        txn: Txn,
        key: &Key,
        document: &Value,
        most_bytes: usize,
    ) -> Result<Txn> {
        self.put_encoded(txn, key, encode(document, most_bytes)?)
    }

    /// Likewise, for what [`encode`] has given.
    pub(super) fn put_encoded(&self, txn: Txn, key: &Key, json: Bytes) -> Result<Txn> {
        if !SEALED_SHELVES.contains(&&*key.shelf) {
            return Ok(txn.put(key.stored(), json));
        }
        self.sealing.seal().put(txn, key.stored(), &json)
    }

    /// The object, packed if it resembles one of the `models`, and all of it but its managed fields.
    pub(super) fn decode(
        &self,
        key: &Key,
        entry: &Entry,
        mut models: Vec<Bytes>,
    ) -> Result<(Object, Value), String> {
        let skimmed = if SEALED_SHELVES.contains(&&*key.shelf) {
            // As a model, a Secret's bytes would outlive it.
            models.clear();
            let json = self.sealing.seal().keyring.unseal(&entry.key, &entry.value);
            skim(json.map_err(|error| error.to_string())?.expose(), entry.modified)
        } else {
            skim(&entry.value, entry.modified)
        };
        let Skimmed { json, document } = skimmed
            .map_err(|error| format!("it is not a JSON object (column {})", error.column()))?;
        let fields = self.fields.get(&key.shelf).map_or(&[][..], Vec::as_slice);
        let text = Text::new(json, models);
        let mut object = Object::new(&key.path, entry.modified, text, &document, fields);
        if let Some(excerpt) = self.excerpts.get(&key.shelf) {
            object = object.with_excerpt(excerpt.adopt(document.clone()));
        }
        Ok((object, document))
    }
}

/// Patches can grow an object past what any one request could carry, so the limits are checked
/// here: whatever is stored must be readable again.
pub(super) fn encode(document: &Value, most_bytes: usize) -> Result<Bytes> {
    check_readable(document, 0)?;
    let json = crate::reply::encode(&Without(document, &["metadata", "resourceVersion"]));
    if json.len() > most_bytes {
        return Err(ApiError::too_large("the object", most_bytes));
    }
    Ok(json.into())
}

/// Checks a value that lies inside `depth` lists and maps.
pub(crate) fn check_readable(value: &Value, depth: usize) -> Result<()> {
    match value {
        Value::Array(_) | Value::Object(_) if depth == limits::STORED_DEPTH => {
            Err(ApiError::bad_request(format!("the object nests deeper than {depth} levels")))
        }
        Value::Object(fields) if fields.keys().any(|key| key.starts_with(RESERVED_KEYS)) => {
            Err(ApiError::bad_request(format!(
                "keys that start with {RESERVED_KEYS} are reserved; choose another"
            )))
        }
        Value::Object(fields) => {
            fields.values().try_for_each(|field| check_readable(field, depth + 1))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_readable(item, depth + 1)),
        _ => Ok(()),
    }
}

/// Serializes a document without the field at a path, and without copying it.
struct Without<'a>(&'a Value, &'a [&'a str]);

impl Serialize for Without<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Value::Object(fields), [step, rest @ ..]) = (self.0, self.1) else {
            return self.0.serialize(serializer);
        };
        let kept = fields.iter().filter(|(key, _)| key != step || !rest.is_empty());
        serializer.collect_map(
            kept.map(|(key, value)| (key, Without(value, if key == step { rest } else { &[] }))),
        )
    }
}
