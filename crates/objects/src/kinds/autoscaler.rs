//! HorizontalPodAutoscaler: stored as `autoscaling/v2`, and shown as `v1` too.

mod v1;

use serde_json::{Value, json};

use crate::edit::Edit;
use crate::kind::{Kind, Subresource, View, Write};
use crate::kinds::resources;
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::Field;

/// The types of metric, and the field that describes each.
const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];

pub(super) fn kinds() -> [Kind; 2] {
    let (to_stored, from_stored) = (v1::to_v2, v1::from_v2);
    let view = View {
        group: "autoscaling",
        version: "v2",
        plural: "horizontalpodautoscalers",
        to_stored,
        from_stored,
    };
    let as_v2 = |autoscaler: &Value| {
        let mut autoscaler = autoscaler.clone();
        v1::to_v2(&mut autoscaler);
        autoscaler
    };
    [
        row("autoscaling/v2", targets)
            .with_defaults(defaults)
            .with_validation(|autoscaler, _| validate(autoscaler)),
        row("autoscaling/v1", move |autoscaler| targets(&as_v2(autoscaler)))
            .view_of(view)
            .with_defaults(|autoscaler| autoscaler.fill("/spec/minReplicas", 1))
            .with_validation(move |autoscaler, _| {
                validate(autoscaler.holding(&as_v2(autoscaler.value())))
            }),
    ]
}

fn row(api_version: &str, targets: impl Fn(&Value) -> String + Send + Sync + 'static) -> Kind {
    let reference = |autoscaler: &Value| {
        let target = autoscaler.at("/spec/scaleTargetRef");
        format!("{}/{}", target.text("/kind"), target.text("/name"))
    };
    let status = Subresource::status()
        .with_preparation(|autoscaler, old, _| v1::keep_carried("/spec/", autoscaler, old))
        .with_validation(|autoscaler, _| {
            autoscaler.at("status").counts(&["currentReplicas", "desiredReplicas"]);
        });
    Kind::row(api_version, "HorizontalPodAutoscaler", "horizontalpodautoscalers")
        .short_name("hpa")
        .category("all")
        .with_columns([
            Column::new("Reference", reference),
            Column::new("Targets", targets),
            Column::new("MinPods", |autoscaler| autoscaler["spec"]["minReplicas"].to_string()),
            Column::integer("MaxPods", "/spec/maxReplicas").typed("string"),
            Column::integer("Replicas", "/status/currentReplicas").typed("string"),
            Column::age(),
        ])
        .with_preparation(prepare)
        .with_subresource(status)
}

fn prepare(autoscaler: &mut Value, write: Write) {
    v1::keep_carried("/status/", autoscaler, write.old.unwrap_or(&Value::Null));
    autoscaler.remove("/spec/behavior/scaleUp/tolerance");
    autoscaler.remove("/spec/behavior/scaleDown/tolerance");
}

/// The metric that aims at this percentage of the pods' CPU requests.
fn cpu_metric(percentage: i64) -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percentage}}})
}

fn defaults(autoscaler: &mut Value) {
    autoscaler.fill("/spec/minReplicas", 1);
    autoscaler.fill("/spec/metrics", [cpu_metric(80)]);
    autoscaler.each("/spec/behavior", |behavior| {
        let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
        behavior.fill("/scaleUp", json!({}));
        behavior.fill("/scaleUp/stabilizationWindowSeconds", 0);
        behavior.fill("/scaleUp/selectPolicy", "Max");
        behavior.fill("/scaleUp/policies", [policy("Pods", 4), policy("Percent", 100)]);
        behavior.fill("/scaleDown", json!({}));
        behavior.fill("/scaleDown/selectPolicy", "Max");
        behavior.fill("/scaleDown/policies", [policy("Percent", 100)]);
    });
}

fn validate(autoscaler: Field) {
    let spec = autoscaler.at("spec");
    let least = spec.at("minReplicas").at_least(1).integer();
    spec.at("maxReplicas").at_least(least.max(1));
    let target = spec.at("scaleTargetRef").then(reference);
    let slashes = target.at("apiVersion").text().matches('/').count();
    let is_core = slashes == 0 && target.at("kind").text() == "ReplicationController";
    target
        .at("apiVersion")
        .ensure(slashes == 1 || is_core, "must name a group and a version, as in apps/v1");
    spec.at("metrics").items().for_each(metric);
    for rules in [spec.at("behavior.scaleUp"), spec.at("behavior.scaleDown")] {
        rules.at("stabilizationWindowSeconds").between(0, 3600);
        rules.at("selectPolicy").one_of(&["Max", "Min", "Disabled"]);
        for policy in rules.at("policies").items() {
            policy.at("type").one_of(&["Pods", "Percent"]);
            policy.at("value").at_least(1);
            policy.at("periodSeconds").between(1, 1800);
        }
    }
}

fn reference(reference: Field) {
    reference.at("kind").required().syntax(names::path_segment);
    reference.at("name").required().syntax(names::path_segment);
}

fn metric(metric: Field) {
    let kind =
        metric.at("type").required().or_empty().one_of(&SOURCES.map(|(kind, _)| kind)).text();
    for (source_kind, name) in SOURCES {
        let source = metric.at(name);
        if source_kind == kind {
            source.required();
        } else if metric.chosen(&SOURCES.map(|(_, name)| name)).count() > 1 {
            source.absent("belongs to another type of metric");
        }
    }
    if let Some((kind, name)) = SOURCES.into_iter().find(|(_, name)| metric.has(name)) {
        metric_source(metric.at(name), kind);
    }
}

fn metric_source(source: Field, kind: &str) {
    let target = source.at("target");
    target.at("type").required().or_empty().among(&["Utilization", "Value", "AverageValue"]);
    target.at("averageUtilization").at_least(1);
    resources::positive(target.at("value"));
    resources::positive(target.at("averageValue"));
    let amounts: &[&str] = match kind {
        "Resource" | "ContainerResource" => &["averageUtilization", "averageValue"],
        "Pods" => &["averageValue"],
        _ => &["averageValue", "value"],
    };
    if target.chosen(amounts).next().is_none() {
        target.at(amounts[0]).missing(format_args!("give one of {amounts:?}"));
    }
    if kind != "Object" {
        target.first_of(amounts);
    }
    match kind {
        "Resource" => _ = source.requires(&["name"]),
        "ContainerResource" => _ = source.requires(&["name", "container"]),
        _ => _ = source.at("metric.name").required().syntax(names::path_segment),
    }
    source.at("describedObject").then(reference);
}

/// The first two metrics, each as `current/target`.
fn targets(autoscaler: &Value) -> String {
    let metrics = autoscaler.items("/spec/metrics");
    let shown = metrics.iter().take(2).enumerate().map(|(index, metric)| {
        let name =
            SOURCES.iter().find(|(kind, _)| metric["type"] == *kind).map_or("", |(_, name)| name);
        let (source, observed) =
            (&metric[name], &autoscaler["status"]["currentMetrics"][index][name]["current"]);
        let field =
            ["averageValue", "value"].into_iter().find(|field| !source["target"][field].is_null());
        let show = |amounts: &Value| match field {
            Some(field) => amounts[field].as_str().map(str::to_owned),
            None => {
                amounts.integer("/averageUtilization").map(|percentage| format!("{percentage}%"))
            }
        };
        let [current, target] = [observed, &source["target"]]
            .map(|amounts| show(amounts).unwrap_or("<unknown>".to_owned()));
        match name {
            "resource" | "containerResource" => {
                format!("{}: {current}/{target}", source.text("/name"))
            }
            "object" | "external" if field == Some("averageValue") => {
                format!("{current}/{target} (avg)")
            }
            _ => format!("{current}/{target}"),
        }
    });
    let shown = format::or(format::join(shown, ", "), format::NONE);
    if metrics.len() > 2 { format!("{shown} + {} more...", metrics.len() - 2) } else { shown }
}
