//! Why an owner has not got its children, kept until its status can say so.

use std::collections::BTreeMap;

use crate::control::{Change, Key, Setback, Write};

/// For each owner whose last plan could not create or delete a child: the reason, and the error.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<Key, (&'static str, String)>);

impl Refusals {
    pub(super) fn note(&mut self, owner: &Key, setback: Option<&Setback<Write>>) {
        let Some(Setback { action, failure }) = setback else { return self.forget(owner) };
        let reason = match action.change {
            _ if failure.is_lost_race() => return,
            Change::Create(_) => "FailedCreate",
            Change::Delete { .. } => "FailedDelete",
            Change::Patch(_) | Change::Status(_) => return,
        };
        self.0.insert(owner.clone(), (reason, failure.to_string()));
    }

    pub(super) fn get(&self, owner: &Key) -> Option<(&'static str, &str)> {
        self.0.get(owner).map(|(reason, message)| (*reason, &**message))
    }

    pub(super) fn forget(&mut self, owner: &Key) {
        self.0.remove(owner);
    }
}
