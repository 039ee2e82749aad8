//! Writes, which reach the store only once the permit's conditions have passed on them.

use std::sync::Arc;

use bytes::Bytes;
use objects::enrolment::{GROUP, REVOCATIONS, Revoked};
use objects::kind::Action;
use objects::meta::Meta;
use policy::Proof;
use serde_json::Value;
use store::{Outcome, Revision, Txn};

use super::turn::Turn;
use super::{Access, Claim, Current, Key, Object, Seen, Storage, claims, codec};
use crate::error::{ApiError, Result};
use crate::limits;

/// A write that meets its permit's conditions. It borrows both objects, so they cannot change
/// between the check and the commit, which succeeds only if the old one is still current.
#[must_use]
pub(crate) struct Approved<'a> {
    access: &'a Access,
    old: Option<&'a Current>,
    new: Option<&'a Value>,
    turn: Option<Turn>,
    /// What a converter has made of `new`.
    converted: Option<&'a Value>,
    /// The Enrolments of the nodes that have seen `new`, a Secret, on its way here.
    exposed_to: &'a [String],
}

/// An approved write, as a transaction.
#[must_use]
pub(crate) struct Staged {
    storage: Arc<Storage>,
    txn: Txn,
    put: Option<Put>,
}

/// An object as it is stored, but not sealed.
struct Put {
    key: Key,
    json: Bytes,
}

impl Access {
    /// Checks a write: a creation has no `old`, and a deletion no `new`. The permit is confirmed
    /// first, since it may have been lost while admission or an earlier attempt waited.
    pub(crate) fn approve<'a>(
        &'a self,
        old: Option<&'a Current>,
        new: Option<&'a Value>,
    ) -> Result<Approved<'a>> {
        let before = old.map(|old| &old.document);
        let turn = Turn::take(self, before, new);
        self.check(before, new)?;
        Ok(Approved { access: self, old, new, turn, converted: None, exposed_to: &[] })
    }

    /// What [`approve`](Self::approve) checks, for documents that are not to be stored.
    pub(crate) fn check(&self, old: Option<&Value>, new: Option<&Value>) -> Result<()> {
        let world = self.storage.world.read();
        world.confirm(self.caller(), self.permit())?;
        self.audit(&world, old, new);
        Ok(self.permit().check_write(&world.policy, &*world, old, new)?)
    }

    /// Checks the conditions on a new object that mutation would blur.
    pub(crate) fn vet(&self, proposal: &Value) -> Result<()> {
        Ok(self.permit().check_proposal(&*self.storage.world.read(), proposal)?)
    }

    /// A transaction that fails once the caller's node or certificate is revoked. A write that was
    /// on its way could otherwise leave a Node behind, which its peers would go on trusting.
    fn unless_revoked(&self) -> Txn {
        self.caller().proofs.iter().fold(Txn::new(), |txn, proof| {
            let name = match proof {
                Proof::Enrolment { uid, .. } => Revoked::Enrolment(uid).to_string(),
                Proof::Certificate(serial) => Revoked::Certificate(serial).to_string(),
            };
            txn.if_absent(Key::new(&Key::shelf_of(GROUP, REVOCATIONS), "", &name).stored())
        })
    }

    fn is_held_to_a_node(&self) -> bool {
        self.permit().conditions().iter().any(|it| matches!(it, policy::Condition::Related(_)))
    }

    /// No write may leave an object so large that it cannot be bound, evicted or deleted.
    fn largest_object(&self) -> usize {
        let subresource = self.served().subresource(&self.target().subresource);
        let is_command = subresource.is_some_and(|found| matches!(found.action, Action::Command));
        let is_deletion = matches!(&*self.permit().request().verb, "delete" | "deletecollection");
        if self.is_own() || is_command || is_deletion {
            limits::BODY_BYTES + limits::HEADROOM_BYTES
        } else if self.caller().identity.as_node().is_some() || self.is_held_to_a_node() {
            limits::NODE_OBJECT_BYTES
        } else {
            limits::BODY_BYTES
        }
    }
}

impl Storage {
    /// Commits, and waits for the feed to apply this write or the one that got in its way.
    pub(super) async fn settle(&self, txn: Txn) -> Result<Option<Revision>> {
        match self.store.commit(txn).await? {
            Outcome::Committed(revision) => self.reach(revision).await.map(|()| Some(revision)),
            Outcome::Conflict => self.barrier().await.map(|_| None),
        }
    }
}

impl<'a> Approved<'a> {
    /// Stores `converted`, if there is one, in the place of the new object.
    pub(crate) fn stored_as(self, converted: Option<&'a Value>) -> Self {
        Self { converted, ..self }
    }

    /// Stores the new Secret with a receipt for each of these Enrolments.
    pub(crate) fn exposed_to(self, enrolments: &'a [String]) -> Self {
        Self { exposed_to: enrolments, ..self }
    }

    /// Stores the write and waits for the feed to apply it. There is no revision if someone else
    /// wrote first; the cache then shows their write, so the caller can start again.
    pub(crate) async fn commit(self) -> Result<Option<Revision>> {
        self.commit_with(&[], &[]).await
    }

    /// Commits together with `others`, and only while the objects in `relied_on` are unchanged.
    pub(crate) async fn commit_with(
        self,
        others: &[Approved<'_>],
        relied_on: &[Seen],
    ) -> Result<Option<Revision>> {
        self.stage(others, relied_on)?.commit().await
    }

    /// The first half of [`commit_with`](Self::commit_with), after which no document is needed.
    pub(crate) fn stage(self, others: &[Approved<'_>], relied_on: &[Seen]) -> Result<Staged> {
        let unchanged =
            |txn: Txn, seen: &Seen| txn.if_modified_at(seen.key.stored(), seen.revision);
        let txn = relied_on.iter().fold(self.access.unless_revoked(), unchanged);
        let (txn, put) = self.add_to(txn)?;
        let txn = others.iter().try_fold(txn, |txn, other| other.add_to(txn).map(|it| it.0))?;
        Ok(Staged { storage: Arc::clone(&self.access.storage), txn, put })
    }

    /// Does all that [`commit`](Self::commit) does short of writing, for a dry run.
    pub(crate) fn rehearse(self) -> Result<()> {
        self.add_to(Txn::new()).map(drop)
    }

    fn add_to(&self, txn: Txn) -> Result<(Txn, Option<Put>)> {
        let Self { access, old, new, turn, converted, exposed_to } = *self;
        let txn = turn.into_iter().fold(txn, |txn, turn| turn.add_to(txn));
        let key = access.key(new.or(old.map(|old| &old.document)).map_or("", Meta::name))?;
        let txn = match old {
            Some(Current { seen, .. }) if seen.key == key => {
                txn.if_modified_at(key.stored(), seen.revision)
            }
            Some(_) => return Err(ApiError::bad_request("an object's name cannot change")),
            None => txn.if_absent(key.stored()),
        };
        let [held, wanted] = [old.map(|old| &old.document), new]
            .map(|object| Claim::all_of(access.served(), object));
        let txn = claims::transfer(txn, &key, &held, &wanted);
        let Some(new) = new else { return Ok((txn.delete(key.stored()), None)) };
        let receipt = |txn, uid: &String| access.storage.add_receipt(txn, uid, &key, new);
        let txn = exposed_to.iter().try_fold(txn, receipt)?;
        let stored = access.served().to_stored(converted.unwrap_or(new))?;
        let (others, json) = (txn.size(), codec::encode(&stored, access.largest_object())?);
        let txn = access.storage.codec.put_encoded(txn, &key, json.clone())?;
        self.charge(&key, txn.size() - others);
        Ok((txn, Some(Put { key, json })))
    }

    fn charge(&self, key: &Key, bytes: usize) {
        self.access.caller().payer.stores(bytes, || {
            if key.group_and_resource() != ("", "events") {
                return 0;
            }
            let world = self.access.storage.world.read();
            bytes.saturating_sub(world.get(key).map_or(0, |old| old.size()))
        });
    }
}

impl Staged {
    /// As [`Approved::commit`].
    pub(crate) async fn commit(self) -> Result<Option<Revision>> {
        self.storage.settle(self.txn).await
    }

    /// Commits what is not a deletion, and returns the object as this very write has left it.
    pub(crate) async fn commit_and_read(self) -> Result<Option<Arc<Object>>> {
        let Put { key, json } = self.put.ok_or_else(|| ApiError::internal("nothing is stored"))?;
        let Some(revision) = self.storage.settle(self.txn).await? else { return Ok(None) };
        let cached = self.storage.world.read().get(&key).cloned();
        let overtaken = || Object::for_reply(&key.path, revision, crate::reply::decode(&json));
        Ok(Some(cached.filter(|object| object.revision == revision).unwrap_or_else(overtaken)))
    }
}
