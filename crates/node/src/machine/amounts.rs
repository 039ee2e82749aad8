//! How much the machine has.

use objects::quantity::Quantity;
use serde_json::{Value, json};

use crate::Settings;
use crate::eviction::Signal;

/// How much there is of all that a pod can request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amounts {
    pub processors: u64,
    /// In bytes.
    pub memory: u64,
    /// Bytes in the file system of the data folder.
    pub storage: u64,
    pub pods: u64,
}

impl Amounts {
    /// What remains once the budget for Secrets and the eviction thresholds are set aside.
    pub(super) fn less_reserves(self, settings: &Settings) -> Self {
        let less = |signal, all: u64| all.saturating_sub(settings.eviction_hard.least(signal, all));
        Self {
            memory: less(Signal::Memory, self.memory).saturating_sub(settings.secret_memory),
            storage: less(Signal::Disk, self.storage),
            ..self
        }
    }

    /// The amount of a resource, in whole units. The node has none of those that it does not know.
    pub(crate) fn units(&self, resource: &str) -> u64 {
        match resource {
            "cpu" => self.processors,
            "memory" => self.memory,
            "ephemeral-storage" => self.storage,
            "pods" => self.pods,
            _ => 0,
        }
    }

    pub(crate) fn of(&self, resource: &str) -> Quantity {
        i64::try_from(self.units(resource)).unwrap_or(i64::MAX).into()
    }

    /// As a Node's status lists it.
    pub(super) fn to_value(self) -> Value {
        json!({
            "cpu": self.processors.to_string(),
            "memory": format!("{}Ki", self.memory / 1024),
            "ephemeral-storage": format!("{}Ki", self.storage / 1024),
            "pods": self.pods.to_string(),
        })
    }
}
