//! Strategic merge patch: a merge patch in which some lists merge item by item, steered by the
//! schema and by directives in the patch.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::list_order::{self, Identity};
use super::{Effort, Error};
use crate::limits::weight;
use crate::location::Location;
use crate::schema::{Node, Object, PatchStrategy};

/// In a map, `replace` or `delete` it. In a list's item, `delete` the item or `replace` the list.
const DIRECTIVE: &str = "$patch";
/// Lists the only keys that a map keeps.
const RETAIN_KEYS: &str = "$retainKeys";
/// Followed by a key: the order that its list ends up in.
const SET_ORDER: &str = "$setElementOrder/";
/// Followed by a key: the values to take out of its list.
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

/// Each item is hashed a few times, so this takes some hundreds of milliseconds. An item counts by
/// the [`weight`] of what is hashed.
const MAX_MERGED_ITEMS: usize = 1_000_000;

type Fields = Map<String, Value>;

pub(super) fn apply(patch: &Fields, document: &mut Value, root: &Node) -> Result<(), Error> {
    Merger(Effort(MAX_MERGED_ITEMS)).map(document, patch, root.as_object(), &Location::Root)
}

struct Merger(Effort);

/// What the schema says about a list.
#[derive(Clone, Copy)]
struct ListRules<'s> {
    merges: bool,
    identity: Identity,
    item: Option<&'s Object>,
}

impl<'s> ListRules<'s> {
    fn of(parent: Option<&'s Object>, key: &str) -> Self {
        match parent.and_then(|parent| parent.field(key)).map(|field| (field.patch, &field.node)) {
            Some((PatchStrategy::Merge(key), Node::List(list))) => {
                Self { merges: true, identity: Identity(key), item: list.items.as_object() }
            }
            _ => Self { merges: false, identity: Identity(None), item: None },
        }
    }
}

impl Merger {
    fn map(
        &mut self,
        target: &mut Value,
        patch: &Fields,
        schema: Option<&Object>,
        at: &Location<'_>,
    ) -> Result<(), Error> {
        let fields = match (patch.get(DIRECTIVE), target.as_object_mut()) {
            (None, Some(fields)) => fields,
            (directive, _) => {
                *target = Value::Object(match directive {
                    Some(directive) if directive == "delete" => Map::new(),
                    Some(directive) if directive != "replace" => return Err(bad_directive(at)),
                    _ => literal_fields(patch),
                });
                return Ok(());
            }
        };
        retain_keys(fields, patch, at)?;
        for (key, change) in patch {
            if let Some(key) = key.strip_prefix(DELETE_FROM) {
                let unwanted: HashSet<_> = directive_list(change, key, at)?.iter().collect();
                if let Some(Value::Array(items)) = fields.get_mut(key) {
                    self.0.spend(items.iter().map(weight).sum())?;
                    items.retain(|item| !unwanted.contains(item));
                }
            } else if let Some(key) = key.strip_prefix(SET_ORDER) {
                let order = directive_list(change, key, at)?;
                // Where the patch also changes the list, the order is set as part of that.
                if let (None, Some(Value::Array(items))) = (patch.get(key), fields.get_mut(key)) {
                    let rules = ListRules { merges: true, ..ListRules::of(schema, key) };
                    self.list(items, &[], Some(order), rules, &at.key(key))?;
                }
            } else if key != RETAIN_KEYS {
                self.field(fields, key, patch, schema, &at.key(key))?;
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        fields: &mut Fields,
        key: &str,
        patch: &Fields,
        schema: Option<&Object>,
        at: &Location<'_>,
    ) -> Result<(), Error> {
        let strategy = schema.and_then(|schema| schema.field(key)).map(|field| field.patch);
        match (fields.get_mut(key), &patch[key]) {
            (Some(target @ Value::Object(_)), Value::Object(change))
                if strategy != Some(PatchStrategy::Replace) =>
            {
                let schema = schema.and_then(|schema| schema.child(key)?.as_object());
                self.map(target, change, schema, at)?;
            }
            (Some(Value::Array(items)), Value::Array(changes)) => {
                let order = patch.get(&format!("{SET_ORDER}{key}")).and_then(Value::as_array);
                self.list(items, changes, order.map(|o| &**o), ListRules::of(schema, key), at)?;
            }
            (_, change) => match literal(change).filter(|value| !value.is_null()) {
                Some(value) => drop(fields.insert(key.to_owned(), value)),
                None => drop(fields.remove(key)),
            },
        }
        Ok(())
    }

    fn list(
        &mut self,
        items: &mut Vec<Value>,
        changes: &[Value],
        order: Option<&[Value]>,
        rules: ListRules<'_>,
        at: &Location<'_>,
    ) -> Result<(), Error> {
        let identity = rules.identity;
        let length_before = items.len();
        self.0.spend(items.iter().map(|item| weight(identity.of(item))).sum())?;
        let (mut edits, mut deleted, mut replace) = (Vec::new(), HashSet::new(), !rules.merges);
        for change in changes {
            match change.get(DIRECTIVE) {
                None => edits.push(change),
                Some(directive) if directive == "replace" => replace = true,
                Some(directive) if directive == "delete" => {
                    deleted.insert(identity.require(change, at)?);
                }
                Some(_) => return Err(bad_directive(at)),
            }
        }
        if replace {
            *items = edits.into_iter().filter_map(literal).collect();
            return Ok(());
        }
        items.retain(|item| !deleted.contains(identity.of(item)));
        let survivors = items.len();
        self.merge_items(items, &edits, rules, at)?;
        match order {
            None => list_order::arrange(items, edits.into_iter(), survivors, identity),
            Some(order) => {
                list_order::check(&edits, order, identity, at)?;
                // Here Kubernetes lets new items take over the places that deleted ones freed.
                list_order::arrange(items, order.iter(), length_before, identity);
            }
        }
        Ok(())
    }

    /// Merges each edit into the first item of its identity, or else appends it.
    fn merge_items(
        &mut self,
        items: &mut Vec<Value>,
        edits: &[&Value],
        rules: ListRules<'_>,
        at: &Location<'_>,
    ) -> Result<(), Error> {
        let mut places = HashMap::new();
        for edit in edits {
            places.insert(rules.identity.require(edit, at)?, None);
        }
        for (index, item) in items.iter().enumerate() {
            places.get_mut(rules.identity.of(item)).map(|place| place.get_or_insert(index));
        }
        for edit in edits {
            match (places.entry(rules.identity.of(edit)).or_default(), edit) {
                (Some(index), Value::Object(edit)) => {
                    self.map(&mut items[*index], edit, rules.item, &at.index(*index))?;
                }
                (Some(_), _) => {}
                (place @ None, _) => {
                    *place = Some(items.len());
                    items.push(literal(edit).unwrap_or_default());
                }
            }
        }
        Ok(())
    }
}

fn retain_keys(fields: &mut Fields, patch: &Fields, at: &Location<'_>) -> Result<(), Error> {
    let Some(kept) = patch.get(RETAIN_KEYS) else { return Ok(()) };
    let kept = directive_list(kept, RETAIN_KEYS, at)?;
    let kept: HashSet<_> = kept.iter().filter_map(Value::as_str).collect();
    let is_set = |(key, value): &(&String, &Value)| !value.is_null() && !is_directive(key);
    if let Some((key, _)) = patch.iter().filter(is_set).find(|(key, _)| !kept.contains(&***key)) {
        return Err(Error::Malformed(format!("{} is set but not in {RETAIN_KEYS}", at.key(key))));
    }
    fields.retain(|key, _| kept.contains(&**key));
    Ok(())
}

fn is_directive(key: &str) -> bool {
    matches!(key, DIRECTIVE | RETAIN_KEYS)
        || key.starts_with(SET_ORDER)
        || key.starts_with(DELETE_FROM)
}

fn directive_list<'p>(list: &'p Value, key: &str, at: &Location<'_>) -> Result<&'p [Value], Error> {
    let wrong = || Error::Malformed(format!("the directive for {} must be a list", at.key(key)));
    list.as_array().map(Vec::as_slice).ok_or_else(wrong)
}

fn bad_directive(at: &Location<'_>) -> Error {
    Error::Malformed(format!("{} must be \"replace\" or \"delete\"", at.key(DIRECTIVE)))
}

/// A part of the patch as a value of its own, for where there is nothing to merge it into. A map
/// that is an instruction has no such value.
fn literal(change: &Value) -> Option<Value> {
    match change {
        Value::Object(map) if map.contains_key(DIRECTIVE) => None,
        Value::Object(map) => Some(Value::Object(literal_fields(map))),
        Value::Array(items) => Some(items.iter().filter_map(literal).collect()),
        scalar => Some(scalar.clone()),
    }
}

fn literal_fields(patch: &Fields) -> Fields {
    let set = patch.iter().filter(|(key, value)| !value.is_null() && !is_directive(key));
    set.filter_map(|(key, value)| Some((key.clone(), literal(value)?))).collect()
}
