//! Labels, and the selectors that match them.

use serde_json::Value;

use super::Field;
use crate::meta::Meta;
use crate::names;
use crate::selector::LabelSelector;

/// A map of labels. The API reports a bad entry at the map itself.
pub(crate) fn map(labels: Field) {
    for (key, value) in labels.value().entries("") {
        labels.syntax_of(key, names::qualified_name);
        labels.syntax_of(value.text(""), names::label_value);
    }
}

/// A label selector: `matchLabels` and `matchExpressions`.
pub(crate) fn selector(selector: Field) {
    map(selector.at("matchLabels"));
    for expression in selector.at("matchExpressions").items() {
        let (operator, values) = (expression.at("operator"), expression.at("values"));
        operator.among(&["In", "NotIn", "Exists", "DoesNotExist"]);
        set_operands(operator.text(), values);
        expression.at("key").syntax(names::qualified_name);
        values.each_syntax(names::label_value);
    }
}

/// Operators that compare need values, and those that test for presence take none.
pub(crate) fn set_operands(operator: &str, values: Field) {
    match operator {
        "In" | "NotIn" if values.is_empty() => values.missing("In and NotIn need values"),
        "Exists" | "DoesNotExist" => _ = values.absent("Exists and DoesNotExist take no values"),
        _ => {}
    }
}

/// Whether a label selector matches a map of labels; `None` if it is malformed.
pub(crate) fn selects(selector: &Value, labels: &Value) -> Option<bool> {
    Some(LabelSelector::from_value(selector).ok()?.matches_map(labels))
}

/// A selector of nodes: terms, of which any must hold.
pub(crate) fn node_selector(selector: Field) {
    selector.at("nodeSelectorTerms").required().items().for_each(node_selector_term);
}

/// One term of a selector of nodes.
pub(crate) fn node_selector_term(term: Field) {
    for expression in term.at("matchExpressions").items() {
        node_expression(expression);
        expression.at("values").each_syntax(names::label_value);
    }
    term.at("matchFields").items().for_each(node_field);
}

/// A term that only expresses a preference, where values that no label can have are tolerated.
pub(crate) fn preferred_node_term(term: Field) {
    term.at("matchExpressions").items().for_each(node_expression);
    term.at("matchFields").items().for_each(node_field);
}

fn node_expression(expression: Field) {
    let (operator, values) = (expression.at("operator"), expression.at("values"));
    operator.among(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    set_operands(operator.text(), values);
    if matches!(operator.text(), "Gt" | "Lt") && values.len() != 1 {
        values.missing("Gt and Lt need exactly one value");
    }
    expression.at("key").syntax(names::qualified_name);
}

fn node_field(expression: Field) {
    let (operator, values) = (expression.at("operator"), expression.at("values"));
    operator.among(&["In", "NotIn"]);
    if matches!(operator.text(), "In" | "NotIn") && values.len() != 1 {
        values.missing("a field is compared with exactly one value");
    }
    if expression.at("key").among(&["metadata.name"]).text() == "metadata.name" {
        values.each_syntax(names::dns_subdomain);
    }
}
