//! The rules for a pod spec as a whole, in a pod or in a template.

use serde_json::Value;

use super::{container, requirements, scheduling, security, volume};
use crate::names;
use crate::validation::{Field, Seen};

/// `pod` is the object, unless the spec is a template's.
pub(super) fn validate(spec: Field, pod: Option<&Value>) {
    let volumes = volume::validate_all(spec.at("volumes"), pod);
    container::validate_all(spec, &volumes);
    requirements::of_pod(spec);
    scheduling::validate(spec);
    security::of_pod(spec);
    dns(spec);

    spec.at("restartPolicy").required().one_of(&["Always", "OnFailure", "Never"]);
    spec.at("activeDeadlineSeconds").between(1, i32::MAX.into());
    spec.at("preemptionPolicy").required_if_set().one_of(&["PreemptLowerPriority", "Never"]);
    for name in ["serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"] {
        spec.at(name).syntax(names::dns_subdomain);
    }
    for gate in spec.at("readinessGates").items() {
        gate.at("conditionType").syntax(names::qualified_name);
    }
    resource_claims(spec.at("resourceClaims"));
}

fn dns(spec: Field) {
    spec.at("hostname").syntax(names::dns_label);
    spec.at("subdomain").syntax(names::dns_label);
    for alias in spec.at("hostAliases").items() {
        alias.at("ip").syntax(names::ip_address);
        alias.at("hostnames").each_syntax(names::dns_subdomain);
    }

    let policy = spec.at("dnsPolicy").required();
    policy.one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    let config = spec.at("dnsConfig");
    let (servers, searches) = (config.at("nameservers"), config.at("searches"));
    if policy.text() == "None" {
        config.required().then(|_| _ = servers.required());
    }
    servers
        .ensure(servers.len() <= 3, "must have at most 3 servers")
        .each_syntax(names::ip_address);
    let with_spaces: usize = searches.items().map(|domain| domain.text().len() + 1).sum();
    searches
        .ensure(searches.len() <= 32, "must have at most 32 domains")
        .ensure(
            with_spaces <= 2048 + 1,
            "must have at most 2048 characters, with the spaces between",
        )
        .each_syntax(names::dns_search_domain);
    for option in config.at("options").items().filter(|option| !option.has("name")) {
        option.missing("an option needs a name");
    }
}

fn resource_claims(claims: Field) {
    const SOURCES: &[&str] = &["resourceClaimName", "resourceClaimTemplateName"];
    let mut seen = Seen::new();
    for claim in claims.items() {
        claim.at("name").required().unique(&mut seen).syntax(names::dns_label);
        claim.ensure(
            claim.chosen(SOURCES).count() == 1,
            format_args!("needs exactly one of {SOURCES:?}"),
        );
        SOURCES.iter().for_each(|source| _ = claim.at(source).syntax(names::dns_subdomain));
    }
}
