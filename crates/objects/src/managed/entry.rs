//! The entries of `metadata.managedFields`: one per manager, operation and subresource.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::compare::Changes;
use super::field_set::FieldSet;
use super::{MANAGED_FIELDS, Writer};
use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::schema::Scalar;

/// Past this many `Update` entries, the oldest are folded into one.
const MAX_UPDATERS: usize = 10;
const FOLDED_MANAGER: &str = "ancient-changes";
const MAX_MANAGER_LENGTH: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Apply,
    Update,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) manager: String,
    pub(super) operation: Operation,
    pub(super) api_version: String,
    /// Empty for the object itself.
    pub(super) subresource: String,
    /// Empty if unknown. Being canonical, times sort as text.
    time: String,
    pub(super) fields: FieldSet,
}

impl Entry {
    /// An entry for this write that owns nothing yet.
    pub(super) fn new(kind: &Kind, writer: &Writer<'_>, operation: Operation) -> Self {
        Self {
            manager: writer.manager.to_owned(),
            operation,
            api_version: kind.api_version(),
            subresource: writer.subresource.unwrap_or_default().to_owned(),
            time: String::new(),
            fields: FieldSet::default(),
        }
    }

    /// Notes that the manager changed the object. Kubernetes gives scaling no time.
    pub(super) fn touch(&mut self, writer: &Writer<'_>) {
        if let Some(Value::String(time)) = Scalar::Time.time(writer.now)
            && self.subresource != "scale"
        {
            self.time = time;
        }
    }

    /// An applier stays the same manager when it moves to another version; an updater does not.
    fn identity(&self) -> (&str, &str, Option<&str>) {
        let version = (self.operation == Operation::Update).then_some(&*self.api_version);
        (&self.manager, &self.subresource, version)
    }

    fn order(&self) -> (Operation, &str, &str, &str, &str) {
        (self.operation, &self.time, &self.manager, &self.api_version, &self.subresource)
    }

    fn read(mut entry: Value, fields: FieldSet) -> Option<Self> {
        let operation = match entry.text("/operation") {
            "Apply" => Operation::Apply,
            "Update" => Operation::Update,
            _ => return None,
        };
        let mut text = |key| match entry.get_mut(key) {
            Some(Value::String(text)) => std::mem::take(text),
            _ => String::new(),
        };
        let (manager, api_version) = (text("manager"), text("apiVersion"));
        let (subresource, time) = (text("subresource"), text("time"));
        Some(Self { manager, operation, api_version, subresource, time, fields })
    }

    fn into_value(self) -> Value {
        let operation = if self.operation == Operation::Apply { "Apply" } else { "Update" };
        let texts = [
            ("apiVersion", self.api_version),
            ("fieldsType", "FieldsV1".to_owned()),
            ("manager", self.manager),
            ("operation", operation.to_owned()),
            ("subresource", self.subresource),
            ("time", self.time),
        ];
        let mut entry = Map::new();
        for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            entry.insert(key.to_owned(), text.into());
        }
        entry.insert("fieldsV1".to_owned(), self.fields.into_value());
        entry.into()
    }
}

#[derive(Default)]
pub(super) struct Entries(Vec<Entry>);

impl Entries {
    /// Takes entries that this server wrote.
    pub(super) fn stored(list: Value) -> Self {
        let Value::Array(list) = list else { return Self::default() };
        let read = |mut entry: Value| {
            let fields = FieldSet::stored(entry.extract("/fieldsV1"));
            Entry::read(entry, fields)
        };
        Self(list.into_iter().filter_map(read).collect())
    }

    /// Takes entries that a client wrote, unless there are none or one is malformed.
    pub(super) fn sent(list: Value) -> Option<Self> {
        let Value::Array(list) = list else { return None };
        if matches!(&list[..], [only] if only.entries("").next().is_none()) {
            return Some(Self::default());
        }
        let read = |entry: Value| {
            let manager = entry.text("/manager");
            let is_sound = entry.text("/fieldsType") == "FieldsV1"
                && entry.has("/apiVersion")
                && manager.len() <= MAX_MANAGER_LENGTH
                && !manager.contains(char::is_control);
            let fields = entry.get("fieldsV1").map_or(Some(FieldSet::default()), FieldSet::sent)?;
            Entry::read(entry, fields).filter(|_| is_sound)
        };
        let mut entries = list.into_iter().rev().map(read).collect::<Option<Vec<_>>>()?;
        entries.sort_by(|a, b| a.identity().cmp(&b.identity()));
        entries.dedup_by(|a, b| a.identity() == b.identity());
        (!entries.is_empty()).then_some(Self(entries))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }

    /// Removes and returns the entry of the same manager as `fresh`, or else `fresh`.
    pub(super) fn take(&mut self, fresh: Entry) -> Entry {
        match self.0.iter().position(|entry| entry.identity() == fresh.identity()) {
            Some(index) => Entry { api_version: fresh.api_version, ..self.0.remove(index) },
            None => fresh,
        }
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        if !entry.fields.is_empty() {
            self.0.push(entry);
        }
    }

    /// Takes from every manager what somebody has just changed or removed.
    pub(super) fn release(&mut self, changes: &Changes) {
        self.0.retain_mut(|entry| {
            entry.fields.subtract(&changes.written);
            entry.fields.subtract(&changes.removed);
            !entry.fields.is_empty()
        });
    }

    /// Folds the oldest updaters into one entry per version, until few enough are left.
    pub(super) fn cap_updaters(&mut self) {
        let updaters = self.iter().filter(|entry| entry.operation == Operation::Update).count();
        let mut excess = updaters.saturating_sub(MAX_UPDATERS);
        if excess == 0 {
            return;
        }
        // An earlier fold comes first, so that it is always the one to be folded into.
        let is_fold =
            |entry: &Entry| entry.manager == FOLDED_MANAGER && entry.subresource.is_empty();
        self.0.sort_by(|a, b| (!is_fold(a), a.order()).cmp(&(!is_fold(b), b.order())));
        let mut oldest = BTreeMap::<String, Entry>::new();
        for entry in std::mem::take(&mut self.0) {
            if excess == 0 || entry.operation == Operation::Apply {
                self.0.push(entry);
            } else if let Some(fold) = oldest.get_mut(&entry.api_version) {
                fold.fields.add(entry.fields);
                (fold.manager, fold.subresource) = (FOLDED_MANAGER.to_owned(), String::new());
                fold.time = entry.time;
                excess -= 1;
            } else {
                oldest.insert(entry.api_version.clone(), entry);
            }
        }
        self.0.extend(oldest.into_values());
    }

    pub(super) fn write_to(mut self, object: &mut Value) {
        if !self.is_empty() {
            self.0.sort_by(|a, b| a.order().cmp(&b.order()));
            object
                .set(MANAGED_FIELDS, self.0.into_iter().map(Entry::into_value).collect::<Value>());
        }
    }
}
