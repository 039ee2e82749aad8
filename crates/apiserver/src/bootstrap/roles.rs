//! The default roles and bindings, and which of them suit the controllers that run.
//!
//! Bulkhead's controllers and stock's use the same account names with different rights. So the
//! roles and bindings of either are marked, and a start removes the marked ones it does not want.

use objects::aggregation;
use objects::edit::Edit;
use objects::meta::Meta;
use policy::rbac;
use serde_json::{Value, json};

/// Stock's defaults, written by `cargo xtask roles`.
const TABLE: &str = include_str!("roles.json");

/// An administrator sets this annotation to `false` to keep their edits to a built-in role or binding.
const AUTO_UPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

/// An annotation that says whose controllers a role or binding serves: `bulkhead` or `stock`.
const CONTROLLERS: &str = "bulkhead.dev/controllers";

/// The users that stock's components run as, and the names of their roles.
const STOCK_COMPONENTS: [&str; 2] = ["system:kube-controller-manager", "system:kube-scheduler"];

/// The roles for people. Each includes those before it.
const LADDER: [&str; 3] = ["view", "edit", "admin"];

/// The resources of roles and bindings, bindings first.
pub(super) const RESOURCES: [&str; 4] =
    ["clusterrolebindings", "rolebindings", "clusterroles", "roles"];

/// Stock's defaults and [`usage_reader`], with the roles that aggregate it filled already.
pub fn defaults(stock_controllers: bool) -> impl Iterator<Item = Value> {
    let mut all = Vec::from_iter(stock(stock_controllers).chain([usage_reader()]));
    for name in LADDER {
        let index = all.iter().position(|role| role.name() == name).expect("stock has this role");
        all[index]["rules"] = aggregation::rules(&all[index], &all).into();
    }
    all.into_iter()
}

/// Stock's default roles and bindings, with or without those of its components.
fn stock(stock_controllers: bool) -> impl Iterator<Item = Value> {
    let rows: Vec<Value> = serde_json::from_str(TABLE).expect("the table is generated JSON");
    let rows = rows.into_iter().filter(move |row| stock_controllers || !serves_stock(row));
    rows.map(|mut row| {
        row["apiVersion"] = format!("{}/v1", rbac::GROUP).into();
        row["metadata"]["labels"]["kubernetes.io/bootstrapping"] = "rbac-defaults".into();
        row["metadata"]["annotations"][AUTO_UPDATE] = "true".into();
        if serves_stock(&row) {
            row["metadata"]["annotations"][CONTROLLERS] = "stock".into();
        }
        row
    })
}

/// Lets whoever may view a namespace's pods see what they consume. Nodes are no part of `view`.
fn usage_reader() -> Value {
    let labels = LADDER.map(|role| format!("{}/aggregate-to-{role}", rbac::GROUP));
    json!({
        "apiVersion": format!("{}/v1", rbac::GROUP),
        "kind": "ClusterRole",
        "metadata": {
            "name": "system:pod-metrics-reader",
            "labels": Value::from_iter(labels.map(|label| (label, "true"))),
            "annotations": {AUTO_UPDATE: "true"},
        },
        "rules": [{"apiGroups": [objects::usage::GROUP], "resources": ["pods"], "verbs": ["get", "list"]}],
    })
}

fn serves_stock(row: &Value) -> bool {
    let is_component = |name| STOCK_COMPONENTS.contains(&name);
    row.text("/kind") != "Role"
        && (row.name().starts_with("system:controller:")
            || is_component(row.name())
            || row.items("/subjects").iter().any(|subject| is_component(subject.text("/name"))))
}

/// Marks an object that comes with Bulkhead's controllers, if it is a role or a binding.
pub(super) fn mark_own(mut object: Value) -> Value {
    if object.text("/apiVersion").starts_with(rbac::GROUP) {
        object["metadata"]["annotations"][CONTROLLERS] = "bulkhead".into();
    }
    object
}

/// Whether `stored` was installed for controllers that do not run now. An administrator's copy of
/// a marked role has the mark too, but not a system name.
pub(super) fn is_obsolete(stored: &Value, wanted: &[Value]) -> bool {
    fn identity(object: &Value) -> (&str, &str, &str, Option<&str>) {
        (object.text("/kind"), object.namespace(), object.name(), object.annotation(CONTROLLERS))
    }
    stored.annotation(CONTROLLERS).is_some()
        && stored.name().starts_with("system:")
        && !wanted.iter().any(|object| identity(object) == identity(stored))
}

/// Puts a stored role's rules or a binding's role and subjects right, unless it opts out.
pub(super) fn reset(stored: &mut Value, wanted: &Value) {
    if stored.annotation(AUTO_UPDATE) == Some("false") {
        return;
    }
    stored.copy("/aggregationRule", wanted);
    // An aggregated role has no rules of its own to restore: they are its controller's.
    let rules = (!wanted.has("/aggregationRule")).then_some("/rules");
    for field in
        rules.into_iter().chain(["/roleRef", "/subjects"]).filter(|field| wanted.has(field))
    {
        stored.copy(field, wanted);
    }
    for map in ["labels", "annotations"] {
        for (key, value) in wanted["metadata"][map].as_object().into_iter().flatten() {
            stored["metadata"][map][key] = value.clone();
        }
    }
}
