//! Questions about identity and access. They are created, answered and never stored.

use serde_json::Value;

use crate::kind::Kind;
use crate::meta::Meta;
use crate::names;
use crate::validation::{Field, labels};

pub(super) fn kinds() -> [Kind; 6] {
    let identity = |kind, plural| Kind::row("authentication.k8s.io/v1", kind, plural).unstored();
    let access = |kind, plural| Kind::row("authorization.k8s.io/v1", kind, plural).unstored();
    [
        identity("SelfSubjectReview", "selfsubjectreviews").cluster_scoped(),
        identity("TokenReview", "tokenreviews").cluster_scoped(),
        access("LocalSubjectAccessReview", "localsubjectaccessreviews").with_validation(local),
        access("SelfSubjectAccessReview", "selfsubjectaccessreviews")
            .cluster_scoped()
            .with_validation(|review, _| question(review)),
        access("SelfSubjectRulesReview", "selfsubjectrulesreviews").cluster_scoped(),
        access("SubjectAccessReview", "subjectaccessreviews")
            .cluster_scoped()
            .with_validation(about_another),
    ]
}

fn question(review: Field) {
    let (resource, url) =
        (review.at("spec.resourceAttributes"), review.at("spec.nonResourceAttributes"));
    resource.ensure(resource.is_set() || url.is_set(), "give this or nonResourceAttributes");
    url.ensure(!(resource.is_set() && url.is_set()), "cannot be given with resourceAttributes");
    resource.at("fieldSelector").then(|fields| selector(fields, |key| _ = key.required()));
    resource.at("labelSelector").then(|labels| {
        selector(labels, |key| _ = key.syntax(names::qualified_name));
        for requirement in labels.at("requirements").items() {
            requirement.at("values").each_syntax(names::label_value);
        }
    });

    // The server may have stamped the review as it stamps any new object.
    let stamped = ["namespace", "uid", "creationTimestamp", "managedFields"];
    let metadata = review.at("metadata");
    let is_bare = metadata.entries().all(|(key, _)| stamped.contains(&key));
    metadata.ensure(is_bare, "a review is not stored, so it takes no metadata");
}

fn selector(selector: Field, key: fn(Field)) {
    match (selector.at("rawSelector").present(), selector.at("requirements").present()) {
        (Some(raw), Some(_)) => raw.invalid("cannot be given with requirements"),
        (None, None) => selector.at("requirements").missing("give these or rawSelector"),
        _ => {}
    }
    for requirement in selector.at("requirements").items() {
        key(requirement.at("key"));
        labels::set_operands(requirement.at("operator").text(), requirement.at("values"));
    }
}

fn about_another(review: Field, _: Option<&Value>) {
    question(review);
    let names_someone = review.has("spec.user") || review.has("spec.groups");
    review.at("spec.user").ensure(names_someone, "give a user, groups or both");
}

fn local(review: Field, _: Option<&Value>) {
    about_another(review, None);
    review.at("spec.resourceAttributes").then(|resource| {
        let namespace = resource.at("namespace");
        namespace
            .ensure(namespace.text() == review.value().namespace(), "must be the review's own");
    });
    review.at("spec.nonResourceAttributes").then(|url| url.invalid("URLs have no namespace"));
}
