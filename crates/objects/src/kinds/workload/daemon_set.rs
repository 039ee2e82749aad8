//! DaemonSet.

use serde_json::{Map, Value};

use super::{collisions_only_grow, long_running, row, wide_columns};
use crate::edit::Edit;
use crate::kind::{Kind, Subresource, Write};
use crate::kinds::pod;
use crate::meta::Meta;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::{Field, labels};

/// Counts the changes of the template. Stock's controller labels pods with it.
const TEMPLATE_GENERATION: &str = "/metadata/annotations/deprecated.daemonset.template.generation";

pub(super) fn kind() -> Kind {
    let nodes =
        |set: &Value| format::or(format::pairs(set.at("/spec/template/spec/nodeSelector")), NONE);
    row("apps/v1", "DaemonSet", "daemonsets", "/spec/template")
        .short_name("ds")
        .with_columns([
            Column::integer("Desired", "/status/desiredNumberScheduled"),
            Column::integer("Current", "/status/currentNumberScheduled"),
            Column::integer("Ready", "/status/numberReady"),
            Column::integer("Up-to-date", "/status/updatedNumberScheduled"),
            Column::integer("Available", "/status/numberAvailable"),
            Column::new("Node Selector", nodes),
            Column::age(),
        ])
        .with_wide_columns(wide_columns("/spec/template", "/spec/selector"))
        .with_defaults(|set| {
            // On stock, whoever creates the set comes to manage this annotation.
            if !set.has(TEMPLATE_GENERATION) {
                set.set(TEMPLATE_GENERATION, "0");
            }
            set.each("/spec", defaults);
        })
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(
            Subresource::status()
                .with_preparation(|set, old, _| set.copy(TEMPLATE_GENERATION, old))
                .with_validation(validate_status),
        )
}

fn defaults(spec: &mut Value) {
    spec.fill("/revisionHistoryLimit", 10);
    spec.fill("/updateStrategy/type", "RollingUpdate");
    if spec.text("/updateStrategy/type") == "RollingUpdate" {
        spec.fill("/updateStrategy/rollingUpdate", Map::new());
    }
    let unavailable = i64::from(spec.text("/updateStrategy/type") == "RollingUpdate");
    spec.fill("/updateStrategy/rollingUpdate/maxUnavailable", unavailable);
    spec.fill("/updateStrategy/rollingUpdate/maxSurge", 0);
    spec.each("/template", pod::template_defaults);
}

fn prepare(set: &mut Value, write: Write) {
    set.each("/spec/template", pod::prepare_template);
    let before = write.old.unwrap_or(set).text(TEMPLATE_GENERATION).parse().unwrap_or(0_i64);
    let changed = write.old.is_some_and(|old| old.at("/spec/template") != set.at("/spec/template"));
    set.set(TEMPLATE_GENERATION, before.saturating_add(changed.into()).max(1).to_string());
}

fn validate(set: Field, old: Option<&Value>) {
    let spec = set.at("spec").counts(&["minReadySeconds", "revisionHistoryLimit"]);
    let (selector, labels) = (spec.at("selector"), spec.at("template.metadata.labels"));
    super::narrow_selector(selector);
    labels
        .ensure(labels::selects(selector.value(), labels.value()) != Some(false), super::MISMATCH);
    long_running(spec.at("template"));
    set.immutable(old, &["spec.selector"]);

    let strategy = spec.at("updateStrategy");
    if strategy.holding(strategy.at("type").value()).one_of(&["RollingUpdate", "OnDelete"]).text()
        == "RollingUpdate"
    {
        let rolling = strategy.at("rollingUpdate");
        let (surge, unavailable) = (rolling.at("maxSurge"), rolling.at("maxUnavailable"));
        match [surge, unavailable]
            .map(|pods| pods.share_of_pods().count_or_percent().unwrap_or(0) != 0)
        {
            [true, true] => surge.invalid("must be 0 unless maxUnavailable is 0"),
            [false, false] => unavailable.missing("must not be 0 when maxSurge is 0"),
            _ => {}
        }
    }
}

fn validate_status(set: Field, old: &Value) {
    let status = set.at("status");
    status.counts(&["observedGeneration", "currentNumberScheduled", "desiredNumberScheduled"]);
    status.counts(&["updatedNumberScheduled", "numberMisscheduled", "numberReady"]);
    status.counts(&["numberAvailable", "numberUnavailable"]);
    collisions_only_grow(set, old);
}
