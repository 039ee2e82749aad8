//! The roles, numbered so that a decision reaches each without hashing its name.

use std::collections::HashMap;

use super::Rule;
use super::rule::Sieve;
use crate::Request;

/// A role's number. It lasts while the role exists or a binding names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RoleId(usize);

#[derive(Debug, Default)]
pub(super) struct Roles {
    /// By namespace and name.
    ids: HashMap<(String, String), RoleId>,
    slots: Vec<Slot>,
    free: Vec<RoleId>,
}

#[derive(Debug, Default)]
struct Slot {
    /// `None` for a role that bindings name and that does not exist.
    rules: Option<Vec<Rule>>,
    sieve: Sieve,
    bindings: usize,
}

impl Roles {
    /// Stores or removes a role, and says whether it replaced one.
    pub(super) fn set(&mut self, namespace: &str, name: &str, rules: Option<Vec<Rule>>) -> bool {
        self.edit(namespace, name, |_, slot| {
            slot.sieve = rules.iter().flatten().collect();
            std::mem::replace(&mut slot.rules, rules).is_some()
        })
    }

    /// Counts one more binding of the role.
    pub(super) fn bind(&mut self, namespace: &str, name: &str) -> RoleId {
        self.edit(namespace, name, |id, slot| {
            slot.bindings += 1;
            id
        })
    }

    /// Counts one binding fewer.
    pub(super) fn unbind(&mut self, namespace: &str, name: &str) -> RoleId {
        self.edit(namespace, name, |id, slot| {
            slot.bindings -= 1;
            id
        })
    }

    /// The role's rules, if it exists.
    pub(super) fn named(&self, namespace: &str, name: &str) -> Option<&[Rule]> {
        let RoleId(index) = self.ids.get(&(namespace.to_owned(), name.to_owned()))?;
        self.slots[*index].rules.as_deref()
    }

    /// A test of whether a role allows `request`.
    pub(super) fn allowing(&self, request: &Request) -> impl Fn(RoleId) -> bool {
        let wanted = Sieve::of(request);
        move |RoleId(index)| {
            let Slot { rules, sieve, .. } = &self.slots[index];
            sieve.passes(wanted) && rules.iter().flatten().any(|rule| rule.allows(request))
        }
    }

    fn edit<T>(
        &mut self,
        namespace: &str,
        name: &str,
        edit: impl FnOnce(RoleId, &mut Slot) -> T,
    ) -> T {
        let key = (namespace.to_owned(), name.to_owned());
        let id = self.ids.remove(&key).or_else(|| self.free.pop()).unwrap_or_else(|| {
            self.slots.push(Slot::default());
            RoleId(self.slots.len() - 1)
        });
        let slot = &mut self.slots[id.0];
        let outcome = edit(id, slot);
        if slot.rules.is_some() || slot.bindings > 0 {
            self.ids.insert(key, id);
        } else {
            self.free.push(id);
        }
        outcome
    }
}
