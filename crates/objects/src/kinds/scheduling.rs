//! The kinds that bear on where and whether pods run: priorities, runtimes and disruption budgets.

use serde_json::Value;

use super::pod;
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::validation::{Field, labels, metadata};

const HIGHEST_USER_PRIORITY: i64 = 1_000_000_000;

/// The priority classes that every cluster has, with their values.
pub const SYSTEM_PRIORITY_CLASSES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

pub(super) fn kinds() -> [Kind; 3] {
    [priority_class(), runtime_class(), disruption_budget()]
}

fn priority_class() -> Kind {
    Kind::row("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
        .cluster_scoped()
        .short_name("pc")
        .with_columns([
            Column::integer("Value", "/value"),
            Column::flag("Global-Default", "/globalDefault"),
            Column::age(),
            Column::text("PreemptionPolicy", "/preemptionPolicy"),
        ])
        .with_defaults(|class| class.fill("/preemptionPolicy", "PreemptLowerPriority"))
        .with_preparation(|class, _| class.set("/metadata/generation", 1))
        .with_validation(validate_priority)
}

fn validate_priority(class: Field, old: Option<&Value>) {
    let (name, value) = (class.value().name(), class.at("value"));
    class.at("preemptionPolicy").required().one_of(&["PreemptLowerPriority", "Never"]);
    class.immutable(old, &["preemptionPolicy"]);
    if old.is_some_and(|old| &old["value"] != value.value()) {
        value.forbidden("may not be changed; pods have copied it");
    } else if name.starts_with("system-") {
        if !SYSTEM_PRIORITY_CLASSES.contains(&(name, value.integer())) || class.has("globalDefault")
        {
            class.at("metadata.name").forbidden("names that start with system- are reserved");
        }
    } else if value.integer() > HIGHEST_USER_PRIORITY {
        value.forbidden(format_args!("values above {HIGHEST_USER_PRIORITY} are reserved"));
    }
}

fn runtime_class() -> Kind {
    Kind::row("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
        .cluster_scoped()
        .created_by_update()
        .updated_only_by_version()
        .with_any_finalizers()
        .with_columns([Column::text("Handler", "/handler"), Column::age()])
        .with_validation(|class, old| {
            class.immutable(old, &["handler"]).at("handler").syntax(names::dns_label);
            pod::overhead(class.at("overhead").holding(class.at("overhead.podFixed").value()));
            labels::map(class.at("scheduling.nodeSelector"));
            let tolerations = class.at("scheduling.tolerations");
            // The API repeats the last step of this path.
            pod::tolerations(tolerations.at("tolerations").holding(tolerations.value()));
            tolerations.distinct_items();
        })
}

fn disruption_budget() -> Kind {
    let bound = |name, field: &'static str| {
        Column::new(name, move |budget| match &budget["spec"][field] {
            Value::Null => "N/A".to_owned(),
            Value::String(percentage) => percentage.clone(),
            count => count.to_string(),
        })
    };
    Kind::row("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
        .short_name("pdb")
        .named_by(names::path_segment)
        .counting_generations()
        .updated_only_by_version()
        .with_any_finalizers()
        .with_columns([
            bound("Min Available", "minAvailable"),
            bound("Max Unavailable", "maxUnavailable"),
            Column::integer("Allowed Disruptions", "/status/disruptionsAllowed"),
            Column::age(),
        ])
        .with_validation(validate_budget)
        .with_subresource(Subresource::status().with_validation(|budget, _| {
            let status = budget.at("status");
            status.counts(&[
                "disruptionsAllowed",
                "currentHealthy",
                "desiredHealthy",
                "expectedPods",
            ]);
            metadata::conditions(status.at("conditions"));
        }))
}

fn validate_budget(budget: Field, _: Option<&Value>) {
    let spec = budget.at("spec");
    let bounds = spec.chosen(&["minAvailable", "maxUnavailable"]);
    let bounds = bounds.inspect(|bound| _ = spec.at(bound).share_of_pods()).count();
    spec.ensure(bounds < 2, "minAvailable and maxUnavailable exclude each other");
    labels::selector(spec.at("selector"));
    spec.at("unhealthyPodEvictionPolicy").one_of(&["AlwaysAllow", "IfHealthyBudget"]);
}
