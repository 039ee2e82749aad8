//! Pod, and the pod templates that workloads carry.
//!
//! The node makes files, mounts and processes out of these fields, so their validation also protects it.

mod annotations;
mod columns;
mod container;
mod defaults;
mod environment;
mod prepare;
mod probe;
mod projection;
mod requirements;
mod scheduling;
mod security;
mod spec;
mod status;
mod update;
mod volume;
mod volume_source;
mod warnings;

pub(super) use defaults::{driver_defaults, template_defaults};
pub(super) use prepare::prepare_template;
pub(super) use requirements::overhead;
pub(super) use scheduling::tolerations;
use serde_json::Value;
pub(super) use volume_source::{Holder, source as volume_source};
pub(super) use warnings::template_warnings;

use crate::kind::{Kind, SelectableField, Subresource};
use crate::meta::Meta;
use crate::validation::{Field, metadata};

pub(super) fn kind() -> Kind {
    let (binding, eviction) = (Some(("", "v1", "Binding")), Some(("policy", "v1", "Eviction")));
    let stream =
        |name, options| Subresource::command(name, &["create", "get"], Some(("", "v1", options)));
    Kind::row("v1", "Pod", "pods")
        .short_name("po")
        .category("all")
        .counting_generations()
        .returned_by_delete()
        .selectable(&["spec.nodeName", "spec.restartPolicy", "spec.schedulerName"])
        .selectable(&["spec.serviceAccountName", "status.phase", "status.podIP"])
        .selectable(&["status.nominatedNodeName"])
        .selectable_or("spec.hostNetwork", "false")
        .with_field(SelectableField::at("spec.host", "/spec/nodeName".to_owned(), ""))
        .with_columns(columns::columns())
        .with_wide_columns(columns::wide_columns())
        .with_defaults(defaults::pod_defaults)
        .with_preparation(prepare::pod)
        .with_validation(validate)
        .with_warnings(|pod, found| template_warnings(pod, "", found))
        .with_subresource(stream("attach", "PodAttachOptions"))
        .with_subresource(Subresource::command("binding", &["create"], binding))
        .with_subresource(
            Subresource::part("ephemeralcontainers")
                .with_preparation(prepare::ephemeral_containers)
                .with_validation(update::ephemeral_containers),
        )
        .with_subresource(Subresource::command("eviction", &["create"], eviction))
        .with_subresource(stream("exec", "PodExecOptions"))
        .with_subresource(Subresource::command("log", &["get"], None))
        .with_subresource(stream("portforward", "PodPortForwardOptions"))
        .with_subresource(
            Subresource::part("resize")
                .with_preparation(prepare::resize)
                .with_validation(update::resize),
        )
        .with_subresource(
            Subresource::status()
                .with_preparation(prepare::status)
                .with_validation(status::validate),
        )
}

fn validate(pod: Field, old: Option<&Value>) {
    validate_content(pod);
    match old {
        Some(old) => update::plain(pod, old),
        None => {
            pod.at("spec.ephemeralContainers")
                .absent("add them to a running pod, with kubectl debug");
            if pod.has("spec.schedulingGates") {
                pod.at("spec.nodeName")
                    .absent("a pod with scheduling gates cannot have a node yet");
            }
            annotations::agree_with_fields(pod);
        }
    }
}

/// What holds for a pod at any time, beyond what holds for a template.
fn validate_content(pod: Field) {
    let spec = pod.at("spec");
    annotations::validate(pod.at("metadata.annotations"), spec.value());
    spec::validate(spec, Some(pod.value()));
    for list in ["containers", "initContainers"] {
        spec.at(list).items().for_each(container::image_is_trimmed);
    }
    if !spec.has("serviceAccountName") {
        for volume in spec.at("volumes").items() {
            for source in volume.at("projected.sources").items() {
                source.at("serviceAccountToken").absent("the pod has no serviceAccountName");
            }
        }
    }
}

/// Checks the pod template of a workload.
pub(super) fn validate_template(template: Field) {
    // The API reports a template's labels and annotations as if they were not under `metadata`.
    let metadata = template.holding(template.value().at("/metadata"));
    metadata::labels_and_annotations(metadata);
    annotations::validate(metadata.at("annotations"), template.at("spec").value());
    spec::validate(template.at("spec"), None);
    template.at("spec.ephemeralContainers").absent("only a running pod can have them");
    annotations::agree_with_fields(template);
}
