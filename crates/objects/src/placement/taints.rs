//! Taints, and the tolerations that excuse them.

use std::fmt;

use serde_json::{Value, json};

use crate::meta::Meta;

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const CORDONED: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    key: String,
    value: String,
    effect: String,
}

impl Taint {
    pub fn read(taint: &Value) -> Self {
        let [key, value, effect] = ["/key", "/value", "/effect"].map(|at| taint.text(at).into());
        Self { key, value, effect }
    }

    pub fn not_ready() -> Self {
        Self::no_schedule(NOT_READY)
    }

    pub fn cordoned() -> Self {
        Self::no_schedule(CORDONED)
    }

    fn no_schedule(key: &str) -> Self {
        Self { key: key.into(), value: String::new(), effect: "NoSchedule".into() }
    }

    /// The taint as a node's spec lists it.
    pub fn to_value(&self) -> Value {
        let mut taint = json!({"key": self.key, "effect": self.effect});
        if !self.value.is_empty() {
            taint["value"] = json!(self.value);
        }
        taint
    }

    /// Whether it has the key and the effect of `other`. A node cannot have both.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }

    /// Adds it to a node's taints, unless they have one like it.
    pub fn add_to(&self, taints: &mut Vec<Value>) {
        if !taints.iter().any(|own| Self::read(own).is_like(self)) {
            taints.push(self.to_value());
        }
    }

    /// Whether it keeps pods out, rather than only discouraging them.
    pub fn forbids(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

/// Describes a node that the taint keeps a pod from. The value is left out, as the pod's owner may
/// have no right to read nodes.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            NOT_READY => f.write_str("not ready"),
            CORDONED => f.write_str("cordoned"),
            key => write!(f, "with untolerated taint {key}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Toleration {
    /// An empty key or effect stands for any.
    pattern: Taint,
    any_value: bool,
}

impl Toleration {
    pub fn read(toleration: &Value) -> Self {
        Self { pattern: Taint::read(toleration), any_value: toleration["operator"] == "Exists" }
    }

    pub fn excuses(&self, taint: &Taint) -> bool {
        let Taint { key, value, effect } = &self.pattern;
        (key.is_empty() || *key == taint.key)
            && (effect.is_empty() || *effect == taint.effect)
            && (self.any_value || *value == taint.value)
    }
}
