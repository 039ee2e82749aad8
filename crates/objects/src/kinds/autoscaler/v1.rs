//! Between the two versions of HorizontalPodAutoscaler.
//!
//! Version 1 knows one CPU target. What else version 2 says travels in annotations, so that a client
//! of version 1 loses nothing by reading an object and writing it back. They hold version 2's form.

use serde_json::{Value, json};

use super::cpu_metric;
use crate::edit::Edit;
use crate::meta::Meta;
use crate::schema::Schema;

/// The fields that only version 2 has, and the annotations that carry them.
const CARRIED: [(&str, &str); 4] = [
    ("/spec/metrics", "/metadata/annotations/autoscaling.bulkhead.dev~1metrics"),
    ("/spec/behavior", "/metadata/annotations/autoscaling.bulkhead.dev~1behavior"),
    ("/status/currentMetrics", "/metadata/annotations/autoscaling.bulkhead.dev~1current-metrics"),
    ("/status/conditions", "/metadata/annotations/autoscaling.bulkhead.dev~1conditions"),
];

const TARGET: &str = "/spec/targetCPUUtilizationPercentage";
const CURRENT: &str = "/status/currentCPUUtilizationPercentage";

fn is_cpu(metric: &Value, side: &str) -> bool {
    metric.text("/resource/name") == "cpu" && metric["resource"][side].has("/averageUtilization")
}

/// A write that may not change `part` of the object may not change the annotations that carry it.
pub(super) fn keep_carried(part: &str, autoscaler: &mut Value, old: &Value) {
    for (_, annotation) in CARRIED.iter().filter(|(field, _)| field.starts_with(part)) {
        autoscaler.copy(annotation, old);
    }
}

pub(super) fn from_v2(autoscaler: &mut Value) {
    autoscaler.set("/apiVersion", "autoscaling/v1");
    autoscaler.fill("/status/currentReplicas", 0);
    let current =
        autoscaler.items("/status/currentMetrics").iter().find(|metric| is_cpu(metric, "current"));
    autoscaler.set(
        CURRENT,
        current.and_then(|metric| metric.integer("/resource/current/averageUtilization")),
    );
    let metrics = autoscaler.items("/spec/metrics");
    let target = metrics.iter().find(|metric| is_cpu(metric, "target"));
    let target = target.and_then(|metric| metric.integer("/resource/target/averageUtilization"));
    if target.is_some() && metrics.len() == 1 {
        autoscaler.remove("/spec/metrics");
    }
    autoscaler.set(TARGET, target);
    for (field, annotation) in CARRIED {
        let value = autoscaler.extract(field);
        autoscaler.set(annotation, (!value.is_null()).then(|| value.to_string()));
    }
}

pub(super) fn to_v2(autoscaler: &mut Value) {
    autoscaler.set("/apiVersion", "autoscaling/v2");
    let schema = Schema::builtin("autoscaling", "v2", "HorizontalPodAutoscaler");
    for (field, annotation) in CARRIED {
        // Anyone can write an annotation, so one that does not fit the schema is ignored.
        let mut carried = json!({});
        carried.set(
            field,
            serde_json::from_str::<Value>(autoscaler.extract(annotation).text("")).ok(),
        );
        if schema.as_ref().is_some_and(|schema| schema.conform(&mut carried).is_ok()) {
            autoscaler.copy(field, &carried);
        }
    }

    let target = autoscaler.extract(TARGET).as_i64();
    let mut metrics = autoscaler.items("/spec/metrics").to_vec();
    match (metrics.iter().position(|metric| is_cpu(metric, "target")), target) {
        (Some(index), Some(target)) => metrics[index] = cpu_metric(target),
        (Some(index), None) => _ = metrics.remove(index),
        (None, target) => metrics.extend(target.map(cpu_metric)),
    }
    autoscaler.set("/spec/metrics", (!metrics.is_empty()).then_some(metrics));
    if let Some(current) = autoscaler.extract(CURRENT).as_i64() {
        let observed = json!({"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": current}}});
        autoscaler.fill("/status/currentMetrics", [observed]);
    }
    if let Some(schema) = schema {
        let _ = schema.conform(autoscaler);
    }
    super::defaults(autoscaler);
}
