//! The rules for the fields that say where a pod may run.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kinds::core::TAINT_EFFECTS;
use crate::names;
use crate::validation::{Field, Seen, labels};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn validate(spec: Field) {
    labels::map(spec.at("nodeSelector"));
    tolerations(spec.at("tolerations"));
    spread(spec.at("topologySpreadConstraints"));

    let mut gates = Seen::new();
    for gate in spec.at("schedulingGates").items() {
        gate.holding(gate.at("name").value()).syntax(names::qualified_name).unique(&mut gates);
    }

    let nodes = spec.at("affinity.nodeAffinity");
    nodes.at(REQUIRED).then(labels::node_selector);
    for preference in nodes.at(PREFERRED).items() {
        preference.at("weight").between(1, 100);
        labels::preferred_node_term(preference.at("preference"));
    }
    for pods in [spec.at("affinity.podAffinity"), spec.at("affinity.podAntiAffinity")] {
        pods.at(REQUIRED).items().for_each(pod_term);
        for preference in pods.at(PREFERRED).items() {
            preference.at("weight").between(1, 100);
            pod_term(preference.at("podAffinityTerm"));
        }
    }
}

/// A list of tolerations.
pub(in crate::kinds) fn tolerations(tolerations: Field) {
    for toleration in tolerations.items() {
        let (operator, effect) = (toleration.at("operator"), toleration.at("effect"));
        let key = toleration.at("key").syntax(names::qualified_name);
        operator
            .ensure(key.is_set() || operator.text() == "Exists", "must be Exists without a key");
        match operator.one_of(&["Equal", "Exists"]).text() {
            "" | "Equal" => operator.syntax_of(toleration.at("value").text(), names::label_value),
            "Exists" => _ = operator.ensure(!toleration.has("value"), "takes no value"),
            _ => {}
        }
        if toleration.has("tolerationSeconds") {
            effect.ensure(effect.text() == "NoExecute", "must be NoExecute with tolerationSeconds");
        }
        effect.one_of(TAINT_EFFECTS);
    }
}

fn pod_term(term: Field) {
    labels::selector(term.at("labelSelector"));
    labels::selector(term.at("namespaceSelector"));
    for namespace in term.at("namespaces").items() {
        term.at("namespace").syntax_of(namespace.text(), names::dns_label);
    }
    label_keys(term);
    term.at("topologyKey").required().or_empty().syntax(names::qualified_name);
}

/// Keys whose values come from the pod's own labels. Once the pod exists they are in the selector
/// too, so only a second mention there is a conflict.
fn label_keys(term: Field) {
    const LISTS: &[&str] = &["matchLabelKeys", "mismatchLabelKeys"];
    for keys in term.chosen(LISTS).map(|list| term.at(list)) {
        if term.has("labelSelector") {
            keys.each_syntax(names::qualified_name);
        } else {
            keys.forbidden("needs a labelSelector");
        }
    }
    let Some(matching) = term.at("matchLabelKeys").present() else { return };
    let mut mentions = BTreeMap::<&str, usize>::new();
    let (fixed, expressions) =
        (term.at("labelSelector.matchLabels"), term.at("labelSelector.matchExpressions"));
    for key in
        fixed.entries().map(|(key, _)| key).chain(expressions.items().map(|e| e.at("key").text()))
    {
        *mentions.entry(key).or_default() += 1;
    }
    let mismatching: Seen = term.at("mismatchLabelKeys").items().map(|key| key.text()).collect();
    for (index, key) in matching.items().enumerate() {
        if mentions.get(key.text()) > Some(&1) {
            term.item(index).holding(key.value()).invalid("is in labelSelector too");
        }
        key.ensure(!mismatching.contains(key.text()), "is in mismatchLabelKeys too");
    }
}

fn spread(constraints: Field) {
    let mut first_of_pair = BTreeMap::new();
    for (index, constraint) in constraints.items().enumerate() {
        constraint.at("maxSkew").at_least(1);
        let key = constraint.at("topologyKey").required().text();
        let action =
            constraint.at("whenUnsatisfiable").one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        if let Some(earlier) = first_of_pair.insert((key, action.text()), index) {
            let pair = constraints.item(earlier);
            pair.at("{topologyKey, whenUnsatisfiable}").holding(&Value::Null).duplicate();
        }
        constraint.at("minDomains").at_least(1).then(|domains| {
            domains
                .ensure(action.text() == "DoNotSchedule", "needs whenUnsatisfiable: DoNotSchedule");
        });
        constraint.at("nodeAffinityPolicy").one_of(&["Honor", "Ignore"]);
        constraint.at("nodeTaintsPolicy").one_of(&["Honor", "Ignore"]);
        label_keys(constraint);
        labels::selector(constraint.at("labelSelector"));
    }
}
