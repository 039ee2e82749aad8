//! What the controller keeps of a StatefulSet.

use std::ops::Range;

use objects::children::stateful_set;
use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SETS;
use crate::workloads::blueprint::{Blueprint, Fingerprint};
use crate::workloads::family::Owner;
use crate::workloads::strategy::Strategy;

pub(super) type StatefulSet = Owner<SetState>;

#[derive(PartialEq)]
pub(super) struct SetState {
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) ordinals: Range<i64>,
    pub(super) is_parallel: bool,
    pub(super) claim_templates: Vec<String>,
    pub(super) claims_go_with_set: bool,
    pub(super) claims_go_when_scaled: bool,
    pub(super) template: Fingerprint,
    pub(super) blueprint: Blueprint,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_ready_seconds: i64,
    pub(super) update_strategy: Strategy,
    #[serde(skip)]
    pub(super) revision_history_limit: usize,
}

#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) current_replicas: i64,
    pub(super) updated_replicas: i64,
    pub(super) current_revision: String,
    pub(super) update_revision: String,
}

impl SetState {
    /// Whether the pod of this ordinal is below the partition, and so stays at the current revision.
    pub(super) fn holds_back(&self, ordinal: i64) -> bool {
        let rolling = self.spec.update_strategy.rolling();
        rolling.is_some_and(|rolling| ordinal < self.ordinals.start + rolling.partition)
    }
}

pub(super) fn stateful_set(set: &Value) -> Option<StatefulSet> {
    let retention = set.at("/spec/persistentVolumeClaimRetentionPolicy");
    // Here alone the API allows a negative limit, which keeps everything.
    let limit = set.integer("/spec/revisionHistoryLimit").and_then(|limit| limit.try_into().ok());
    let spec = Spec::deserialize(&set["spec"]).ok()?;
    let templates = set.items("/spec/volumeClaimTemplates").iter();
    let state = SetState {
        spec: Spec { revision_history_limit: limit.unwrap_or(usize::MAX), ..spec },
        status: Status::deserialize(&set["status"]).unwrap_or_default(),
        ordinals: stateful_set::ordinals(set),
        is_parallel: set.text("/spec/podManagementPolicy") == "Parallel",
        claim_templates: templates.map(|template| template.name().into()).collect(),
        claims_go_with_set: retention["whenDeleted"] == "Delete",
        claims_go_when_scaled: retention["whenScaled"] == "Delete",
        template: Fingerprint::of(set.at("/spec/template")),
        blueprint: Blueprint::of_owner(SETS, set),
    };
    Owner::read(SETS, set, state)
}
