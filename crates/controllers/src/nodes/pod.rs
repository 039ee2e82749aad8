//! What the controller keeps of a pod on a node, and how it evicts one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use objects::meta::Meta;
use objects::placement::{Taint, Toleration};
use serde_json::{Value, json};

use crate::control::{Change, Key, Outline, Patch, Resource, Subject, Write};
use crate::shared::{Pool, Text};

/// Each with its limit, if it has one.
type Tolerations = Box<[(Toleration, Option<Duration>)]>;

#[derive(PartialEq)]
pub(super) struct Pod {
    pub(super) uid: Text,
    pub(super) node: Text,
    pub(super) is_ready: bool,
    is_terminating: bool,
    tolerations: Arc<Tolerations>,
}

impl Pod {
    pub(super) fn outline() -> Outline {
        Outline::of(&[
            "/metadata/deletionTimestamp",
            "/spec/nodeName",
            "/spec/tolerations",
            "/status/conditions/status",
            "/status/conditions/type",
            "/status/phase",
        ])
    }

    /// `None` for one that is on no node, or has ended.
    pub(super) fn read(pod: &Value) -> Option<Self> {
        static TOLERATIONS: Pool<Tolerations> = Pool::new();
        let node = pod.text("/spec/nodeName");
        let tolerations = pod.items("/spec/tolerations").iter().map(|toleration| {
            let limit = toleration.integer("/tolerationSeconds");
            let limit = limit.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0)));
            (Toleration::read(toleration), limit)
        });
        (!node.is_empty() && !objects::pod::is_finished(pod)).then(|| Self {
            uid: pod.uid().into(),
            node: node.into(),
            is_ready: pod.condition_holds("Ready"),
            is_terminating: pod.is_terminating(),
            tolerations: TOLERATIONS.share(pod.at("/spec/tolerations"), tolerations.collect()),
        })
    }

    /// How long it may stay under these taints, unless there is no need to evict it.
    pub(super) fn allowed_stay(&self, taints: impl Iterator<Item = Taint>) -> Option<Duration> {
        let stays = taints.filter_map(|taint| {
            let excuse = self.tolerations.iter().find(|(toleration, _)| toleration.excuses(&taint));
            excuse.map_or(Some(Duration::ZERO), |(_, limit)| *limit)
        });
        stays.min().filter(|_| !self.is_terminating)
    }

    pub(super) fn mark_unready(&self, key: &Key, now: Timestamp) -> Write {
        let message = "The pod's node has stopped sending heartbeats.";
        self.set_condition(key, ["Ready", "False", "NodeNotReady", message], now)
            .noting(Subject::new(Resource::PODS, key, &self.uid).warning("NodeNotReady", message))
    }

    /// The writes, in order. The condition lets a Job tell this from a failure of its own.
    pub(super) fn evict(&self, key: &Key, now: Timestamp) -> [Write; 2] {
        let message = "The pod does not tolerate a NoExecute taint of its node, or no longer does.";
        let event =
            Subject::new(Resource::PODS, key, &self.uid).normal("TaintManagerEviction", message);
        [
            self.set_condition(
                key,
                ["DisruptionTarget", "True", "DeletionByTaintManager", message],
                now,
            ),
            Write::delete(Resource::PODS, key, &self.uid).noting(event),
        ]
    }

    fn set_condition(&self, key: &Key, condition: [&str; 4], now: Timestamp) -> Write {
        let [kind, status, reason, message] = condition;
        let patch = json!({
            "metadata": {"uid": self.uid},
            "status": {"conditions": [{
                "type": kind,
                "status": status,
                "reason": reason,
                "message": message,
                "lastTransitionTime": format!("{now:.0}"),
            }]},
        });
        Write::new(Resource::PODS, key, Change::Status(Patch::Strategic(patch)))
    }
}
