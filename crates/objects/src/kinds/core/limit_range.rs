//! LimitRange. [`crate::admission::limit_range`] enforces it.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::Kind;
use crate::kinds::resources;
use crate::meta::Meta;
use crate::names;
use crate::quantity::Quantity;
use crate::validation::{Field, Seen};

const LISTS: [&str; 5] = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

pub(super) fn kind() -> Kind {
    Kind::row("v1", "LimitRange", "limitranges")
        .short_name("limits")
        .created_by_update()
        .with_defaults(|range| range.each("/spec/limits/*", defaults))
        .with_validation(|range, _| {
            let mut types = Seen::new();
            for limit in range.at("spec.limits").items() {
                limit.at("type").unique(&mut types);
                validate(limit);
            }
        })
}

fn defaults(limit: &mut Value) {
    for list in limit.as_object_mut().into_iter().flat_map(|lists| lists.values_mut()) {
        resources::round_up(list);
    }
    if limit.text("/type") == "Container" {
        for (list, source) in
            [("/default", "/max"), ("/defaultRequest", "/default"), ("/defaultRequest", "/min")]
        {
            let amounts = limit.at(source).clone();
            resources::fill_from(limit, list, &amounts);
        }
    }
}

fn validate(limit: Field) {
    let kind = limit.at("type").syntax(names::qualified_name);
    if !kind.text().contains('/') {
        kind.among(&["Pod", "Container", "PersistentVolumeClaim"]);
    }
    let is_compute = matches!(kind.text(), "Pod" | "Container");
    let mut names = Seen::new();
    for list in LISTS.map(|list| limit.at(list)) {
        for (name, amount) in list.entries() {
            amount.syntax_of(
                name,
                if is_compute { resources::container_name } else { resources::any_name },
            );
            names.insert(name);
        }
    }
    if kind.text() == "Pod" {
        limit.at("default").absent("only containers get defaults");
        limit.at("defaultRequest").absent("only containers get defaults");
    }
    if kind.text() == "PersistentVolumeClaim"
        && !limit.has("min.storage")
        && !limit.has("max.storage")
    {
        limit.at("limits").missing("give a min or a max for storage");
    }
    names.into_iter().for_each(|name| is_consistent(limit, name));
}

/// For one resource: min, defaultRequest, default and max rise in this order.
fn is_consistent(limit: Field, name: &str) {
    let amount = |list| limit.at(list).key(name).quantity();
    let in_order = |lower, upper, reported| {
        let holds = amount(lower).zip(amount(upper)).is_none_or(|(lower, upper)| lower <= upper);
        limit.at(reported).key(name).ensure(holds, format_args!("{lower} must not exceed {upper}"));
    };
    in_order("min", "max", "min");
    in_order("min", "defaultRequest", "defaultRequest");
    in_order("defaultRequest", "max", "defaultRequest");
    in_order("defaultRequest", "default", "defaultRequest");
    in_order("min", "default", "default");
    in_order("default", "max", "default");
    if !resources::may_overcommit(name) {
        in_order("default", "defaultRequest", "defaultRequest");
    }
    if let Some(ratio) = amount("maxLimitRequestRatio") {
        let millis = |quantity: Quantity| i128::from(quantity.millis());
        let is_reachable = amount("min")
            .zip(amount("max"))
            .is_none_or(|(min, max)| millis(ratio) * millis(min) <= millis(max) * 1000);
        limit.at("maxLimitRequestRatio").key(name).ensure(
            ratio >= Quantity::from(1) && is_reachable,
            "must be from 1 to max divided by min",
        );
    }
}
