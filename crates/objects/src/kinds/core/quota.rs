//! ResourceQuota. [`crate::admission::quota`] enforces it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::kinds::resources;
use crate::meta::Meta;
use crate::table::{Column, format};
use crate::validation::{Field, labels};

const SCOPES: &[&str] = &[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

pub(super) fn kind() -> Kind {
    Kind::row("v1", "ResourceQuota", "resourcequotas")
        .short_name("quota")
        .returned_by_delete()
        .with_columns([
            Column::new("Request", |quota| usage(quota, false)),
            Column::new("Limit", |quota| usage(quota, true)),
            Column::age(),
        ])
        .with_defaults(|quota| {
            ["/spec/hard", "/status/hard", "/status/used"]
                .iter()
                .for_each(|list| quota.each(list, resources::round_up));
        })
        .with_validation(validate)
        .with_subresource(Subresource::status().with_validation(|quota, _| {
            amounts(quota.at("status.hard"));
            amounts(quota.at("status.used"));
        }))
}

fn amounts(list: Field) {
    for (name, amount) in list.entries() {
        amount.syntax_of(name, resources::quota_name);
        resources::amount(name, amount);
    }
}

fn validate(quota: Field, old: Option<&Value>) {
    let spec = quota.at("spec");
    amounts(spec.at("hard"));
    let listed = spec.at("scopes");
    scopes(listed, listed.value().texts(""), spec.at("hard"));
    let as_set = |scopes: &'_ Value| scopes.texts("").map(str::to_owned).collect::<BTreeSet<_>>();
    let is_same = old.is_none_or(|old| as_set(old.at("/spec/scopes")) == as_set(listed.value()));
    listed.ensure(is_same, "field is immutable");

    // The API reports these without an index.
    let expressions = spec.at("scopeSelector.matchExpressions");
    let each =
        || expressions.value().items("").iter().map(|expression| expressions.holding(expression));
    scopes(
        expressions,
        each().map(|expression| expression.at("scopeName").text()),
        spec.at("hard"),
    );
    for expression in each() {
        let operator = expression.at("operator").among(&["In", "NotIn", "Exists", "DoesNotExist"]);
        let scope = expression.at("scopeName").among(SCOPES).text();
        if SCOPES.contains(&scope) && !scope.ends_with("Class") {
            operator.among(&["Exists"]);
        }
        match (operator.text(), expression.at("values")) {
            ("Exists" | "DoesNotExist", values) => {
                _ = values.ensure(values.is_empty(), "this operator takes none")
            }
            (operator, values) => labels::set_operands(operator, values),
        }
    }
    listed.value().items("").iter().for_each(|scope| _ = listed.holding(scope).among(SCOPES));
}

/// The scopes do not exclude each other, and each can apply to every standard resource in `hard`.
fn scopes<'v>(place: Field, scopes: impl Iterator<Item = &'v str>, hard: Field) {
    let scopes: BTreeSet<_> = scopes.filter(|scope| SCOPES.contains(scope)).collect();
    for scope in &scopes {
        let applies = |name: &str| match *scope {
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => {
                matches!(name, "persistentvolumeclaims" | "requests.storage")
            }
            _ => name == "pods" || name.ends_with("cpu") || name.ends_with("memory"),
        };
        for (name, _) in hard.entries().filter(|(name, _)| resources::is_standard_in_quota(name)) {
            place.ensure(applies(name), format_args!("the scope {scope} cannot limit {name}"));
        }
        let opposite = scope.strip_prefix("Not").filter(|opposite| scopes.contains(opposite));
        place.ensure(opposite.is_none(), format_args!("{scope} is given with its opposite"));
    }
}

fn usage(quota: &Value, of_limits: bool) -> String {
    let entries =
        quota.entries("/status/hard").filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let entry = |(name, hard): (&String, &Value)| {
        format!(
            "{name}: {}/{}",
            quota["status"]["used"][name].as_str().unwrap_or("0"),
            hard.text("")
        )
    };
    format::join(entries.map(entry), ", ")
}
