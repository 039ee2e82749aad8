//! Receipts for data that a webhook is shown before it is stored.
//!
//! The write may be a dry run, lose a race, or be refused by that very node, and then be stored by
//! way of another. So the node is charged with what it saw, whatever becomes of the request.

use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use objects::names;
use serde_json::{Value, json};
use store::Txn;

use super::{SECRETS, SHELF, digest_of, digest_of_data, unchanged};
use crate::error::Result;
use crate::limits;
use crate::storage::{Access, Key};

/// How many values are remembered for one node and one name.
const MOST: usize = 16;

/// For this long, a client that keeps proposing the same data costs no write.
const FRESH: SignedDuration = SignedDuration::from_hours(1);

/// How long data may take to be stored: a day from the last time that it was sent.
const AWAITED: SignedDuration = SignedDuration::from_hours(25);

/// What takes the place of the Enrolment's uid in the key.
pub(super) fn holder(enrolment: &str) -> String {
    format!("{enrolment}.proposed")
}

pub(super) fn include(receipt: &Value, digest: &str) -> bool {
    receipt.texts("/digests").any(|own| own == digest)
}

pub(super) fn are_awaited(receipt: &Value, now: Timestamp) -> bool {
    is_within(receipt, AWAITED, now)
}

fn is_within(receipt: &Value, age: SignedDuration, now: Timestamp) -> bool {
    receipt.time("/time").is_some_and(|time| now.duration_since(time) < age)
}

/// The receipt with `digest` in it. No number of others displaces that of the `stored` data.
fn extended(receipt: &Value, digest: &str, stored: Option<&str>, now: Timestamp) -> Value {
    let mut digests = Vec::from_iter(receipt.texts("/digests").filter(|own| *own != digest));
    digests.sort_by_key(|own| Some(*own) != stored);
    digests.truncate(MOST - 1);
    digests.insert(0, digest);
    json!({"version": 1, "digests": digests, "time": now.to_string()})
}

impl Access {
    /// Records that `secret`, which is proposed under `name`, is about to reach a node.
    pub(crate) async fn note_proposed_to(
        &self,
        enrolment: &str,
        name: &str,
        secret: &Value,
    ) -> Result<()> {
        // It has not been validated yet, and nothing is ever stored under such a name.
        if names::dns_subdomain(name).is_err() {
            return Ok(());
        }
        let place = Key::new(SECRETS, self.namespace(), name);
        let key = Key::new(SHELF, &holder(enrolment), &place.path);
        let digest = digest_of_data(secret);
        loop {
            let [receipt, stored] = {
                let world = self.storage.world.read();
                [&key, &place].map(|key| world.get(key).cloned())
            };
            let old = receipt.as_ref().map(|it| it.document()).unwrap_or_default();
            let now = Timestamp::now();
            if include(&old, &digest) && is_within(&old, FRESH, now) {
                return Ok(());
            }
            let new = extended(&old, &digest, stored.as_deref().map(digest_of).as_deref(), now);
            let txn = unchanged(Txn::new(), &key, receipt.as_deref());
            let txn = self.storage.codec.put(txn, &key, &new, limits::BODY_BYTES)?;
            if self.storage.settle(txn).await?.is_some() {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_values_and_the_stored_one_are_kept_and_are_awaited_for_a_day() {
        let start = Timestamp::UNIX_EPOCH;
        let receipt = (0..40)
            .fold(Value::Null, |old, value| extended(&old, &value.to_string(), Some("3"), start));
        let kept = (0..40).filter(|value| include(&receipt, &value.to_string()));
        assert_eq!(Vec::from_iter(kept), Vec::from_iter([3].into_iter().chain(25..40)));
        let is_awaited = |hours| are_awaited(&receipt, start + SignedDuration::from_hours(hours));
        assert_eq!([24, 26].map(is_awaited), [true, false]);
    }
}
