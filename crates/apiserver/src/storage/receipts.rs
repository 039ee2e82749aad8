//! Which Secrets each node has been sent, so that losing it says what to rotate.
//!
//! A receipt is kept under the node's Enrolment and the Secret's path, and holds a digest of the
//! Secret's data. It is durable before the first byte is sent. Reading the same data again writes
//! nothing. Receipts are sealed, since a digest would let a thief of the store test guesses.
//!
//! A webhook's node also sees data that is not stored yet, for which there are [`proposals`].

mod proposals;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};
use store::Txn;

use super::filter::Scope;
use super::{Access, Key, Object, Storage};
use crate::error::Result;
use crate::limits;

/// No kind has this shelf, so no client sees it.
pub(super) const SHELF: &str = "bulkhead/receipts";
const SECRETS: &str = "core/secrets";

/// How many writes are in flight, and so can share one sync.
const CONCURRENT_WRITES: usize = 64;

impl Access {
    /// Whether what it reads are Secrets that will reach a node: the caller is one, or a pod on one.
    pub(crate) fn needs_receipts(&self) -> bool {
        self.served().shelf == SECRETS && self.caller().enrolments().next().is_some()
    }

    /// Records the objects that are about to be sent, if they need receipts.
    pub(crate) async fn note_sent<'a>(
        &self,
        sent: impl IntoIterator<Item = &'a Object>,
    ) -> Result<()> {
        if !self.needs_receipts() {
            return Ok(());
        }
        let (holders, sent) = (Vec::from_iter(self.caller().enrolments()), Vec::from_iter(sent));
        for (_, uid) in holders {
            for batch in sent.chunks(CONCURRENT_WRITES) {
                try_join_all(batch.iter().map(|secret| self.storage.note(uid, secret))).await?;
            }
        }
        // So every receipt for what is sent comes before the node's Revocation.
        self.confirm()
    }

    /// Records that the Secret `name`, if it exists, is about to reach a node in some other way.
    pub(crate) async fn note_sent_to(&self, enrolment: &str, name: &str) -> Result<()> {
        let key = Key::new(SECRETS, self.namespace(), name);
        let secret = self.storage.world.read().get(&key).cloned();
        match secret {
            Some(secret) => self.storage.note(enrolment, &secret).await,
            None => Ok(()),
        }
    }
}

impl Storage {
    /// The Secrets whose present data the node was sent during the Enrolment that has this uid.
    pub(crate) fn secrets_held_by(&self, enrolment: &str) -> Vec<Arc<Object>> {
        let holders = [enrolment.to_owned(), proposals::holder(enrolment)];
        let receipts = holders.iter().flat_map(|holder| self.receipts(format!("{holder}/")));
        let held = receipts.filter_map(|(receipt, it)| it.filter(|it| is_for(&receipt, it)));
        BTreeMap::from_iter(held.map(|it| (Arc::clone(&it.path), it))).into_values().collect()
    }

    /// Deletes the receipts for data that has been replaced or deleted.
    pub(crate) async fn discard_stale_receipts(&self) -> Result<()> {
        for (receipt, secret) in self.receipts(String::new()) {
            let is_due = secret.as_ref().is_some_and(|secret| is_for(&receipt, secret));
            if !is_due && !proposals::are_awaited(&receipt.document(), Timestamp::now()) {
                let key = Key::new(SHELF, "", &receipt.path);
                let txn = unchanged(Txn::new(), &key, Some(&receipt));
                let txn = unchanged(txn, &Key::new(SECRETS, "", receipt.name()), secret.as_deref());
                self.settle(txn.delete(key.stored())).await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// Adds to `txn` a receipt for the Secret that it stores at `key`, which a node has seen.
    pub(super) fn add_receipt(
        &self,
        txn: Txn,
        enrolment: &str,
        key: &Key,
        secret: &Value,
    ) -> Result<Txn> {
        let receipt = receipt_for(&digest_of_data(secret));
        self.codec.put(txn, &Key::new(SHELF, enrolment, &key.path), &receipt, limits::BODY_BYTES)
    }

    async fn note(&self, enrolment: &str, sent: &Object) -> Result<()> {
        let (key, digest) = (Key::new(SHELF, enrolment, &sent.path), digest_of(sent));
        loop {
            let [receipt, present] = {
                let world = self.world.read();
                [&key, &Key::new(SECRETS, "", &sent.path)].map(|key| world.get(key).cloned())
            };
            // A watch may send data that has been replaced, which must not displace a later receipt.
            let is_present = present
                .is_some_and(|now| now.revision == sent.revision || digest_of(&now) == digest);
            if !is_present || receipt.as_ref().is_some_and(|it| it.document()["digest"] == digest) {
                return Ok(());
            }
            let new = receipt_for(&digest);
            let txn = unchanged(Txn::new(), &key, receipt.as_deref());
            let txn = self.codec.put(txn, &key, &new, limits::BODY_BYTES)?;
            if self.settle(txn).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// The receipts whose paths start with `prefix`, each with its Secret as it is now.
    fn receipts(&self, prefix: String) -> Vec<(Arc<Object>, Option<Arc<Object>>)> {
        let (world, scope) = (self.world.read(), Scope { prefix, node: String::new() });
        let receipts =
            world.shelves.get(SHELF).into_iter().flat_map(|it| it.candidates(&scope, ""));
        let secret = |receipt: &Object| world.get(&Key::new(SECRETS, "", receipt.name())).cloned();
        receipts.map(|receipt| (Arc::clone(receipt), secret(receipt))).collect()
    }
}

fn unchanged(txn: Txn, key: &Key, seen: Option<&Object>) -> Txn {
    match seen {
        Some(seen) => txn.if_modified_at(key.stored(), seen.revision),
        None => txn.if_absent(key.stored()),
    }
}

fn receipt_for(digest: &str) -> Value {
    json!({"version": 1, "digest": digest})
}

fn is_for(receipt: &Object, secret: &Object) -> bool {
    let (receipt, digest) = (receipt.document(), digest_of(secret));
    receipt["digest"] == digest || proposals::include(&receipt, &digest)
}

/// Of the data alone: new labels, a new uid or a new seal rotate nothing.
fn digest_of(secret: &Object) -> String {
    digest_of_data(&secret.document())
}

fn digest_of_data(secret: &Value) -> String {
    authority::digest(crate::reply::encode(&BTreeMap::from_iter(secret.entries("/data"))))
}
