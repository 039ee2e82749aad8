//! NodeMetrics and PodMetrics. They are measured when asked for, and never stored.

use serde_json::Value;

use crate::kind::Kind;
use crate::meta::Meta;
use crate::quantity::Quantity;
use crate::table::Column;
use crate::usage::API_VERSION;

pub(super) fn kinds() -> [Kind; 2] {
    let row = |kind, plural| {
        let window = Column::text("Window", "/window");
        Kind::row(API_VERSION, kind, plural).unstored().with_verbs(&["get", "list"]).with_columns([
            total("cpu"),
            total("memory"),
            window,
        ])
    };
    [
        row("NodeMetrics", "nodes").cluster_scoped(),
        // The field is the pod's. A node-scoped caller needs it to ask for its own.
        row("PodMetrics", "pods").selectable(&["spec.nodeName"]),
    ]
}

/// A node's use of a resource, or that of a pod's containers together.
fn total(resource: &'static str) -> Column {
    Column::new(resource, move |metrics: &Value| {
        let parts = metrics.items("/containers").iter().chain([metrics]);
        let amounts = parts.filter_map(|part| part["usage"].get(resource));
        let amounts = amounts.filter_map(|amount| Quantity::from_value(amount).ok());
        amounts.sum::<Quantity>().to_string()
    })
}
