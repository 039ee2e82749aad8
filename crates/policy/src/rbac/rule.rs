//! One rule of a role, and what it matches.

use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Request, Resource, Target};

const ANY: &str = "*";

/// A `PolicyRule`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

/// One way in which a binding's rule falls short of a request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gap {
    Verb,
    Group,
    /// Or the path.
    Resource,
    /// The rule lists the resource, or another of its subresources.
    Subresource,
    Name,
    /// The binding is in another namespace.
    Namespace,
    /// The role does not exist.
    Role,
}

impl Rule {
    /// The rules of a Role or a ClusterRole. One that cannot be read grants nothing.
    pub(crate) fn all_of(role: &Value) -> Vec<Self> {
        role.items("/rules").iter().filter_map(|rule| Self::deserialize(rule).ok()).collect()
    }

    pub(crate) fn allows(&self, request: &Request) -> bool {
        self.gaps(request).next().is_none()
    }

    /// All that keeps the rule from allowing `request`. Each is looked for only when asked for.
    pub(crate) fn gaps(&self, request: &Request) -> impl Iterator<Item = Gap> {
        let parts = [Gap::Verb, Gap::Group, Gap::Resource, Gap::Name];
        parts.into_iter().filter(|part| !self.covers(*part, request))
    }

    fn covers(&self, part: Gap, request: &Request) -> bool {
        match (part, &request.target) {
            (Gap::Verb, _) => lists(&self.verbs, &request.verb),
            (Gap::Group, Target::Resource(target)) => lists(&self.api_groups, &target.group),
            (Gap::Name, Target::Resource(target)) => self.allows_name(&target.name),
            (Gap::Resource, Target::Resource(target)) => {
                self.resources.iter().any(|pattern| matches_resource(pattern, target))
            }
            (Gap::Resource, Target::Path(path)) => {
                self.paths.iter().any(|pattern| matches_path(pattern, path))
            }
            _ => true,
        }
    }

    fn allows_name(&self, name: &str) -> bool {
        // An empty name stands for every object, so listing "" in a rule must not match it.
        self.resource_names.is_empty()
            || !name.is_empty() && self.resource_names.iter().any(|own| own == name)
    }

    /// What reading the whole rule costs, in comparisons of short strings.
    pub(crate) fn weight(&self) -> usize {
        const SHORT: usize = 64;
        let lists =
            [&self.verbs, &self.api_groups, &self.resources, &self.resource_names, &self.paths];
        1 + lists.into_iter().flatten().map(|text| 1 + text.len() / SHORT).sum::<usize>()
    }

    /// The single requests that the rule stands for. A wildcard stays one, and so is matched only
    /// by another wildcard.
    pub(crate) fn requests<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Request> + 'a {
        let names = move || {
            let every = self.resource_names.is_empty().then_some("");
            self.resource_names.iter().map(String::as_str).chain(every)
        };
        // Without resources the product is empty, however long it would take to walk.
        let groups = if self.resources.is_empty() { &[][..] } else { &self.api_groups };
        let resources = move || {
            groups.iter().flat_map(move |group| {
                self.resources.iter().flat_map(move |resource| {
                    names().map(move |name| {
                        Resource::new(group, resource).within(namespace).named(name)
                    })
                })
            })
        };
        self.verbs.iter().flat_map(move |verb| {
            let paths = self.paths.iter().map(move |path| Request::path(verb, path));
            resources().map(move |resource| Request::new(verb, resource)).chain(paths)
        })
    }
}

/// The resources that some rules mention, as one bit for each. Resources may share a bit, so it
/// only rules roles out: most of them, without reading a string.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sieve(u128);

impl Sieve {
    const PATHS: u128 = 1;

    pub(super) fn of(request: &Request) -> Self {
        Self(request.resource().map_or(Self::PATHS, |target| Self::bit(&target.resource)))
    }

    pub(super) fn passes(self, request: Self) -> bool {
        self.0 & request.0 != 0
    }

    fn bit(resource: &str) -> u128 {
        let name = resource.bytes().take_while(|byte| *byte != b'/');
        let hash = name.fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        2 << (hash % (u128::BITS - 1))
    }
}

impl<'a> FromIterator<&'a Rule> for Sieve {
    fn from_iter<T: IntoIterator<Item = &'a Rule>>(rules: T) -> Self {
        let bits = rules.into_iter().flat_map(|rule| {
            let resources = rule.resources.iter().map(|pattern| {
                if pattern.starts_with(ANY) { !Self::PATHS } else { Self::bit(pattern) }
            });
            resources.chain(rule.paths.first().map(|_| Self::PATHS))
        });
        Self(bits.fold(0, |all, bits| all | bits))
    }
}

fn lists(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| pattern == ANY || pattern == value)
}

fn matches_path(pattern: &str, path: &str) -> bool {
    pattern == path || pattern.ends_with(ANY) && path.starts_with(pattern.trim_end_matches(ANY))
}

fn matches_resource(pattern: &str, target: &Resource) -> bool {
    match pattern.split_once('/') {
        None => pattern == ANY || pattern == target.resource && target.subresource.is_empty(),
        Some((resource, subresource)) => {
            !subresource.is_empty()
                && subresource == target.subresource
                && (resource == ANY || resource == target.resource)
        }
    }
}
