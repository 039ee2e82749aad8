//! The Secrets and ConfigMaps that pods draw on.
//!
//! `shared` follows each one with a single watch, however many pods use it. [`Contents`] is what
//! one pod's sources hold at one moment, and [`budget`] bounds the Secrets among them.

pub mod budget;
mod shared;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) use self::shared::{Subscriptions, Watches};
use crate::Confidential;

/// The keys and values of a Secret or ConfigMap.
pub type Data = BTreeMap<String, Confidential>;

pub(crate) fn bytes_in(data: &Data) -> usize {
    data.values().map(|value| value.expose().len()).sum()
}

/// A source's data, `None` if it does not exist, or why it cannot be read.
pub type Reading = Result<Option<Arc<Data>>, String>;

/// Names a source within a pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Secret(String),
    ConfigMap(String),
}

impl Key {
    /// The Secret of this name.
    pub fn secret(name: &str) -> Self {
        Self::Secret(name.to_owned())
    }

    /// The ConfigMap of this name.
    pub fn config_map(name: &str) -> Self {
        Self::ConfigMap(name.to_owned())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(formatter, "secret {name:?}"),
            Self::ConfigMap(name) => write!(formatter, "configmap {name:?}"),
        }
    }
}

/// What a pod's sources hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(pub BTreeMap<Key, Reading>);

impl Contents {
    /// Only a Secret shows this, since a checkpoint may have stood in for a ConfigMap.
    pub(crate) fn have_come_from_the_server(&self) -> bool {
        self.0.iter().any(|(key, reading)| matches!(key, Key::Secret(_)) && reading.is_ok())
    }

    /// All of a source's data. `optional` excuses its absence, never a failure to read it.
    pub(crate) fn all(
        &self,
        source: &Key,
        optional: Option<bool>,
    ) -> Result<Option<&Data>, String> {
        match self.0.get(source) {
            Some(Ok(Some(data))) => Ok(Some(data)),
            Some(Err(reason)) => Err(format!("{source} cannot be read: {reason}")),
            _ if optional == Some(true) => Ok(None),
            _ => Err(format!("{source} not found")),
        }
    }

    /// One value of a source.
    pub(crate) fn one(
        &self,
        source: &Key,
        key: &str,
        optional: Option<bool>,
    ) -> Result<Option<&Confidential>, String> {
        match self.all(source, optional)?.and_then(|data| data.get(key)) {
            None if optional != Some(true) => Err(format!("{source} has no key {key:?}")),
            value => Ok(value),
        }
    }
}
