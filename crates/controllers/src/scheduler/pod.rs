//! What the scheduler keeps of a pod: much while it waits, and little once it is placed.

use std::sync::Arc;

use jiff::Timestamp;
use objects::meta::Meta;
use objects::placement::{Demand, NodeChoice, Taint, Toleration};
use serde_json::Value;

use super::NAME;
use super::affinity::{Presence, Spread};
use super::node::Node;
use super::storage::Use;
use crate::control::Outline;
use crate::shared::{Pool, Text};

pub(super) enum Pod {
    Waiting(Box<Waiting>),
    Placed { node: Text, placed: Placed },
}

/// A pod on a node, whoever put it there. It counts until it has ended or is gone.
#[derive(PartialEq)]
pub(super) struct Placed {
    pub(super) uid: Text,
    pub(super) demand: Arc<Demand>,
    pub(super) presence: Presence,
    pub(super) claims: Box<[Use]>,
}

/// A pod that is ours to place.
#[derive(PartialEq)]
pub(super) struct Waiting {
    pub(super) uid: String,
    pub(super) resource_version: String,
    pub(super) priority: i64,
    pub(super) created: Option<Timestamp>,
    pub(super) presence: Presence,
    pub(super) spreads: Vec<Spread>,
    pub(super) demand: Arc<Demand>,
    pub(super) choice: NodeChoice,
    pub(super) claims: Box<[Use]>,
    tolerations: Vec<Toleration>,
    /// A hard constraint that this scheduler does not evaluate, and so cannot promise to keep.
    pub(super) unsupported: Option<&'static str>,
    /// The message of its `PodScheduled=False` condition.
    pub(super) reported: Option<String>,
}

impl Pod {
    pub(super) fn outline() -> Outline {
        Outline::of(&[
            "/metadata/creationTimestamp",
            "/metadata/deletionTimestamp",
            "/metadata/labels",
            "/spec/affinity",
            "/spec/containers/ports/hostIP",
            "/spec/containers/ports/hostPort",
            "/spec/containers/ports/protocol",
            "/spec/containers/resources/requests",
            "/spec/initContainers/ports",
            "/spec/initContainers/resources/requests",
            "/spec/initContainers/restartPolicy",
            "/spec/nodeName",
            "/spec/nodeSelector",
            "/spec/overhead",
            "/spec/priority",
            "/spec/resourceClaims",
            "/spec/resources",
            "/spec/schedulerName",
            "/spec/schedulingGates",
            "/spec/tolerations",
            "/spec/topologySpreadConstraints",
            "/spec/volumes/ephemeral",
            "/spec/volumes/name",
            "/spec/volumes/persistentVolumeClaim",
            "/status/conditions/message",
            "/status/conditions/status",
            "/status/conditions/type",
            "/status/phase",
        ])
    }

    /// `None` for a pod that neither takes room nor is to be placed now.
    pub(super) fn read(pod: &Value) -> Option<Self> {
        if objects::pod::is_finished(pod) {
            return None;
        }
        static DEMANDS: Pool<Demand> = Pool::new();
        let demand = DEMANDS.share(pod.at("/spec/containers"), Demand::read(pod));
        let (uid, claims) = (pod.uid(), Use::read_all(pod));
        let node = pod.text("/spec/nodeName");
        if !node.is_empty() {
            let placed = Placed { uid: uid.into(), demand, claims, presence: Presence::read(pod) };
            return Some(Self::Placed { node: node.into(), placed });
        }
        let ours = matches!(pod.text("/spec/schedulerName"), NAME | "");
        if !ours || pod.is_terminating() || !pod.items("/spec/schedulingGates").is_empty() {
            return None;
        }
        let condition = pod.condition("PodScheduled").filter(|it| it["status"] == "False");
        Some(Self::Waiting(Box::new(Waiting {
            uid: uid.into(),
            resource_version: pod.resource_version().into(),
            priority: pod.integer("/spec/priority").unwrap_or(0),
            created: pod.time("/metadata/creationTimestamp"),
            presence: Presence::read(pod),
            spreads: Spread::read_all(pod),
            demand,
            claims,
            choice: NodeChoice::read(pod),
            tolerations: pod.items("/spec/tolerations").iter().map(Toleration::read).collect(),
            unsupported: pod.has("/spec/resourceClaims/0").then_some("resource claims"),
            reported: condition.map(|condition| condition.text("/message").into()),
        })))
    }
}

impl Waiting {
    pub(super) fn untolerated<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Taint> {
        node.taints.iter().filter(|taint| !self.tolerations.iter().any(|it| it.excuses(taint)))
    }
}
