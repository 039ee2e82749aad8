//! What every object has: its metadata, and often conditions.

use serde_json::Value;

use super::{Field, Seen, labels};
use crate::meta::Meta;
use crate::names::{self, Syntax};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// An object's `metadata`, and its change from the old one.
pub(crate) fn object(metadata: Field, old: Option<&Value>, name_syntax: Syntax, namespaced: bool) {
    name(metadata, name_syntax);
    if namespaced {
        metadata.at("namespace").required().syntax(names::dns_label);
    } else {
        metadata.at("namespace").absent("this kind does not live in a namespace");
    }
    metadata.at("generation").at_least(0);
    labels_and_annotations(metadata);
    owners(metadata.at("ownerReferences"));
    finalizers(metadata.at("finalizers"), old);
    metadata.immutable(old, &["name", "namespace", "uid", "creationTimestamp"]);
    metadata.immutable(old, &["deletionTimestamp", "deletionGracePeriodSeconds"]);
}

fn name(metadata: Field, syntax: Syntax) {
    if let Some(prefix) = metadata.at("generateName").present() {
        // A generated suffix will follow, so the prefix may end in a dash.
        let stem = prefix.text().strip_suffix('-').filter(|stem| !stem.is_empty());
        if let Err(rule) = stem.map_or_else(|| syntax(prefix.text()), |s| syntax(&format!("{s}a")))
        {
            prefix.invalid(rule);
        }
    }
    let name = metadata.at("name");
    if name.is_empty() {
        name.missing("give a name or a generateName");
    } else if let Err(rule) = syntax(name.text()).and_then(|()| names::path_segment(name.text())) {
        name.invalid(rule);
    }
}

/// The part of metadata that templates have too.
pub(crate) fn labels_and_annotations(metadata: Field) {
    labels::map(metadata.at("labels"));
    annotations(metadata.at("annotations"));
}

/// A map of annotations.
pub(crate) fn annotations(annotations: Field) {
    let mut bytes = 0;
    for (key, value) in annotations.entries() {
        annotations.syntax_of(key, names::annotation_key);
        bytes += key.len() + value.text().len();
    }
    if bytes > MAX_ANNOTATION_BYTES {
        annotations.too_long(MAX_ANNOTATION_BYTES);
    }
}

/// The API reports faults in owner references without their index.
fn owners(references: Field) {
    let owners = references.value().items("");
    for owner in owners.iter().map(|owner| references.holding(owner)) {
        let api_version = owner.at("apiVersion");
        let text = api_version.text();
        let version = text.split_once('/').map_or(text, |(_, version)| version);
        api_version.ensure(!version.is_empty() && !version.contains('/'), "must name a version");
        for name in ["kind", "name", "uid"] {
            owner.at(name).ensure(!owner.at(name).is_empty(), "must not be empty");
        }
        owner.ensure(text != "v1" || owner.at("kind").text() != "Event", "Events own nothing");
    }
    let controllers = owners.iter().filter(|owner| owner.flag("/controller")).count();
    references.ensure(controllers <= 1, "only one owner may be the controller");
}

fn finalizers(finalizers: Field, old: Option<&Value>) {
    let all = || finalizers.value().texts("");
    all().for_each(|finalizer| finalizers.syntax_of(finalizer, names::qualified_name));
    let has = |wanted| all().any(|finalizer| finalizer == wanted);
    finalizers.ensure(
        !(has("orphan") && has("foregroundDeletion")),
        "orphan and foregroundDeletion exclude each other",
    );
    if let Some(old) = old.filter(|old| old.has("/deletionTimestamp")) {
        let known: Seen = old.texts("/finalizers").collect();
        if let Some(added) = all().find(|finalizer| !known.contains(finalizer)) {
            finalizers.forbidden(format_args!("{added:?} cannot be added during deletion"));
        }
    }
}

/// On most built-in kinds a finalizer is a standard one, or says whose it is.
pub(crate) fn prefixed_finalizer(finalizer: Field) {
    let name = finalizer.text();
    finalizer.ensure(
        name.contains('/') || matches!(name, "kubernetes" | "orphan" | "foregroundDeletion"),
        "must start with a domain, as in example.com/cleanup",
    );
}

/// A list of conditions in the standard form.
pub(crate) fn conditions(conditions: Field) {
    let is_reason = |text: &str| {
        let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.ends_with(word)
            && text.chars().all(|c| word(c) || c == ',' || c == ':')
    };
    let mut types = Seen::new();
    for condition in conditions.items() {
        condition.at("type").unique(&mut types).syntax(names::qualified_name);
        condition.at("status").one_of(&["True", "False", "Unknown"]);
        condition.at("observedGeneration").at_least(0);
        condition.at("lastTransitionTime").required();
        condition.at("reason").required().max_bytes(1024).then(|reason| {
            reason.ensure(is_reason(reason.text()), "must be a word such as NotReady");
        });
        condition.at("message").max_bytes(32 << 10);
    }
}
