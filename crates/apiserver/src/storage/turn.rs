//! Makes writes that change a node's addresses take turns.
//!
//! Each is checked against all other nodes' addresses, so two that commit side by side could both
//! pass with the same one. They all write one key, and so the later starts again and sees the other.

use objects::meta::Meta;
use serde_json::Value;
use store::{Revision, Txn};

use super::{Access, Key, claims};

/// The revision of the last such write, as it was before this one was checked.
#[derive(Clone, Copy)]
pub(super) struct Turn(Option<Revision>);

impl Turn {
    pub(super) fn take(access: &Access, old: Option<&Value>, new: Option<&Value>) -> Option<Self> {
        let [old, new] =
            [old, new].map(|node| node.map_or(&[][..], |it| it.items("/status/addresses")));
        let is_needed = access.served().is("", "nodes") && new.iter().any(|it| !old.contains(it));
        is_needed.then(|| Self(access.storage.world.read().get(&key()).map(|last| last.revision)))
    }

    pub(super) fn add_to(self, txn: Txn) -> Txn {
        let key = key().stored();
        match self.0 {
            Some(revision) => txn.if_modified_at(key.clone(), revision),
            None => txn.if_absent(key.clone()),
        }
        .put(key, "{}")
    }
}

fn key() -> Key {
    Key::new(claims::SHELF, "turns", "node-addresses")
}
