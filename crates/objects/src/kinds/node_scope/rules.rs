//! One rule of a NodeScope. A rule that could not do what it seems to say is refused.

use super::MOST_ITEMS;
use crate::kinds::is_builtin_group;
use crate::meta::Meta;
use crate::names::{self, Syntax, ensure};
use crate::validation::Field;

const MODES: [&str; 4] = ["Deny", "Own", "Narrow", "Cluster"];
const LONGEST_ITEM: usize = 512;

pub(super) fn validate(rule: Field) {
    let sides = [rule.at("read"), rule.at("write")];
    if !sides.iter().any(Field::is_set) {
        sides[0].missing("give read, write or both");
    }
    if rule.has("nonResourceURLs") {
        list(rule.at("nonResourceURLs"), path);
        sides.iter().for_each(|side| _ = side.one_of(&["Deny", "Cluster"]));
        for name in ["apiGroups", "resources", "namespaces", "names", "mutable", "nodeIs"] {
            rule.at(name).absent("a rule is for URLs or for resources, not for both");
        }
        return;
    }
    sides.iter().for_each(|side| _ = side.one_of(&MODES));
    list(rule.at("apiGroups").required(), group);
    list(rule.at("resources").required(), resource);
    list(rule.at("namespaces"), names::dns_label);
    list(rule.at("names"), name);
    list(rule.at("mutable"), pointer);

    let writes = !matches!(sides[1].text(), "" | "Deny");
    if !writes {
        rule.at("mutable").absent("it limits writes, and the rule allows none");
    }
    if writes && rule.value().texts("/resources").any(|it| it == "serviceaccounts/token") {
        rule.at("names").given();
    }
    relation(rule, sides.map(|side| side.text()));
}

fn relation(rule: Field, sides: [&str; 2]) {
    let (node_is, groups) = (rule.at("nodeIs"), || rule.value().texts("/apiGroups"));
    let is_custom = |group: &str| group != "*" && !is_builtin_group(group);
    if !sides.iter().any(|side| matches!(*side, "Own" | "Narrow")) {
        node_is.absent("only Own and Narrow use it");
    } else if !node_is.is_set() {
        if groups().any(is_custom) {
            node_is.missing("say which of these custom resources are the node's own");
        }
    } else if !groups().all(is_custom) {
        node_is.forbidden("it is for custom resources; built-in kinds relate by a fixed table");
    } else {
        list(node_is.at("fields"), field);
        list(node_is.at("labels"), names::qualified_name);
        if node_is.chosen(&["fields", "labels", "pod"]).next().is_none() {
            node_is.missing("give fields, labels or pod");
        }
        if sides.contains(&"Narrow") {
            node_is.at("pod").absent("no selector can say it, so use Own");
        }
    }
}

/// An empty list is refused: to read it as "no limit" would widen the rule.
fn list(list: Field, syntax: Syntax) {
    for item in list.required_if_set().max_items(MOST_ITEMS).items() {
        item.max_bytes(LONGEST_ITEM).syntax(syntax);
    }
}

fn group(text: &str) -> names::Verdict {
    if matches!(text, "" | "*") { Ok(()) } else { names::dns_subdomain(text) }
}

fn resource(text: &str) -> names::Verdict {
    let (resource, subresource) = text.split_once('/').unzip();
    let resource = resource.unwrap_or(text);
    let is_word = |word| names::dns_label(word).is_ok();
    ensure(
        (resource == "*" || is_word(resource)) && subresource.is_none_or(is_word),
        "must be a lowercase plural such as pods or pods/log, or * or */status",
    )
}

fn name(text: &str) -> names::Verdict {
    ensure(!matches!(text, "" | "*"), "must be an object's name; leave names out to mean all")?;
    names::path_segment(text)
}

fn path(text: &str) -> names::Verdict {
    ensure(text == "*" || text.starts_with('/'), "must be a path such as /metrics or /metrics/*")
}

fn pointer(text: &str) -> names::Verdict {
    let is_step = |step: &str| {
        !matches!(step, "" | "*") && step.split('~').skip(1).all(|it| it.starts_with(['0', '1']))
    };
    ensure(
        text.strip_prefix('/').is_some_and(|steps| steps.split('/').all(is_step)),
        "must be a JSON pointer such as /metadata/labels/example.com~1key, where ~1 stands for /",
    )
}

fn field(text: &str) -> names::Verdict {
    let is_step = |step: &str| {
        step.starts_with(|first: char| first.is_ascii_alphabetic())
            && step.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '-'))
    };
    ensure(text.split('.').all(is_step), "must be a path such as spec.nodeName")?;
    ensure(
        !text.starts_with("metadata.ownerReferences"),
        "owner references prove nothing, since the caller can write them",
    )
}
