//! What a node may do: [`rules`] is the table, and [`checks`] are its conditions.
//! [`stock`] is where stock Kubernetes holds a node less tightly.
//!
//! The rest is the [`Index`] that they consult. [`pods`] and [`volumes`] link each node to what its
//! pods use, [`enrolments`] says whose credentials count, and [`network`] who has which address.

mod checks;
mod enrolments;
mod network;
mod pods;
mod rules;
pub(crate) mod stock;
mod volumes;

use std::collections::HashMap;

pub(crate) use checks::{check_event, check_token};
pub use enrolments::{Lapse, Proof};
use objects::enrolment::{ENROLMENTS, GROUP, REVOCATIONS};
use objects::meta::Meta;
use objects::volumes::local;
pub(crate) use pods::{Pods, Use};
pub(crate) use rules::{
    LEASE_NAMESPACE, LONGEST_TOKEN_SECONDS, dialler, invited, is_bounded, own_node, own_status,
    rule,
};
use serde_json::Value;

use crate::{Identity, Narrowed, Rules};

/// The resources that a node reads by name if they are its own, and only then.
const ATTACHMENTS: (&str, &str) = ("storage.k8s.io", "volumeattachments");
const SLICES: (&str, &str) = ("resource.k8s.io", "resourceslices");
const REQUESTS: (&str, &str) = ("certificates.k8s.io", "certificatesigningrequests");

/// What the rules depend on, apart from pods.
#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(crate) enrolments: enrolments::Enrolments,
    pub(crate) network: network::Network,
    pub(crate) volumes: volumes::Volumes,
    attachments: Owners,
    slices: Owners,
    requests: Owners,
    /// The released folders that each node is to delete.
    discards: Owners,
}

/// The node that each object of one resource belongs to.
#[derive(Debug, Default)]
struct Owners(HashMap<String, String>);

impl Index {
    /// Records that a cluster-scoped object now reads as `object`, or is gone.
    pub(crate) fn apply(
        &mut self,
        rules: Rules,
        resource: (&str, &str),
        name: &str,
        object: Option<&Value>,
    ) -> Narrowed {
        let placed_on = || object.map(|object| object.text("/spec/nodeName"));
        match resource {
            (GROUP, ENROLMENTS) => return self.enrolments.set(name, object),
            (GROUP, REVOCATIONS) => return self.enrolments.revoke(name),
            ("", "persistentvolumes") => {
                // No stream depends on it.
                self.discards.set(name, object.and_then(local::discarding_node));
                // It still names its claim, but a later claim of that name is a stranger to it.
                let is_let_go =
                    |it: &Value| matches!(it.text("/status/phase"), "Released" | "Failed");
                return self.volumes.set(name, object.filter(|it| rules.serve(is_let_go(it))));
            }
            ATTACHMENTS => return self.attachments.set(name, placed_on()),
            SLICES => return self.slices.set(name, placed_on()),
            REQUESTS => {
                let asker = object.map(|request| {
                    Identity::new(request.text("/spec/username"), request.texts("/spec/groups"))
                });
                return self.requests.set(name, asker.as_ref().and_then(Identity::as_node));
            }
            ("", "nodes") => self.network.set_node(name, object),
            (GROUP, "addresspools") => self.network.set_pool(name, object),
            _ => {}
        }
        Narrowed::Nobody
    }
}

impl Owners {
    fn set(&mut self, name: &str, node: Option<&str>) -> Narrowed {
        let old = match node.filter(|node| !node.is_empty()) {
            Some(node) => self.0.insert(name.to_owned(), node.to_owned()),
            None => self.0.remove(name),
        };
        old.filter(|old| Some(&**old) != node).map_or(Narrowed::Nobody, Narrowed::Node)
    }

    fn is_of(&self, node: &str, name: &str) -> bool {
        self.0.get(name).is_some_and(|owner| owner == node)
    }
}
