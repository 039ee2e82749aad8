//! The annotations of a pod that the API gives a meaning.

use serde_json::{Value, json};

use super::defaults::each_container;
use crate::edit::Edit;
use crate::meta::Meta;
use crate::names;
use crate::pod::CONTAINER_LISTS;
use crate::validation::{Field, Seen};

const MIRROR: &str = "kubernetes.io/config.mirror";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/";

pub(super) fn validate(annotations: Field, spec: &Value) {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| spec[list].items(""));
    let containers =
        std::cell::LazyCell::new(|| containers.map(|c| c.text("/name")).collect::<Seen>());
    for (key, annotation) in annotations.entries() {
        let text = annotation.text();
        if key == MIRROR {
            annotation.ensure(spec.has("/nodeName"), "a mirror pod needs spec.nodeName");
        } else if key == DELETION_COST {
            let is_plain = text.parse::<i32>().is_ok_and(|cost| cost.to_string() == text);
            annotation.ensure(is_plain, "must be a 32-bit integer");
        } else if let Some(container) = key.strip_prefix(APP_ARMOR) {
            annotation.ensure(containers.contains(container), "the pod has no such container");
            annotation.ensure(text.is_empty() || profile(text).is_some(), PROFILE_RULE);
        } else if key == POD_SECCOMP || key.starts_with(SECCOMP) {
            let annotation = annotations.at(key).holding(annotation.value());
            annotation.ensure(seccomp_profile(text).is_some(), PROFILE_RULE);
            annotation.syntax_of(text.trim_start_matches("localhost/"), names::descending_path);
        }
    }
}

const PROFILE_RULE: &str = "must be runtime/default, unconfined or localhost/NAME";

/// The profile that an annotation names, in the form of the field that superseded it.
fn profile(annotation: &str) -> Option<Value> {
    Some(match annotation {
        "runtime/default" => json!({"type": "RuntimeDefault"}),
        "unconfined" => json!({"type": "Unconfined"}),
        _ => {
            json!({"type": "Localhost", "localhostProfile": annotation.strip_prefix("localhost/")?})
        }
    })
}

fn seccomp_profile(annotation: &str) -> Option<Value> {
    profile(if annotation == "docker/default" { "runtime/default" } else { annotation })
}

/// Where a profile is given both as an annotation and as a field, the two must say the same.
pub(super) fn agree_with_fields(pod: Field) {
    if !pod.has("metadata.annotations") {
        return;
    }
    let agree = |field: Field, key: &str, read: fn(&str) -> Option<Value>| {
        let Some(annotation) = pod.value().annotation(key).filter(|_| field.is_set()) else {
            return;
        };
        let annotated = read(annotation).unwrap_or_default();
        let is_named = annotated.has("/localhostProfile");
        let differs = |name: &&str| {
            (*name == "type" || is_named) && field.at(name).value() != &annotated[name]
        };
        if let Some(name) = ["type", "localhostProfile"].into_iter().find(differs) {
            field.at(name).forbidden(format_args!("must agree with the annotation {key}"));
        }
    };
    let spec = pod.at("spec");
    agree(spec.at("securityContext.seccompProfile"), POD_SECCOMP, seccomp_profile);
    for list in CONTAINER_LISTS.map(|list| spec.at(list)) {
        for container in list.items() {
            let (name, context) = (container.at("name").text(), container.at("securityContext"));
            agree(context.at("seccompProfile"), &format!("{SECCOMP}{name}"), seccomp_profile);
            let own = context.at("appArmorProfile");
            let inherited = own.holding(spec.at("securityContext.appArmorProfile").value());
            agree(own.present().unwrap_or(inherited), &format!("{APP_ARMOR}{name}"), profile);
        }
    }
}

/// Gives each container the AppArmor profile of its annotation, so that nodes need read only fields.
pub(super) fn copy_app_armor_to_fields(pod: &mut Value) {
    let is_annotated =
        pod.entries("/metadata/annotations").any(|(key, _)| key.starts_with(APP_ARMOR));
    if !is_annotated || pod.text("/spec/os/name") == "windows" {
        return;
    }
    const FIELD: &str = "/securityContext/appArmorProfile";
    let (annotations, inherited) =
        (pod.at("/metadata/annotations").clone(), pod["spec"].at(FIELD).clone());
    each_container(pod.make("/spec"), |container| {
        let annotated =
            profile(annotations[format!("{APP_ARMOR}{}", container.text("/name"))].text(""));
        if let Some(annotated) =
            annotated.filter(|found| *found != inherited && !container.has(FIELD))
        {
            container.set(FIELD, annotated);
        }
    });
}

/// The annotations that decided how the pod was started cannot be added, changed or removed.
pub(super) fn validate_update(pod: Field, old: &Value) {
    let (annotations, old) = (pod.at("metadata.annotations"), old.at("/metadata/annotations"));
    let keys = annotations.value().entries("").chain(old.entries("")).map(|(key, _)| key.as_str());
    for key in keys.filter(|key| *key == MIRROR || key.starts_with(APP_ARMOR)).collect::<Seen>() {
        if annotations.key(key).value() != &old[key] {
            annotations
                .key(key)
                .forbidden("cannot be added, changed or removed once the pod exists");
        }
    }
}
