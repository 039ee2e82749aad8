//! Grants and rules, as people read them.

use policy::explanation::{Reference, Source};
use policy::rbac::{Rule, Subject};

/// A default role can list dozens of resources in one rule.
const MOST_LISTED: usize = 8;

/// A grant in one line.
pub(super) fn grant(grant: &Source) -> String {
    match grant {
        Source::Role { binding, role, .. } if binding.name == role.name => {
            format!("{binding} of the {} of that name", role.kind)
        }
        Source::Role { binding, role, .. } => format!("{binding} of {role}"),
        Source::Pod { namespace, name } => format!("pod {namespace}/{name} uses it"),
        Source::Other { reason } => reason.clone(),
    }
}

/// The same, and then its rule.
pub(super) fn grant_in_full(source: &Source) -> Vec<String> {
    let rule = if let Source::Role { rule, .. } = source { rule.as_deref() } else { None };
    let rule = rule.map(|it| format!("allows {}", self::rule(it)));
    [grant(source)].into_iter().chain(rule).collect()
}

pub(super) fn binding(binding: &Reference, subject: Option<&Subject>) -> String {
    subject.map_or_else(|| binding.to_string(), |who| format!("{binding}, which names {who}"))
}

/// Reads as `get, list on deployments in API group apps, named web`.
pub(super) fn rule(rule: &Rule) -> String {
    let verbs = listed(&rule.verbs, "every verb");
    if rule.resources.is_empty() {
        return format!("{verbs} on {}", listed(&rule.paths, "every path"));
    }
    let resources = listed(&rule.resources, "every resource");
    let groups = match rule.api_groups.as_slice() {
        [core] if core.is_empty() => String::new(),
        groups if groups.iter().any(|group| group == "*") => " in every API group".to_owned(),
        groups => format!(" in API group {}", listed(groups, "")),
    };
    let names = match rule.resource_names.as_slice() {
        [] => String::new(),
        // A star is no wildcard among names.
        names => format!(", named {}", in_short(names)),
    };
    format!("{verbs} on {resources}{groups}{names}")
}

fn listed(items: &[String], every: &str) -> String {
    if items.iter().any(|item| item == "*") { every.to_owned() } else { in_short(items) }
}

fn in_short(items: &[String]) -> String {
    let shown = items.iter().take(MOST_LISTED).map(|it| if it.is_empty() { "\"\"" } else { it });
    let shown = shown.collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(MOST_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
