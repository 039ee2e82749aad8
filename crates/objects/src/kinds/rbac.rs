//! Roles and their bindings. Whether the writer may grant what they grant is for policy to decide.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::{Field, labels};

const GROUP: &str = "rbac.authorization.k8s.io";

pub(super) fn kinds() -> [Kind; 4] {
    [
        binding("ClusterRoleBinding", "clusterrolebindings", false).cluster_scoped(),
        row("ClusterRole", "clusterroles").cluster_scoped().with_validation(validate_cluster_role),
        binding("RoleBinding", "rolebindings", true),
        row("Role", "roles").with_validation(|role, _| rules(role, true)),
    ]
}

fn row(kind: &str, plural: &str) -> Kind {
    Kind::row("rbac.authorization.k8s.io/v1", kind, plural)
        .named_by(names::path_segment)
        .created_by_update()
}

fn binding(kind: &str, plural: &str, namespaced: bool) -> Kind {
    let role = |binding: &Value| {
        format!("{}/{}", binding.text("/roleRef/kind"), binding.text("/roleRef/name"))
    };
    row(kind, plural)
        .with_columns([Column::new("Role", role), Column::age()])
        .with_wide_columns([
            Column::new("Users", |binding| subjects(binding, "User")),
            Column::new("Groups", |binding| subjects(binding, "Group")),
            Column::new("ServiceAccounts", |binding| subjects(binding, "ServiceAccount")),
        ])
        .with_defaults(binding_defaults)
        .with_validation(move |binding, old| validate_binding(binding, old, namespaced))
}

fn binding_defaults(binding: &mut Value) {
    binding.fill_zero("/roleRef/apiGroup", GROUP);
    binding.each("/subjects/*", |subject| {
        if matches!(subject.text("/kind"), "User" | "Group") {
            subject.fill("/apiGroup", GROUP);
        }
    });
}

fn validate_cluster_role(role: Field, _: Option<&Value>) {
    rules(role, false);
    role.at("aggregationRule").then(|aggregation| {
        for selector in aggregation.at("clusterRoleSelectors").required().items() {
            labels::selector(selector);
            let parses = labels::selects(selector.value(), &Value::Null).is_some();
            selector.ensure(parses, "must be a valid label selector");
        }
    });
}

fn rules(role: Field, namespaced: bool) {
    for rule in role.at("rules").items() {
        rule.at("verbs").required();
        if let Some(urls) = rule.at("nonResourceURLs").present() {
            let names_resources = rule.chosen(&["apiGroups", "resources", "resourceNames"]).count();
            urls.ensure(!namespaced, "only a ClusterRole can grant URLs");
            urls.ensure(names_resources == 0, "a rule is for URLs or for resources, not for both");
        } else {
            rule.requires(&["apiGroups", "resources"]);
        }
    }
}

fn validate_binding(binding: Field, old: Option<&Value>, namespaced: bool) {
    let role = binding.at("roleRef");
    role.at("apiGroup").one_of(&[GROUP]);
    role.at("kind").one_of(if namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    role.at("name").required().syntax(names::path_segment);
    // Clients know this fault by its words.
    role.ensure(old.is_none_or(|old| &old["roleRef"] == role.value()), "cannot change roleRef");

    for subject in binding.at("subjects").items() {
        let name = subject.at("name").required();
        match subject.at("kind").one_of(&["ServiceAccount", "User", "Group"]).text() {
            "ServiceAccount" => {
                name.syntax(names::dns_subdomain);
                subject.at("apiGroup").one_of(&[""]);
                if !namespaced {
                    subject.at("namespace").required();
                }
            }
            "User" | "Group" => _ = subject.at("apiGroup").one_of(&[GROUP]),
            _ => {}
        }
    }
}

fn subjects(binding: &Value, kind: &str) -> String {
    let name = |subject: &Value| match kind {
        "ServiceAccount" => format!("{}/{}", subject.text("/namespace"), subject.text("/name")),
        _ => subject.text("/name").to_owned(),
    };
    let of_kind = binding.items("/subjects").iter().filter(|found| found.text("/kind") == kind);
    format::join(of_kind.map(name), ", ")
}
