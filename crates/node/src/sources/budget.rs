//! The memory that the node gives to Secrets, and each pod's part of it. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Contents, Key};
use crate::container::resources;
use crate::pod::Pod;
use crate::volumes::projection;

/// Bytes, by the name of the Secret.
pub type Sizes = BTreeMap<String, u64>;

/// A number of bytes to share out. Clones draw on the same ones.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: u64,
    taken: Arc<Mutex<u64>>,
}

impl Budget {
    /// Nothing is taken yet.
    pub fn new(limit: u64) -> Self {
        Self { limit, taken: Arc::default() }
    }

    /// A share that begins with `bytes`, whether or not they are left.
    pub(super) fn share(&self, bytes: u64) -> Share {
        *self.taken.lock() += bytes;
        Share { budget: self.clone(), bytes }
    }
}

/// Part of a [`Budget`], which goes back when it is dropped.
#[derive(Debug)]
pub(super) struct Share {
    budget: Budget,
    bytes: u64,
}

impl Share {
    /// Whether it could be done. Shrinking always can.
    pub(super) fn resize(&mut self, bytes: u64) -> bool {
        let mut taken = self.budget.taken.lock();
        let after = *taken - self.bytes + bytes;
        let fits = bytes <= self.bytes || after <= self.budget.limit;
        if fits {
            (*taken, self.bytes) = (after, bytes);
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// What one pod's Secrets take of the node's budget.
#[derive(Debug)]
pub struct Allowance {
    budget: Budget,
    shares: BTreeMap<String, Share>,
}

impl Allowance {
    /// `held` is what an earlier agent granted, and is granted again: the files are there.
    pub fn new(budget: &Budget, held: Sizes) -> Self {
        // No Secret comes near this, and it keeps the sums of a damaged record from overflowing.
        let share = |(name, bytes): (String, u64)| (name, budget.share(bytes.min(1 << 40)));
        Self { budget: budget.clone(), shares: held.into_iter().map(share).collect() }
    }

    /// What it holds now.
    pub fn sizes(&self) -> Sizes {
        self.shares.iter().map(|(name, share)| (name.clone(), share.bytes)).collect()
    }

    /// Grows to hold the Secrets in `sources`. Those that do not fit are put back to what the pod
    /// was `given` before, and the reason is returned.
    pub fn fit(&mut self, pod: &Pod, sources: &mut Contents, given: &Contents) -> Option<String> {
        let mut shortage = None;
        for (name, bytes) in projection::secret_sizes(pod, sources) {
            let key = Key::secret(&name);
            let share = self.shares.entry(name).or_insert_with(|| self.budget.share(0));
            if !share.resize(bytes.max(share.bytes)) {
                let [bytes, limit] = [bytes, self.budget.limit].map(resources::size);
                let reason = format!(
                    "{key} needs {bytes}, and less is left of the {limit} that the node has for \
                     Secrets (--secret-memory)"
                );
                let earlier = given.0.get(&key).cloned();
                sources.0.insert(key, earlier.unwrap_or_else(|| Err(reason.clone())));
                shortage.get_or_insert(reason);
            }
        }
        shortage
    }

    /// Shrinks to `sources`, once the volumes hold nothing else. Until then they may hold more:
    /// the files of a Secret that was deleted stay.
    pub fn settle(&mut self, pod: &Pod, sources: &Contents) {
        let sizes = projection::secret_sizes(pod, sources);
        for (name, share) in &mut self.shares {
            share.resize(sizes.get(name).map_or(0, |bytes| share.bytes.min(*bytes)));
        }
    }
}
