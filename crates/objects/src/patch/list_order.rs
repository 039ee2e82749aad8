//! The order in which a strategic merge patch leaves a merged list.

use std::collections::HashMap;

use serde_json::Value;

use super::Error;
use crate::location::Location;

/// What tells a list's items apart: this field of theirs, or else their whole value.
#[derive(Clone, Copy)]
pub(super) struct Identity(pub(super) Option<&'static str>);

impl Identity {
    pub(super) fn of(self, item: &Value) -> &Value {
        self.0.map_or(item, |key| &item[key])
    }

    /// The identity of an item of the patch, which must have one.
    pub(super) fn require<'v>(
        self,
        item: &'v Value,
        at: &Location<'_>,
    ) -> Result<&'v Value, Error> {
        match (self.0, self.of(item)) {
            (Some(key), Value::Null) => {
                Err(Error::Malformed(format!("each item for {at} needs its merge key {key:?}")))
            }
            (_, identity) => Ok(identity),
        }
    }

    /// Where each identity first appears.
    fn places<'v>(self, items: impl Iterator<Item = &'v Value>) -> HashMap<&'v Value, usize> {
        let mut places = HashMap::new();
        for (place, item) in items.enumerate() {
            places.entry(self.of(item)).or_insert(place);
        }
        places
    }
}

/// Checks that the patch's own items appear in `order`, and in that order.
pub(super) fn check(
    edits: &[&Value],
    order: &[Value],
    identity: Identity,
    at: &Location<'_>,
) -> Result<(), Error> {
    order.iter().try_for_each(|item| identity.require(item, at).map(drop))?;
    let mut rest = order.iter().map(|item| identity.of(item));
    if order.is_empty() || edits.iter().all(|edit| rest.any(|next| next == identity.of(edit))) {
        return Ok(());
    }
    Err(Error::Malformed(format!("the items for {at} do not follow their $setElementOrder")))
}

/// Puts the items that `order` names in that order. Each of the others stays ahead of the named
/// items that it was ahead of. Only the first `settled` items count as having had a place.
pub(super) fn arrange<'o>(
    items: &mut Vec<Value>,
    order: impl Iterator<Item = &'o Value>,
    settled: usize,
    identity: Identity,
) {
    let wanted = identity.places(order);
    let before = identity.places(items.iter());
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for (index, item) in items.iter().enumerate() {
        let place = before[identity.of(item)];
        match wanted.get(identity.of(item)) {
            Some(rank) => named.push((*rank, place, index)),
            None => others.push((place, index)),
        }
    }
    named.sort_unstable();
    others.sort_unstable();

    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::with_capacity(items.len());
    for (_, place, index) in named {
        while let Some((_, other)) = others.next_if(|other| other.0 < place && place < settled) {
            arranged.push(items[other].take());
        }
        arranged.push(items[index].take());
    }
    arranged.extend(others.map(|(_, other)| items[other].take()));
    *items = arranged;
}
