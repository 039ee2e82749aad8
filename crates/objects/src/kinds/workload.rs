//! The kinds that make pods from a template, and the rules that they share.

mod cron_job;
mod daemon_set;
mod deployment;
mod job;
mod job_policy;
mod job_status;
mod replica_set;
mod stateful_set;

use serde_json::Value;

use super::pod;
use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::{Field, labels};

pub(super) fn kinds() -> [Kind; 9] {
    [
        controller_revision(),
        cron_job::kind(),
        daemon_set::kind(),
        deployment::kind(),
        job::kind(),
        pod_template(),
        replica_set::kind(),
        replica_set::replication_controller(),
        stateful_set::kind(),
    ]
}

/// The row of a workload whose pod template is at `template`.
fn row(api_version: &str, kind: &str, plural: &str, template: &'static str) -> Kind {
    let path = format!("{}.", template[1..].replace('/', "."));
    Kind::row(api_version, kind, plural).category("all").counting_generations().with_warnings(
        move |workload, found| pod::template_warnings(workload.at(template), &path, found),
    )
}

fn pod_template() -> Kind {
    let labels = |template: &Value| {
        format::or(format::pairs(template.at("/template/metadata/labels")), NONE)
    };
    let mut row = row("v1", "PodTemplate", "podtemplates", "/template")
        .returned_by_delete()
        .with_columns(
            container_columns("/template").into_iter().chain([Column::new("Pod Labels", labels)]),
        )
        .with_defaults(|template| template.each("/template", pod::template_defaults))
        .with_preparation(|template, _| template.each("/template", pod::prepare_template))
        .with_validation(|template, _| pod::validate_template(template.at("template")));
    row.categories.clear();
    row
}

fn controller_revision() -> Kind {
    let controller = |revision: &Value| {
        let Some(owner) = revision.controller() else { return NONE.to_owned() };
        let group = owner.text("/apiVersion").split_once('/').map(|(group, _)| format!(".{group}"));
        let kind = owner.text("/kind").to_lowercase();
        format!("{kind}{}/{}", group.unwrap_or_default(), owner.text("/name"))
    };
    Kind::row("apps/v1", "ControllerRevision", "controllerrevisions")
        .with_columns([
            Column::new("Controller", controller),
            Column::integer("Revision", "/revision").typed("string"),
            Column::age(),
        ])
        .with_validation(|revision, old| {
            if old.is_none() {
                revision
                    .at("data")
                    .required()
                    .then(|data| _ = data.ensure(data.value().is_object(), "must be an object"));
            }
            revision.counts(&["revision"]).immutable(old, &["data"]);
        })
}

/// The names and the images of the containers in the template at `template`.
fn container_columns(template: &'static str) -> [Column; 2] {
    [("Containers", "/name"), ("Images", "/image")].map(|(name, field)| {
        Column::new(name, move |workload| {
            let containers = workload.at(template).items("/spec/containers");
            format::join(containers.iter().map(|container| container.text(field)), ",")
        })
    })
}

/// What `-o wide` adds for most workloads, given where the spec with the template is.
fn wide_columns(template: &'static str, selector: &'static str) -> [Column; 3] {
    let [containers, images] = container_columns(template);
    let selector =
        move |workload: &Value| format::or(format::selector(workload.at(selector)), NONE);
    [containers, images, Column::new("Selector", selector)]
}

/// `ready/wanted`.
fn ready_column() -> Column {
    Column::new("Ready", |workload| {
        let count = |pointer| workload.integer(pointer).unwrap_or(0);
        format!("{}/{}", count("/status/readyReplicas"), count("/spec/replicas"))
    })
}

/// The selector is given, is not empty, and matches the template's labels.
fn selects_own_pods(spec: Field) {
    narrow_selector(spec.at("selector").required());
    matches_template(spec);
}

fn narrow_selector(selector: Field) {
    labels::selector(selector);
    let is_empty = selector.is_set() && selector.entries().next().is_none();
    selector.ensure(!is_empty, "must not be empty, which would select every pod");
}

/// Clients know this fault by its words.
const MISMATCH: &str = "`selector` does not match template `labels`";

fn matches_template(spec: Field) {
    let (selector, labels) = (spec.at("selector"), spec.at("template.metadata.labels"));
    match labels::selects(selector.value(), labels.value()) {
        Some(matches) => _ = labels.ensure(matches, MISMATCH),
        None => selector.invalid("must be a valid label selector"),
    }
}

/// The template of pods that are meant to run for ever.
fn long_running(template: Field) {
    pod::validate_template(template);
    template.at("spec.restartPolicy").one_of(&["Always"]);
    template
        .at("spec.activeDeadlineSeconds")
        .absent("this workload's pods run until they are replaced");
}

/// Status counts of which the first may not exceed the second.
fn at_most(status: Field, pairs: &[(&str, &str)]) {
    for (part, whole) in pairs {
        let holds = status.at(part).integer() <= status.at(whole).integer();
        status.at(part).ensure(holds, format_args!("must not exceed {whole}"));
    }
}

/// Names are derived from the collision count, so it never goes back.
fn collisions_only_grow(workload: Field, old: &Value) {
    let count = workload.at("status.collisionCount").at_least(0);
    let before = old.integer("/status/collisionCount");
    count.ensure(count.value().as_i64() >= before, "must not decrease");
}

/// The counts of a Deployment or ReplicaSet. Terminating pods are a feature that 1.34 has switched off.
fn drop_terminating_replicas(workload: &mut Value) {
    workload.remove("/status/terminatingReplicas");
}
