//! The revisions of a DaemonSet or a StatefulSet.

use objects::children::revision;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::blueprint::{Blueprint, Fingerprint};
use super::family::{Child, Children, Owner};
use crate::Rule;
use crate::control::{Key, Plan, Resource, Subject, Write};

const REVISIONS: Resource = Resource::REVISIONS;

pub(super) const RULE: Rule = Rule::new(&["list", "watch", "create", "patch", "delete"], REVISIONS);

pub(super) type Revision = Child<RevisionState>;

#[derive(PartialEq)]
pub(super) struct RevisionState {
    number: i64,
    fingerprint: Fingerprint,
    pub(super) template: Blueprint,
}

pub(super) fn read(owners: Resource, object: &Value) -> Revision {
    let template = revision::template(object);
    let state = RevisionState {
        number: object.integer("/revision").unwrap_or(0),
        fingerprint: Fingerprint::of(&template),
        template: Blueprint::new(&template),
    };
    Child::read(owners, object, state)
}

/// One owner's revisions.
pub(super) struct History<'a> {
    /// The one that has the owner's template.
    pub(super) latest: &'a Revision,
    /// From the oldest.
    earlier: Vec<&'a Revision>,
}

impl<'a> History<'a> {
    /// The owner's history or, if its newest revision is not its template, the plan that sees to it.
    pub(super) fn of<O>(
        owner: &Owner<O>,
        template: Fingerprint,
        blueprint: &Blueprint,
        revisions: &'a Children<RevisionState>,
    ) -> Result<Self, Plan> {
        let mut all = revisions.claim(owner, |_| true)?;
        all.sort_by_key(|revision| (revision.number, revision.seniority()));
        let next = all.last().map_or(1, |newest| newest.number.saturating_add(1));
        let write = match all.iter().rposition(|revision| revision.fingerprint == template) {
            Some(index) if index + 1 == all.len() => {
                return Ok(Self { latest: all.remove(index), earlier: all });
            }
            _ if owner.is_terminating => return Err(Plan::default()),
            Some(index) => all[index].patch(REVISIONS, json!({"revision": next})),
            None => {
                let document = blueprint.open();
                let new = revision::current(&document, next);
                if revisions.all.get(&Key::of(&new)).is_some() {
                    let Subject { resource, key, uid } = &owner.subject;
                    let collisions = document.integer("/status/collisionCount").unwrap_or(0) + 1;
                    Write::status(*resource, key, uid, json!({"collisionCount": collisions}))
                } else {
                    Write::create(REVISIONS, new)
                }
            }
        };
        Err(Plan::from_iter([write]))
    }

    /// The earlier revision of this name, or else the latest.
    pub(super) fn named(&self, name: &str) -> &'a Revision {
        self.earlier.iter().find(|revision| revision.key.name == name).unwrap_or(&self.latest)
    }

    /// Deletes all but the newest `limit` of the earlier revisions that are not in use.
    pub(super) fn trim(&self, limit: usize, is_in_use: impl Fn(&Revision) -> bool) -> Vec<Write> {
        if self.earlier.len() <= limit {
            return Vec::new();
        }
        let unused = self.earlier.iter().rev().filter(|it| !it.is_terminating && !is_in_use(it));
        unused.skip(limit).map(|revision| revision.delete(REVISIONS)).collect()
    }
}
