//! How a workload replaces its pods, and at what pace.

use serde::Deserialize;

use crate::amount::{Amount, Round};

/// The pace of a rolling update.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
    pub(super) partition: i64,
}

impl RollingUpdate {
    /// How many of `total` pods may be extra, and how many unavailable. One of the two is positive,
    /// or nothing could ever be replaced.
    pub(super) fn allowance(&self, total: i64, unavailable: Round) -> (i64, i64) {
        let resolve = |amount: Option<Amount>, round| amount.map_or(0, |it| it.of(total, round));
        match (resolve(self.max_surge, Round::Up), resolve(self.max_unavailable, unavailable)) {
            (0, 0) => (0, 1),
            both => both,
        }
    }
}

/// How a workload replaces its pods.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

impl Strategy {
    /// `None` for `Recreate` and `OnDelete`.
    pub(super) fn rolling(&self) -> Option<&RollingUpdate> {
        (self.r#type == "RollingUpdate").then_some(&self.rolling_update)
    }
}
