//! ReplicaSet, and its forerunner ReplicationController.

use serde_json::Value;

use super::{at_most, container_columns, long_running, row, selects_own_pods, wide_columns};
use crate::edit::Edit;
use crate::kind::{Kind, ScalePaths, Subresource};
use crate::kinds::pod;
use crate::meta::Meta;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    replicated("apps/v1", "ReplicaSet", "replicasets")
        .short_name("rs")
        .with_wide_columns(wide_columns("/spec/template", "/spec/selector"))
        .with_defaults(defaults)
        .with_validation(|set, old| {
            let spec = set.at("spec").counts(&["replicas", "minReadySeconds"]);
            selects_own_pods(spec);
            long_running(spec.at("template"));
            set.immutable(old, &["spec.selector"]);
        })
}

pub(super) fn replication_controller() -> Kind {
    let selector =
        |controller: &Value| format::or(format::pairs(controller.at("/spec/selector")), NONE);
    replicated("v1", "ReplicationController", "replicationcontrollers")
        .short_name("rc")
        .orphaning_by_default()
        .selectable_or("status.replicas", "0")
        .with_wide_columns(container_columns("/spec/template"))
        .with_wide_columns([Column::new("Selector", selector)])
        .with_defaults(controller_defaults)
        .with_validation(validate_controller)
}

fn replicated(api_version: &str, kind: &str, plural: &str) -> Kind {
    let status = Subresource::status()
        .with_preparation(|set, _, _| super::drop_terminating_replicas(set))
        .with_validation(validate_status);
    row(api_version, kind, plural, "/spec/template")
        .with_columns([
            Column::integer("Desired", "/spec/replicas"),
            Column::integer("Current", "/status/replicas"),
            Column::integer("Ready", "/status/readyReplicas"),
            Column::age(),
        ])
        .with_preparation(|set, _| set.each("/spec/template", pod::prepare_template))
        .with_subresource(Subresource::scale(ScalePaths::of_workloads()))
        .with_subresource(status)
}

fn defaults(set: &mut Value) {
    set.fill("/spec/replicas", 1);
    set.each("/spec/template", pod::template_defaults);
}

fn controller_defaults(controller: &mut Value) {
    defaults(controller);
    for field in ["/spec/selector", "/metadata/labels"] {
        if !controller.has(field) {
            controller.set(field, controller.at("/spec/template/metadata/labels").clone());
        }
    }
}

fn validate_controller(controller: Field, _: Option<&Value>) {
    let spec = controller.at("spec").counts(&["replicas", "minReadySeconds"]);
    let selector = spec.at("selector").required();
    spec.at("template").required().then(|template| {
        let labels = template.at("metadata.labels");
        let matches =
            selector.entries().all(|(key, value)| labels.key(key).value() == value.value());
        labels.ensure(matches, super::MISMATCH);
        long_running(template);
    });
}

fn validate_status(set: Field, _: &Value) {
    let status = set.at("status");
    status.counts(&["observedGeneration", "replicas", "fullyLabeledReplicas"]);
    status.counts(&["readyReplicas", "availableReplicas"]);
    at_most(status, &[("fullyLabeledReplicas", "replicas"), ("readyReplicas", "replicas")]);
    at_most(status, &[("availableReplicas", "replicas"), ("availableReplicas", "readyReplicas")]);
}
