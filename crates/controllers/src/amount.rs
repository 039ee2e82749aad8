//! A number of pods, or a percentage of them.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(from = "Value")]
pub(crate) enum Amount {
    Pods(i64),
    Percent(u32),
}

/// Which way a percentage of pods is made whole.
pub(crate) enum Round {
    Up,
    Down,
}

impl Amount {
    pub(crate) fn read(amount: &Value) -> Option<Self> {
        let percent = || amount.as_str()?.strip_suffix('%')?.parse().ok();
        amount.as_i64().map(Self::Pods).or_else(|| percent().map(Self::Percent))
    }

    /// How many pods that is, of `total`.
    pub(crate) fn of(self, total: i64, round: Round) -> i64 {
        match (self, round) {
            (Self::Pods(pods), _) => pods,
            (Self::Percent(percent), Round::Up) => (total * i64::from(percent) + 99) / 100,
            (Self::Percent(percent), Round::Down) => total * i64::from(percent) / 100,
        }
    }
}

/// One that cannot be read must not hide its whole workload from the controller.
impl From<Value> for Amount {
    fn from(amount: Value) -> Self {
        Self::read(&amount).unwrap_or(Self::Pods(0))
    }
}
