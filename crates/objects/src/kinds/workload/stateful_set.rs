//! StatefulSet.

use serde_json::{Map, Value, json};

use super::{
    at_most, collisions_only_grow, container_columns, long_running, ready_column, row,
    selects_own_pods,
};
use crate::edit::Edit;
use crate::kind::{Kind, ScalePaths, Subresource, Write};
use crate::kinds::pod;
use crate::kinds::storage::claim;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::validation::{Field, Seen};

pub(super) fn kind() -> Kind {
    row("apps/v1", "StatefulSet", "statefulsets", "/spec/template")
        .short_name("sts")
        // Its pods' host names start with its name.
        .named_by(names::dns_label)
        .with_columns([ready_column(), Column::age()])
        .with_wide_columns(container_columns("/spec/template"))
        .with_defaults(|set| set.each("/spec", defaults))
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::scale(ScalePaths::of_workloads()))
        .with_subresource(Subresource::status().with_validation(validate_status))
}

fn defaults(spec: &mut Value) {
    spec.fill("/replicas", 1);
    spec.fill("/revisionHistoryLimit", 10);
    spec.fill("/podManagementPolicy", "OrderedReady");
    spec.each("/updateStrategy", |strategy| {
        if !strategy.has("/type") {
            strategy.set("/type", "RollingUpdate");
            strategy.fill("/rollingUpdate", Map::new());
        }
        if strategy.text("/type") == "RollingUpdate" {
            strategy.fill("/rollingUpdate/partition", 0);
        }
    });
    spec.fill("/persistentVolumeClaimRetentionPolicy", Map::new());
    spec.fill("/persistentVolumeClaimRetentionPolicy/whenDeleted", "Retain");
    spec.fill("/persistentVolumeClaimRetentionPolicy/whenScaled", "Retain");
    spec.each("/template", pod::template_defaults);
    spec.each("/volumeClaimTemplates/*", |template| {
        template.set("/apiVersion", "v1");
        template.set("/kind", "PersistentVolumeClaim");
        claim::defaults(template);
    });
}

fn prepare(set: &mut Value, _: Write) {
    set.each("/spec/template", pod::prepare_template);
    set.remove("/spec/updateStrategy/rollingUpdate/maxUnavailable");
}

fn validate(set: Field, old: Option<&Value>) {
    let spec = set.at("spec").counts(&["replicas", "minReadySeconds", "ordinals.start"]);
    spec.at("podManagementPolicy").among(&["OrderedReady", "Parallel"]);
    spec.at("persistentVolumeClaimRetentionPolicy.whenDeleted").one_of(&["Retain", "Delete"]);
    spec.at("persistentVolumeClaimRetentionPolicy.whenScaled").one_of(&["Retain", "Delete"]);
    let strategy = spec.at("updateStrategy");
    let rolling = strategy.at("rollingUpdate");
    match strategy.holding(strategy.at("type").value()).among(&["RollingUpdate", "OnDelete"]).text()
    {
        "RollingUpdate" => _ = rolling.counts(&["partition"]),
        "OnDelete" => _ = rolling.ensure(!rolling.is_set(), "the strategy OnDelete does not roll"),
        _ => {}
    }
    selects_own_pods(spec);
    long_running(spec.at("template").holding(&template_with_claims(spec.value())));

    let Some(old) = old else {
        spec.at("serviceName").unless_empty().syntax(names::dns_label);
        spec.at("volumeClaimTemplates")
            .items()
            .for_each(|claim| claim::validate_spec(claim.at("spec")));
        return;
    };
    let fixed = ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"];
    if fixed.iter().any(|name| spec.at(name).value() != &old["spec"][name]) {
        // Clients know this fault by its opening words.
        spec.forbidden(format_args!(
            "updates to statefulset spec for fields other than its replicas, template and policies \
             are forbidden: {fixed:?} cannot change"
        ));
    }
}

/// The template as its pods will have it: each claim is a volume, in place of any of its name.
fn template_with_claims(spec: &Value) -> Value {
    let claims: Seen = spec.items("/volumeClaimTemplates").iter().map(Meta::name).collect();
    let of_claims = claims
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let own = spec
        .items("/template/spec/volumes")
        .iter()
        .filter(|volume| !claims.contains(volume.text("/name")));
    let mut template = spec["template"].clone();
    template.set("/spec/volumes", of_claims.chain(own.cloned()).collect::<Value>());
    template
}

fn validate_status(set: Field, old: &Value) {
    let status = set.at("status");
    status.counts(&["observedGeneration", "replicas", "readyReplicas", "currentReplicas"]);
    status.counts(&["updatedReplicas", "availableReplicas"]);
    at_most(
        status,
        &[
            ("readyReplicas", "replicas"),
            ("currentReplicas", "replicas"),
            ("updatedReplicas", "replicas"),
        ],
    );
    at_most(status, &[("availableReplicas", "replicas"), ("availableReplicas", "readyReplicas")]);
    collisions_only_grow(set, old);
}
