//! NodeScope. What its rules mean is for policy to say; here they are held to their form.

mod rules;

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Write};
use crate::meta::Meta;
use crate::table::{Column, format};
use crate::validation::Field;
use crate::{names, node_scope};

/// A decision reads a scope's rules one by one, so there is a limit to them and to their lists.
const MOST_ITEMS: usize = 64;

pub(crate) fn kind() -> Kind {
    let accounts = |scope: &Value| {
        let accounts = node_scope::accounts(scope);
        format::join(accounts.map(|(namespace, name)| format!("{namespace}/{name}")), ",")
    };
    Kind::row("bulkhead.dev/v1", "NodeScope", node_scope::RESOURCE)
        .cluster_scoped()
        .counting_generations()
        .with_columns([
            Column::text("Mode", "/spec/mode"),
            Column::new("Accounts", accounts),
            Column::count("Rules", "/spec/rules"),
            Column::count("Cluster", "/status/clusterRules"),
            Column::count("Mutable", "/status/mutable"),
            Column::age(),
        ])
        .with_defaults(|scope| scope.fill("/spec/mode", "Enforce"))
        .with_preparation(write_status)
        .with_validation(validate)
}

fn validate(scope: Field, _: Option<&Value>) {
    scope.at("spec.mode").one_of(&["Enforce", "Audit"]);
    let accounts = scope.at("spec.serviceAccounts").required();
    for account in accounts.max_items(MOST_ITEMS).distinct_items().items() {
        account.at("namespace").required().syntax(names::dns_label);
        account.at("name").required().syntax(names::dns_subdomain);
    }
    scope.at("spec.rules").max_items(MOST_ITEMS).items().for_each(rules::validate);
}

/// The status follows from the spec in the same write, so it is never stale and never a client's.
fn write_status(scope: &mut Value, _: Write) {
    let mut status = serde_json::json!({});
    for rule in scope.items("/spec/rules") {
        let sides = ["read", "write"].into_iter().filter(|side| rule[side] == "Cluster");
        let sides = format::join(sides, " and ");
        if !sides.is_empty() {
            status.push("/clusterRules", format!("{sides} {}", subject(rule)));
        }
        if rule.has("/mutable") {
            let fields = format::join(rule.texts("/mutable"), ", ");
            status.push("/mutable", format!("{fields} of {}", subject(rule)));
        }
    }
    scope["status"] = status;
}

/// Reads as `daemonsets of apps named agent in ops`.
fn subject(rule: &Value) -> String {
    let parts = [
        ("", "/nonResourceURLs"),
        ("", "/resources"),
        (" of ", "/apiGroups"),
        (" named ", "/names"),
        (" in ", "/namespaces"),
    ];
    let part = |(lead, list): (&str, &str)| {
        let items = rule.texts(list).map(|item| if item.is_empty() { "core" } else { item });
        match format::join(items, ", ") {
            items if items.is_empty() || (list, &*items) == ("/apiGroups", "core") => String::new(),
            items => format!("{lead}{items}"),
        }
    };
    parts.into_iter().map(part).collect()
}
