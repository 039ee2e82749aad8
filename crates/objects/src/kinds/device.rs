//! Dynamic resource allocation: devices, their classes, and the claims on them.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::{Field, Seen, labels, metadata};

pub(super) fn kinds() -> [Kind; 4] {
    [class(), claim(), claim_template(), slice()]
}

fn row(kind: &str, plural: &str) -> Kind {
    Kind::row("resource.k8s.io/v1", kind, plural).returned_by_delete().with_columns([Column::age()])
}

fn class() -> Kind {
    row("DeviceClass", "deviceclasses")
        .cluster_scoped()
        .counting_generations()
        .with_preparation(|class, _| class.remove("/spec/extendedResourceName"))
        .with_validation(|class, _| {
            selectors(class.at("spec.selectors"));
            configuration(class.at("spec.config"));
        })
}

fn claim() -> Kind {
    row("ResourceClaim", "resourceclaims")
        .with_columns([Column::new("State", claim_state), Column::age()])
        .with_defaults(|claim| claim.each("/spec", |spec| each_request(spec, request_defaults)))
        .with_preparation(|claim, _| {
            claim.each("/spec", |spec| each_request(spec, drop_request_features))
        })
        .with_validation(|claim, old| validate_claim(claim.immutable(old, &["spec"]).at("spec")))
        .with_subresource(Subresource::status_alone())
}

fn claim_template() -> Kind {
    row("ResourceClaimTemplate", "resourceclaimtemplates")
        .with_defaults(|template| {
            template.each("/spec/spec", |spec| each_request(spec, request_defaults))
        })
        .with_preparation(|template, _| {
            template.each("/spec/spec", |spec| each_request(spec, drop_request_features))
        })
        .with_validation(|template, old| {
            metadata::labels_and_annotations(
                template.immutable(old, &["spec"]).at("spec.metadata"),
            );
            validate_claim(template.at("spec.spec"));
        })
}

fn slice() -> Kind {
    row("ResourceSlice", "resourceslices")
        .cluster_scoped()
        .counting_generations()
        .selectable(&["spec.nodeName", "spec.driver"])
        .with_columns([
            Column::text("Node", "/spec/nodeName"),
            Column::text("Driver", "/spec/driver"),
            Column::text("Pool", "/spec/pool/name"),
            Column::age(),
        ])
        .with_preparation(|slice, _| slice.each("/spec", drop_slice_features))
        .with_validation(validate_slice)
}

fn each_request(spec: &mut Value, visit: fn(&mut Value)) {
    spec.each("/devices/requests/*/exactly", visit);
    spec.each("/devices/requests/*/firstAvailable/*", visit);
}

fn request_defaults(request: &mut Value) {
    request.fill("/tolerations/*/operator", "Equal");
    request.fill("/allocationMode", "ExactCount");
    if request.text("/allocationMode") == "ExactCount" {
        request.fill("/count", 1);
    }
}

/// Drops the fields of features that 1.34 has switched off.
fn drop_request_features(request: &mut Value) {
    request.remove("/capacity");
}

/// Drops the fields of features that 1.34 has switched off.
fn drop_slice_features(spec: &mut Value) {
    spec.remove("/sharedCounters");
    spec.remove("/perDeviceNodeSelection");
    spec.each("/devices/*", |device| {
        if let Some(fields) = device.as_object_mut() {
            fields.retain(|name, _| matches!(name.as_str(), "name" | "attributes" | "capacity"));
        }
        for capacity in
            device.get_mut("capacity").and_then(Value::as_object_mut).into_iter().flatten()
        {
            capacity.1.remove("/requestPolicy");
        }
    });
}

fn selectors(selectors: Field) {
    for selector in selectors.items() {
        selector.at("cel").required().then(|cel| _ = cel.at("expression").required());
    }
}

fn configuration(entries: Field) {
    for entry in entries.items() {
        entry.at("opaque").required().then(|opaque| {
            super::storage::driver_name(opaque.at("driver"));
            opaque.at("parameters").required();
        });
    }
}

fn validate_claim(spec: Field) {
    let wanted = |request: Field| {
        request.at("deviceClassName").required().syntax(names::dns_subdomain);
        request.at("allocationMode").one_of(&["All", "ExactCount"]);
        request.at("count").at_least(1);
        selectors(request.at("selectors"));
    };
    uniquely_named(spec.at("devices.requests"));
    spec.at("devices.constraints").items().for_each(|rule| _ = rule.requires(&["matchAttribute"]));
    for request in spec.at("devices.requests").items() {
        uniquely_named(request.at("firstAvailable"));
        match request.chosen(&["exactly", "firstAvailable"]).count() {
            0 => request.missing("give exactly or firstAvailable"),
            count => {
                _ = request.ensure(count == 1, "exactly and firstAvailable exclude each other")
            }
        }
        request.at("exactly").then(wanted);
        request.at("firstAvailable").items().for_each(wanted);
    }
    configuration(spec.at("devices.config"));
}

fn validate_slice(slice: Field, old: Option<&Value>) {
    slice.immutable(old, &["spec.driver", "spec.nodeName", "spec.pool.name"]);
    let spec = slice.at("spec");
    super::storage::driver_name(spec.at("driver"));
    spec.at("pool.name")
        .required()
        .syntax(|name| name.split('/').try_for_each(names::dns_subdomain));
    spec.at("pool.generation").at_least(0);
    spec.at("pool.resourceSliceCount").at_least(1);
    spec.at("nodeName").syntax(names::dns_subdomain);
    spec.at("nodeSelector").then(labels::node_selector);
    match spec.chosen(&["nodeName", "nodeSelector", "allNodes"]).count() {
        0 => spec.missing("give nodeName, nodeSelector or allNodes"),
        count => {
            _ = spec.ensure(count == 1, "nodeName, nodeSelector and allNodes exclude each other")
        }
    }
    uniquely_named(spec.at("devices"));
}

fn uniquely_named(list: Field) {
    let mut seen = Seen::new();
    list.items().for_each(|item| _ = item.at("name").syntax(names::dns_label).unique(&mut seen));
}

fn claim_state(claim: &Value) -> String {
    let allocated = claim.has("/status/allocation");
    let states = [
        (claim.is_terminating(), "deleted"),
        (!claim.is_terminating() && !allocated, "pending"),
        (allocated, "allocated"),
        (allocated && claim.has("/status/reservedFor"), "reserved"),
    ];
    format::join(states.into_iter().filter_map(|(holds, state)| holds.then_some(state)), ",")
}
