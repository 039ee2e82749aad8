//! Owners and their children: who belongs to whom, and who should.

use std::collections::BTreeSet;
use std::ops::Deref;

use jiff::Timestamp;
use objects::children;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde::Serialize;
use serde_json::{Value, json};

use crate::control::{Cache, Index, Key, Patch, Plan, Resource, Subject, Update, Write};
use crate::labels::Labels;
use crate::shared::Text;

/// What every owner has, around what its own controller keeps.
#[derive(PartialEq)]
pub(super) struct Owner<T> {
    pub(super) subject: Subject,
    pub(super) generation: i64,
    pub(super) is_terminating: bool,
    selector: LabelSelector,
    detail: Box<T>,
}

impl<T> Owner<T> {
    pub(super) fn read(resource: Resource, owner: &Value, detail: T) -> Option<Self> {
        let selector = match resource {
            Resource::REPLICATION_CONTROLLERS => LabelSelector::from_labels,
            _ => LabelSelector::from_value,
        };
        Some(Self {
            subject: Subject::new(resource, &Key::of(owner), owner.uid()),
            generation: owner.integer("/metadata/generation").unwrap_or(0),
            is_terminating: owner.is_terminating(),
            selector: selector(owner.at("/spec/selector")).ok()?,
            detail: detail.into(),
        })
    }

    /// The owner reference that its children have.
    pub(super) fn reference(&self) -> Value {
        let Subject { resource, key, uid } = &self.subject;
        children::reference(&resource.api_version(), resource.kind, &key.name, uid)
    }

    /// The write that turns the status from `old` to `new`, if they differ.
    pub(super) fn status_write<S: PartialEq + Serialize>(&self, old: &S, new: &S) -> Option<Write> {
        let Subject { resource, key, uid } = &self.subject;
        (old != new).then(|| Write::status(*resource, key, uid, json!(new)))
    }

    fn selects<C>(&self, child: &Child<C>) -> bool {
        self.selector.matches(|key| child.label(key))
    }
}

/// What every child has, around what its owner's controller keeps.
#[derive(PartialEq)]
pub(super) struct Child<T> {
    pub(super) key: Key,
    pub(super) uid: Text,
    pub(super) created: Timestamp,
    pub(super) is_terminating: bool,
    pub(super) tie: Tie,
    labels: Labels,
    detail: T,
}

/// Who controls a child.
#[derive(PartialEq)]
pub(super) enum Tie {
    Nobody,
    OurKind { name: Text, uid: Text },
    OtherKind,
}

impl Tie {
    pub(super) fn read(owners: Resource, child: &Value) -> Self {
        let Some(owner) = child.controller() else { return Self::Nobody };
        let group = owner.text("/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
        if (group, owner.text("/kind")) != (owners.group, owners.kind) {
            return Self::OtherKind;
        }
        Self::OurKind { name: owner.text("/name").into(), uid: owner.text("/uid").into() }
    }
}

/// The outline of what [`Child::read`] reads.
pub(super) const CHILD: [&str; 4] = [
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
    "/metadata/labels",
    "/metadata/ownerReferences",
];

impl<T> Child<T> {
    pub(super) fn read(owners: Resource, child: &Value, detail: T) -> Self {
        Self {
            key: Key::of(child),
            uid: child.uid().into(),
            created: child.time("/metadata/creationTimestamp").unwrap_or_default(),
            is_terminating: child.is_terminating(),
            tie: Tie::read(owners, child),
            labels: Labels::of(child),
            detail,
        }
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub(super) fn belongs_to<O>(&self, owner: &Owner<O>) -> bool {
        matches!(&self.tie, Tie::OurKind { uid, .. } if *uid == owner.subject.uid)
    }

    /// Orders children from the oldest.
    pub(super) fn seniority(&self) -> (Timestamp, &str) {
        (self.created, &self.key.name)
    }

    pub(super) fn delete(&self, resource: Resource) -> Write {
        Write::delete(resource, &self.key, &self.uid)
    }

    /// A strategic merge patch of this child, and of no later one of the same name.
    pub(super) fn patch(&self, resource: Resource, mut patch: Value) -> Write {
        patch["metadata"]["uid"] = json!(self.uid);
        Write::patch(resource, &self.key, Patch::Strategic(patch))
    }

    /// Its owner's key. Those without an owner of our kind share the key that has no name.
    pub(super) fn heading(&self) -> Key {
        self.key.sibling(if let Tie::OurKind { name, .. } = &self.tie { name } else { "" })
    }
}

impl<T> Deref for Owner<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.detail
    }
}

impl<T> Deref for Child<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.detail
    }
}

/// The children of one resource, filed by owner.
pub(super) struct Children<T> {
    resource: Resource,
    pub(super) all: Cache<Child<T>>,
    by_owner: Index<Key>,
}

impl<T: PartialEq> Children<T> {
    pub(super) fn new(resource: Resource) -> Self {
        Self { resource, all: Cache::default(), by_owner: Index::default() }
    }

    /// Touches the owners that the children had, have, or could be adopted by.
    pub(super) fn observe<O>(
        &mut self,
        update: Update<Child<T>>,
        owners: &Cache<Owner<O>>,
        touched: &mut BTreeSet<Key>,
    ) {
        self.all.apply(update, |key, old, new| {
            let (was, is) = (old.map(Child::heading), new.map(Child::heading));
            if was != is {
                self.by_owner.refile(key, was.clone(), is.clone());
            }
            touched.extend(was.into_iter().chain(is));
            if let Some(orphan) = new.filter(|child| child.tie == Tie::Nobody) {
                let suitors = owners.in_namespace(&key.namespace);
                let suitors = suitors.filter(|(_, owner)| owner.selects(orphan));
                touched.extend(suitors.map(|(key, _)| key.clone()));
            }
        });
    }

    /// The children that name this owner, or an earlier one of the same name.
    pub(super) fn filed_under(&self, owner: &Key) -> impl Iterator<Item = &Child<T>> + use<'_, T> {
        self.by_owner.get(owner).filter_map(|key| self.all.get(key))
    }

    /// The owner's children or, if some must first be adopted or released, the plan that does it.
    /// Beyond the selector, a child must be one that `fits`.
    pub(super) fn claim<O>(
        &self,
        owner: &Owner<O>,
        fits: impl Fn(&Child<T>) -> bool,
    ) -> Result<Vec<&Child<T>>, Plan> {
        let Subject { key, uid, .. } = &owner.subject;
        let is_wanted = |child: &&Child<T>| owner.selects(child) && fits(child);
        let held = self.filed_under(key).filter(|child| child.belongs_to(owner));
        let (kept, strays): (Vec<_>, Vec<_>) = held.partition(is_wanted);
        let tie = |child: &Child<T>, reference: Value| {
            child.patch(self.resource, json!({"metadata": {"ownerReferences": [reference]}}))
        };
        let releases = strays.iter().map(|it| tie(it, json!({"$patch": "delete", "uid": uid})));

        let orphans = self.filed_under(&key.sibling("")).filter(is_wanted);
        let orphans = orphans.filter(|child| child.tie == Tie::Nobody && !child.is_terminating);
        // News that a child was orphaned can outrun news that its owner is being deleted.
        let adoptions = orphans.map(|orphan| Write {
            only_for: Some(owner.subject.clone()),
            ..tie(orphan, owner.reference())
        });
        let writes = Vec::from_iter(releases.chain(adoptions).filter(|_| !owner.is_terminating));
        if writes.is_empty() { Ok(kept) } else { Err(Plan::from_iter(writes)) }
    }
}
