//! The configuration of admission: webhooks, and policies with their bindings.

use serde_json::{Map, Value};

use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::table::Column;
use crate::validation::{Field, Seen, labels};

pub(super) fn kinds() -> [Kind; 4] {
    [
        configuration("MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
            .with_defaults(|configuration| {
                configuration.each("/webhooks/*", webhook_defaults);
                configuration.fill("/webhooks/*/reinvocationPolicy", "Never");
            }),
        configuration("ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
            .with_defaults(|configuration| configuration.each("/webhooks/*", webhook_defaults)),
        policy(),
        binding(),
    ]
}

fn row(kind: &str, plural: &str) -> Kind {
    Kind::row("admissionregistration.k8s.io/v1", kind, plural)
        .cluster_scoped()
        .category("api-extensions")
        .counting_generations()
        .updated_only_by_version()
        .with_any_finalizers()
}

fn configuration(kind: &str, plural: &str) -> Kind {
    row(kind, plural)
        .with_columns([Column::count("Webhooks", "/webhooks"), Column::age()])
        .with_validation(|configuration, _| {
            let mut seen = Seen::new();
            for hook in configuration.at("webhooks").items() {
                hook.at("name").required().syntax(webhook_name).unique(&mut seen);
                webhook(hook);
            }
        })
}

fn policy() -> Kind {
    let parameters = |policy: &Value| match policy["spec"].get("paramKind") {
        Some(kind) => format!("{}/{}", kind.text("/apiVersion"), kind.text("/kind")),
        None => "<unset>".to_owned(),
    };
    row("ValidatingAdmissionPolicy", "validatingadmissionpolicies")
        .with_columns([
            Column::count("Validations", "/spec/validations"),
            Column::new("ParamKind", parameters),
            Column::age(),
        ])
        .with_defaults(|policy| {
            policy.fill("/spec/failurePolicy", "Fail");
            policy.each("/spec/matchConstraints", match_defaults);
        })
        .with_validation(validate_policy)
        .with_subresource(Subresource::status_alone())
}

fn binding() -> Kind {
    let parameters = |binding: &Value| {
        let reference = binding.at("/spec/paramRef");
        match (reference["name"].as_str(), reference.get("selector")) {
            (Some(name), _) => format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")),
            (None, Some(selector)) => crate::table::format::selector(selector),
            (None, None) => "<unset>".to_owned(),
        }
    };
    row("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
        .with_columns([
            Column::text("PolicyName", "/spec/policyName"),
            Column::new("ParamRef", parameters),
            Column::age(),
        ])
        .with_defaults(|binding| binding.each("/spec/matchResources", match_defaults))
        .with_validation(validate_binding)
}

/// The defaults of whatever says which requests are matched.
fn match_defaults(matcher: &mut Value) {
    matcher.fill("/matchPolicy", "Equivalent");
    matcher.fill("/namespaceSelector", Map::new());
    matcher.fill("/objectSelector", Map::new());
    for scope in ["/rules/*/scope", "/resourceRules/*/scope", "/excludeResourceRules/*/scope"] {
        matcher.fill(scope, "*");
    }
}

fn webhook_defaults(hook: &mut Value) {
    match_defaults(hook);
    hook.fill("/failurePolicy", "Fail");
    hook.fill("/timeoutSeconds", 10);
    hook.fill("/clientConfig/service/port", 443);
}

fn webhook_name(text: &str) -> Verdict {
    names::dns_subdomain(text)?;
    (text.split('.').count() >= 3)
        .then_some(())
        .ok_or("must have three parts or more, as in check.example.com")
}

fn webhook(hook: Field) {
    matcher(hook);
    hook.at("failurePolicy").one_of(&["Fail", "Ignore"]);
    hook.at("reinvocationPolicy").one_of(&["Never", "IfNeeded"]);
    hook.at("sideEffects").given().one_of(&["None", "NoneOnDryRun"]);
    hook.at("timeoutSeconds").between(1, 30);
    conditions(hook.at("matchConditions"));

    let versions = hook.at("admissionReviewVersions").required();
    let mut seen = Seen::new();
    for version in versions.items() {
        version.syntax(names::dns_1035_label).ensure(seen.insert(version.text()), "must be unique");
    }
    versions.ensure(
        seen.is_empty() || seen.contains("v1") || seen.contains("v1beta1"),
        "must include v1 or v1beta1",
    );

    let client = hook.at("clientConfig");
    match (client.at("url").present(), client.at("service").present()) {
        // A URL may hold a password, so it is not repeated.
        (Some(url), None) => {
            _ = url.holding(&Value::Null).ensure(
                is_plain_https(url.text()),
                "must be an https URL with no user, query or fragment",
            )
        }
        (None, Some(service)) => {
            // The API reports each of these two under the other's path.
            service.at("name").holding(service.at("namespace").value()).required();
            service.at("namespace").holding(service.at("name").value()).required();
            service.at("port").port();
            service.at("path").unless_empty().syntax(service_path);
        }
        _ => client.missing("give exactly one of url and service"),
    }
}

fn is_plain_https(url: &str) -> bool {
    let host = url.strip_prefix("https://").and_then(|rest| rest.split('/').next());
    host.is_some_and(|host| !host.is_empty() && !host.contains(['@', ' ']))
        && !url.contains(|c: char| c.is_control() || c == '?' || c == '#')
}

fn service_path(path: &str) -> Verdict {
    let steps = path.strip_prefix('/').ok_or("must start with '/'")?;
    steps.split_terminator('/').try_for_each(names::dns_subdomain)
}

fn matcher(matcher: Field) {
    matcher.at("matchPolicy").one_of(&["Equivalent", "Exact"]);
    labels::selector(matcher.at("namespaceSelector"));
    labels::selector(matcher.at("objectSelector"));
    for rules in ["rules", "resourceRules", "excludeResourceRules"] {
        matcher.at(rules).items().for_each(rule);
    }
}

fn rule(rule: Field) {
    for list in ["operations", "apiGroups", "apiVersions"].map(|name| rule.at(name).required()) {
        list.ensure(
            list.len() <= 1 || list.items().all(|item| item.text() != "*"),
            "'*' must stand alone",
        );
    }
    rule.at("operations")
        .items()
        .for_each(|verb| _ = verb.one_of(&["*", "CREATE", "UPDATE", "DELETE", "CONNECT"]));
    rule.at("apiVersions").items().for_each(|version| _ = version.required());
    rule.at("resourceNames").each_syntax(names::path_segment);
    rule.at("scope").one_of(&["*", "Cluster", "Namespaced"]);

    let resources = rule.at("resources").required();
    let all: Seen = resources.items().map(|resource| resource.required().text()).collect();
    let plain = all.iter().filter(|name| !name.contains('/') && !name.is_empty()).count();
    let overlaps = (all.contains("*/*") && resources.len() > 1) || (all.contains("*") && plain > 1);
    resources.ensure(!overlaps, "must not list what a wildcard already covers");
}

fn conditions(conditions: Field) {
    let mut seen = Seen::new();
    for condition in conditions.max_items(64).items() {
        condition.at("name").required().syntax(names::qualified_name).unique(&mut seen);
        condition.at("expression").required();
    }
}

/// Expressions are required, but not compiled.
fn validate_policy(policy: Field, _: Option<&Value>) {
    let spec = policy.at("spec");
    spec.at("failurePolicy").one_of(&["Fail", "Ignore"]);
    spec.at("paramKind").then(|kind| _ = kind.requires(&["apiVersion", "kind"]));
    spec.at("matchConstraints")
        .required()
        .then(matcher)
        .then(|matched| _ = matched.at("resourceRules").required());
    conditions(spec.at("matchConditions"));
    if !spec.has("validations") && !spec.has("auditAnnotations") {
        spec.requires(&["validations", "auditAnnotations"]);
    }
    spec.at("variables")
        .items()
        .for_each(|variable| _ = variable.requires(&["name", "expression"]));
    for annotation in spec.at("auditAnnotations").items() {
        annotation.requires(&["valueExpression"]).at("key").syntax(names::qualified_name);
    }
    for validation in spec.at("validations").items() {
        validation.at("expression").required();
        validation.at("reason").one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    }
}

fn validate_binding(binding: Field, _: Option<&Value>) {
    let spec = binding.at("spec");
    spec.at("policyName").required().syntax(names::dns_subdomain);
    spec.at("matchResources").then(matcher);
    spec.at("paramRef").then(|reference| {
        reference.at("parameterNotFoundAction").required().one_of(&["Allow", "Deny"]);
        reference.at("name").syntax(names::path_segment);
        labels::selector(reference.at("selector"));
        match reference.chosen(&["name", "selector"]).count() {
            0 => reference.missing("give a name or a selector"),
            1 => {}
            _ => ["name", "selector"].iter().for_each(|name| {
                reference.at(name).forbidden("give only one of name and selector")
            }),
        }
    });
    let (actions, mut seen) = (spec.at("validationActions").required(), Seen::new());
    actions
        .items()
        .for_each(|action| _ = action.one_of(&["Deny", "Warn", "Audit"]).unique(&mut seen));
    actions.ensure(
        !(seen.contains("Deny") && seen.contains("Warn")),
        "Deny and Warn exclude each other",
    );
}
