//! Deployment.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    at_most, collisions_only_grow, long_running, ready_column, row, selects_own_pods, wide_columns,
};
use crate::edit::Edit;
use crate::kind::{Kind, ScalePaths, Subresource, Write, next_generation};
use crate::kinds::pod;
use crate::meta::Meta;
use crate::table::Column;
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    row("apps/v1", "Deployment", "deployments", "/spec/template")
        .short_name("deploy")
        .with_columns([
            ready_column(),
            Column::integer("Up-to-date", "/status/updatedReplicas").typed("string"),
            Column::integer("Available", "/status/availableReplicas").typed("string"),
            Column::age(),
        ])
        .with_wide_columns(wide_columns("/spec/template", "/spec/selector"))
        .with_defaults(|deployment| deployment.each("/spec", defaults))
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::scale(ScalePaths::of_workloads()))
        .with_subresource(
            Subresource::status().with_preparation(prepare_status).with_validation(validate_status),
        )
}

fn defaults(spec: &mut Value) {
    spec.fill("/replicas", 1);
    spec.fill("/revisionHistoryLimit", 10);
    spec.fill("/progressDeadlineSeconds", 600);
    spec.fill("/strategy/type", "RollingUpdate");
    if spec.text("/strategy/type") == "RollingUpdate" {
        spec.fill("/strategy/rollingUpdate", Map::new());
        spec.fill("/strategy/rollingUpdate/maxSurge", "25%");
        spec.fill("/strategy/rollingUpdate/maxUnavailable", "25%");
    }
    spec.each("/template", pod::template_defaults);
}

fn prepare(deployment: &mut Value, write: Write) {
    deployment.each("/spec/template", pod::prepare_template);
    // Annotations are copied to the ReplicaSets, so the controller has to act on them.
    const ANNOTATIONS: &str = "/metadata/annotations";
    if let Some(old) = write.old.filter(|old| old.at(ANNOTATIONS) != deployment.at(ANNOTATIONS)) {
        next_generation(deployment, old);
    }
}

fn prepare_status(deployment: &mut Value, old: &Value, _: Timestamp) {
    deployment.copy("/metadata/labels", old);
    super::drop_terminating_replicas(deployment);
}

fn validate(deployment: Field, old: Option<&Value>) {
    let spec = deployment.immutable(old, &["spec.selector"]);
    let spec = spec.at("spec");
    spec.counts(&[
        "replicas",
        "minReadySeconds",
        "revisionHistoryLimit",
        "progressDeadlineSeconds",
    ]);
    selects_own_pods(spec);
    long_running(spec.at("template"));

    let deadline = spec.at("progressDeadlineSeconds");
    deadline.ensure(
        deadline.integer() > spec.at("minReadySeconds").integer(),
        "must exceed minReadySeconds",
    );

    let rolling = spec.at("strategy.rollingUpdate");
    match spec
        .at("strategy")
        .holding(spec.at("strategy.type").value())
        .one_of(&["Recreate", "RollingUpdate"])
        .text()
    {
        "Recreate" => _ = rolling.absent("the strategy Recreate does not roll"),
        "RollingUpdate" => {
            let (surge, unavailable) =
                (rolling.at("maxSurge").pods(), rolling.at("maxUnavailable").share_of_pods());
            let moves =
                [surge, unavailable].iter().any(|pods| pods.count_or_percent().unwrap_or(0) != 0);
            unavailable.ensure(moves, "must not be 0 when maxSurge is 0");
        }
        _ => {}
    }
}

fn validate_status(deployment: Field, old: &Value) {
    let status = deployment.at("status");
    status.counts(&["observedGeneration", "replicas", "updatedReplicas", "readyReplicas"]);
    status.counts(&["availableReplicas", "unavailableReplicas"]);
    at_most(status, &[("updatedReplicas", "replicas"), ("readyReplicas", "replicas")]);
    at_most(status, &[("availableReplicas", "replicas"), ("availableReplicas", "readyReplicas")]);
    collisions_only_grow(deployment, old);
}
