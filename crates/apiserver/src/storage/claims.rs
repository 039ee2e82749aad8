//! Things that only one object may have: a Service's address, a node port, a scoped account.
//!
//! Each has a key of its own, which is written in its holder's transaction. Two holders therefore
//! cannot both commit, also on different servers, and no crash can leak one.

use std::collections::BTreeSet;

use objects::meta::Meta;
use objects::{kind, node_scope};
use serde_json::{Value, json};
use store::Txn;

use super::{Key, Storage};
use crate::catalog::Served;
use crate::reply;

/// No kind has this shelf, so no client sees it.
pub(super) const SHELF: &str = "bulkhead/claims";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    Address(String),
    NodePort(i64),
    /// A service account that a NodeScope names.
    Scoped {
        namespace: String,
        name: String,
    },
}

impl Claim {
    /// What an object holds.
    pub(crate) fn all_of(served: &Served, object: Option<&Value>) -> BTreeSet<Self> {
        if let Some(scope) = object.filter(|_| served.is(kind::OWN_GROUP, node_scope::RESOURCE)) {
            return node_scope::accounts(scope).map(Self::scoped).collect();
        }
        let Some(service) = object.filter(|_| served.is("", "services")) else {
            return BTreeSet::new();
        };
        let addresses = service.texts("/spec/clusterIPs").filter(|&address| address != "None");
        let ports = service.items("/spec/ports").iter().map(|port| port.integer("/nodePort"));
        let ports = ports.chain([service.integer("/spec/healthCheckNodePort")]).flatten();
        addresses
            .map(|address| Self::Address(address.to_owned()))
            .chain(ports.map(Self::NodePort))
            .collect()
    }

    pub(crate) fn scoped((namespace, name): (&str, &str)) -> Self {
        Self::Scoped { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    fn key(&self) -> Key {
        match self {
            Self::Address(address) => Key::new(SHELF, "addresses", address),
            Self::NodePort(port) => Key::new(SHELF, "node-ports", &port.to_string()),
            Self::Scoped { namespace, name } => {
                Key::new(SHELF, "scoped-accounts", &format!("{namespace}:{name}"))
            }
        }
    }
}

impl Storage {
    pub(crate) fn is_claimed(&self, claim: &Claim) -> bool {
        self.world.read().get(&claim.key()).is_some()
    }

    /// The path of the object that has it.
    pub(crate) fn holder_of(&self, claim: &Claim) -> Option<String> {
        Some(self.world.read().get(&claim.key())?.document().text("/holder").to_owned())
    }
}

/// Adds to a write what it takes and what it gives up.
pub(super) fn transfer(
    txn: Txn,
    holder: &Key,
    old: &BTreeSet<Claim>,
    new: &BTreeSet<Claim>,
) -> Txn {
    let txn = old.difference(new).fold(txn, |txn, claim| txn.delete(claim.key().stored()));
    new.difference(old).fold(txn, |txn, claim| {
        let key = claim.key().stored();
        txn.if_absent(key.clone()).put(key, reply::encode(&json!({"holder": holder.path})))
    })
}
