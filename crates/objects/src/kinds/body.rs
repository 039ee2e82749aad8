//! Bodies of requests that are not objects: the commands sent to subresources, and options.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::validation::{Field, metadata};

/// The row for a request body that is no resource of its own: a TokenRequest, a Scale or
/// the like. It has a schema, defaults and validation. Building it is not free: keep it.
pub fn body(group: &str, version: &str, kind: &str) -> Option<Kind> {
    let row = |api_version| Kind::row(api_version, kind, "").unstored();
    Some(match (group, version, kind) {
        ("", "v1", "Binding") => binding(),
        ("authentication.k8s.io", "v1", "TokenRequest") => row("authentication.k8s.io/v1")
            .with_defaults(|request| request.fill("/spec/expirationSeconds", 3600))
            .with_validation(token_request),
        ("autoscaling", "v1", "Scale") => row("autoscaling/v1").with_validation(scale),
        ("policy", "v1", "Eviction") => row("policy/v1").with_validation(|eviction, _| {
            delete_options(eviction.holding(eviction.value().at("/deleteOptions")), None);
        }),
        ("bulkhead.dev", "v1", "NodeCertificate") => super::enrolment::certificate(),
        ("bulkhead.dev", "v1", "SecretExposure") => row("bulkhead.dev/v1"),
        (_, _, "DeleteOptions") => row("v1").with_validation(delete_options),
        _ => return None,
    })
}

/// Binding, which is also served as a resource.
pub(super) fn binding() -> Kind {
    Kind::row("v1", "Binding", "bindings").unstored().with_validation(|binding, _| {
        binding.at("target.kind").one_of(&["Node"]);
        binding.at("target.name").required();
    })
}

fn token_request(request: Field, _: Option<&Value>) {
    token_lifetime(request.at("spec.expirationSeconds"));
}

/// A token lasts from ten minutes to 2^32 seconds.
pub(super) fn token_lifetime(seconds: Field) {
    seconds.between(600, 1 << 32);
}

fn scale(scale: Field, _: Option<&Value>) {
    metadata::labels_and_annotations(scale.at("metadata"));
    scale.at("spec.replicas").at_least(0);
}

fn delete_options(options: Field, _: Option<&Value>) {
    options.at("propagationPolicy").one_of(&["Foreground", "Background", "Orphan"]).then(
        |policy| {
            policy
                .ensure(!options.has("orphanDependents"), "cannot be given with orphanDependents");
        },
    );
    let dry_run = options.at("dryRun");
    dry_run.value().items("").iter().for_each(|stage| _ = dry_run.holding(stage).one_of(&["All"]));
}
