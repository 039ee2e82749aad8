//! Which requests a webhook's rule names.

use objects::meta::Meta;
use serde_json::Value;

/// A request, as rules see it.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub(super) operation: &'a str,
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) resource: &'a str,
    pub(super) subresource: &'a str,
    pub(super) is_namespaced: bool,
}

impl Asked<'_> {
    pub(super) fn is_named_by(&self, rule: &Value) -> bool {
        let fits = |pattern: &str, own: &str| pattern == "*" || pattern == own;
        let lists = |field, own| rule.texts(field).any(|pattern| fits(pattern, own));
        let names_resource = |pattern: &str| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            fits(resource, self.resource) && fits(subresource, self.subresource)
        };
        fits(rule.text("/scope"), if self.is_namespaced { "Namespaced" } else { "Cluster" })
            && lists("/operations", self.operation)
            && lists("/apiGroups", self.group)
            && lists("/apiVersions", self.version)
            && rule.texts("/resources").any(names_resource)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_names_a_request_only_if_every_part_fits() {
        let asked = Asked {
            operation: "UPDATE",
            group: "apps",
            version: "v1",
            resource: "deployments",
            subresource: "",
            is_namespaced: true,
        };
        let cases = [
            ("resources", json!(["*"]), "", true),
            ("resources", json!(["*"]), "scale", false),
            ("resources", json!(["pods", "deployments"]), "", true),
            ("resources", json!(["deployments"]), "scale", false),
            ("resources", json!(["deployments/*"]), "", true),
            ("resources", json!(["*/scale"]), "scale", true),
            ("resources", json!(["*/scale"]), "status", false),
            ("resources", json!(["pods/*"]), "scale", false),
            ("operations", json!(["CREATE"]), "", false),
            ("apiGroups", json!([""]), "", false),
            ("apiVersions", json!(["v2"]), "", false),
            ("scope", json!("Namespaced"), "", true),
            ("scope", json!("Cluster"), "", false),
        ];
        for (field, value, subresource, expected) in cases {
            let mut rule = json!({
                "operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"],
                "resources": ["*/*"], "scope": "*",
            });
            rule[field] = value;
            assert_eq!(Asked { subresource, ..asked }.is_named_by(&rule), expected, "{rule}");
        }
    }
}
