//! Sets of fields, kept in the very form in which they are stored (`FieldsV1`).
//!
//! That form is a tree of maps. A key is one step: `f:NAME` for a field, `k:{KEYS}` for an item of
//! a keyed list, `v:VALUE` for an item of a set. A node is in the set if it is empty or has the key
//! `.`. Working on it directly means that a write costs what it changes, not what is owned.

use serde_json::{Map, Value};

/// Marks a node that is in the set and also has nodes below it.
const SELF: &str = ".";

/// The nodes below one node; at the root, the whole set.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct FieldSet(Map<String, Value>);

/// One node of a set.
#[derive(Clone, Copy)]
pub(super) struct Branch<'s>(&'s Map<String, Value>);

impl<'s> Branch<'s> {
    pub(super) fn is_member(self) -> bool {
        is_member(self.0)
    }

    pub(super) fn child(self, step: &str) -> Option<Self> {
        self.0.get(step)?.as_object().map(Branch)
    }

    pub(super) fn children(self) -> impl Iterator<Item = (&'s str, Self)> {
        let below = self.0.iter().filter(|(step, _)| *step != SELF);
        below.filter_map(|(step, node)| Some((&**step, Branch(node.as_object()?))))
    }
}

impl FieldSet {
    /// Takes a set that this server wrote.
    pub(super) fn stored(fields: Value) -> Self {
        match fields {
            Value::Object(map) => Self(map),
            _ => Self::default(),
        }
    }

    /// Checks a set that a client wrote, and respells its steps so that equal ones are identical.
    pub(super) fn sent(fields: &Value) -> Option<Self> {
        let mut set = Self::default();
        for (step, node) in fields.as_object()?.iter().filter(|(step, _)| *step != SELF) {
            let step = match step.split_at_checked(2)? {
                ("f:", _) => step.clone(),
                (prefix @ ("k:" | "v:" | "i:"), json) => {
                    format!("{prefix}{}", serde_json::from_str::<Value>(json).ok()?)
                }
                _ => return None,
            };
            set.insert(|| step, is_member(node.as_object()?), Self::sent(node)?);
        }
        Some(set)
    }

    pub(super) fn into_value(self) -> Value {
        Value::Object(self.0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn root(&self) -> Branch<'_> {
        Branch(&self.0)
    }

    /// Adds a node with what is below it, unless that amounts to nothing.
    pub(super) fn insert(&mut self, step: impl FnOnce() -> String, member: bool, mut below: Self) {
        if settle(&mut below.0, member) {
            self.0.insert(step(), below.into_value());
        }
    }

    /// Adds everything in `other`.
    pub(super) fn add(&mut self, other: Self) {
        add(&mut self.0, other.0);
    }

    /// Removes the members of `other`, but not what is below them.
    pub(super) fn subtract(&mut self, other: &Self) {
        if !other.is_empty() {
            subtract(&mut self.0, other.root());
        }
    }

    /// The members of both.
    pub(super) fn intersection(&self, other: &Self) -> Self {
        intersection(self.root(), other.root())
    }

    /// Removes the node at `path` with everything below it.
    pub(super) fn cut(&mut self, path: &[&str]) {
        cut(&mut self.0, path);
    }

    /// Takes a top-level node out of the set, and leaves what is below it.
    pub(super) fn disown(&mut self, step: &str) {
        edit(&mut self.0, step, |node| settle(node, false));
    }
}

fn is_member(node: &Map<String, Value>) -> bool {
    node.is_empty() || node.contains_key(SELF)
}

/// Marks `node` as in or out of the set, and says whether it needs to be kept.
fn settle(node: &mut Map<String, Value>, member: bool) -> bool {
    let is_marked = node.contains_key(SELF);
    let has_children = node.len() > usize::from(is_marked);
    match (is_marked, member && has_children) {
        (true, false) => drop(node.remove(SELF)),
        (false, true) => drop(node.insert(SELF.to_owned(), Map::new().into())),
        _ => {}
    }
    member || has_children
}

/// Changes one child, and drops it unless `change` says to keep it.
fn edit(
    set: &mut Map<String, Value>,
    step: &str,
    change: impl FnOnce(&mut Map<String, Value>) -> bool,
) {
    if set.get_mut(step).and_then(Value::as_object_mut).is_some_and(|node| !change(node)) {
        set.remove(step);
    }
}

fn add(set: &mut Map<String, Value>, other: Map<String, Value>) {
    for (step, theirs) in other {
        match (set.get_mut(&step), theirs) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => {
                let member = is_member(ours) || is_member(&theirs);
                add(ours, theirs);
                settle(ours, member);
            }
            (_, theirs) => drop(set.insert(step, theirs)),
        }
    }
}

fn subtract(set: &mut Map<String, Value>, other: Branch<'_>) {
    set.retain(|step, ours| match (ours, other.child(step)) {
        (Value::Object(ours), Some(theirs)) if step != SELF => {
            let member = is_member(ours) && !theirs.is_member();
            subtract(ours, theirs);
            settle(ours, member)
        }
        _ => true,
    });
}

fn intersection(ours: Branch<'_>, theirs: Branch<'_>) -> FieldSet {
    let mut common = FieldSet::default();
    for (step, ours) in ours.children() {
        if let Some(theirs) = theirs.child(step) {
            let member = ours.is_member() && theirs.is_member();
            common.insert(|| step.to_owned(), member, intersection(ours, theirs));
        }
    }
    common
}

fn cut(set: &mut Map<String, Value>, path: &[&str]) {
    match path {
        [] => {}
        [step] => drop(set.remove(*step)),
        [step, rest @ ..] => edit(set, step, |node| {
            let member = is_member(node);
            cut(node, rest);
            settle(node, member)
        }),
    }
}
