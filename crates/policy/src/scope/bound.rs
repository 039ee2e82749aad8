//! What a scope says of one request, as data that can be printed.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use crate::{Condition, Refusal};

/// How far a rule lets a caller reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Reach {
    Deny,
    /// The node's own objects. A list must select them.
    Own,
    /// The node's own objects, which the server selects.
    Narrow,
    /// Whatever was granted.
    Cluster,
}

/// The rule of a scope that applied to a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// The NodeScope's name. The default scope has none.
    pub scope: Option<Arc<str>>,
    /// The index in its `spec.rules`, unless the defaults applied.
    pub rule: Option<usize>,
    pub reach: Reach,
    /// The node that the caller is held to: empty if its credential has none.
    pub node: String,
    /// In Audit mode it is not, and its conditions are not the permit's.
    pub is_enforced: bool,
    pub conditions: Vec<Condition>,
    /// The pod on the node that refers to the object, if that is what relates them.
    pub through: Option<String>,
}

/// Why a scope refuses, and the remedy. A `rule` is the one that would allow the request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("the credential is bound to no pod on a node; use the token of such a pod")]
    NoNode,
    #[error("a scoped caller never impersonates; let a rule name an account to mint a token for")]
    Impersonation,
    #[error("no scope allows everything; ask about one verb and one resource")]
    Wildcard,
    #[error("the scope denies it; allow it in the account's NodeScope with {0}")]
    Denied(String),
    #[error(
        "no rule names the account; add one for serviceaccounts/token, with namespaces and names"
    )]
    UnnamedAccount,
    /// It is answered as if the object were absent.
    #[error("the object is absent or not the node's; reach others' with {0}")]
    Unrelated(String),
    #[error("it does not select the node's objects; send {selector}, or add the rule {rule}")]
    NoSelector { selector: String, rule: String },
    #[error("only the node's objects can be read, one by one; name one, or add the rule {0}")]
    NoName(String),
    #[error("nothing relates these objects to a node; allow it with {0}")]
    NoRelation(String),
    #[error("it could bring any Secret or volume to the node; allow it with {0}")]
    NeedsCluster(String),
    #[error("the node itself may not do that; add a rule with mutable fields, or {0}")]
    BeyondNode(String),
    #[error(
        "a rule with mutable allows only updates and patches; remove mutable to allow the rest"
    )]
    OnlyUpdates,
    #[error("it is allowed only if {condition}, but {breach}; widen the account's NodeScope")]
    Unmet { condition: Box<Condition>, breach: String },
}

impl Bound {
    pub(crate) fn refuse(self, objection: Objection) -> Refusal {
        Refusal::OutOfScope(Box::new(self), objection)
    }
}

/// Reads as `NodeScope "agent" (spec.rules[1]: Own, on node "a")`.
impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.scope, self.rule) {
            (Some(name), Some(index)) => write!(f, "NodeScope {name:?} (spec.rules[{index}]: ")?,
            (Some(name), None) => write!(f, "NodeScope {name:?} (by default: ")?,
            (None, _) => f.write_str("the default NodeScope (")?,
        }
        write!(f, "{:?}", self.reach)?;
        if !self.node.is_empty() {
            write!(f, ", on node {:?}", self.node)?;
        }
        f.write_str(if self.is_enforced { ")" } else { ", in Audit mode)" })
    }
}
