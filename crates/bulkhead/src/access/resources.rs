//! The cluster's resources, by the names that kubectl knows them by.

use anyhow::Result;
use objects::meta::Meta;
use serde_json::Value;

use crate::client::Client;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// What roles name and no URL does, as group and resource. None has a namespace.
const ONLY_IN_ROLES: [(&str, &str); 5] = [
    ("", "users"),
    ("", "groups"),
    ("authentication.k8s.io", "uids"),
    ("authentication.k8s.io", "userextras"),
    ("certificates.k8s.io", "signers"),
];

/// Subresources that kubelets and add-ons ask about, whether or not the server has them.
const DELEGATED: [(&str, &[&str]); 3] = [
    ("pods", &["proxy"]),
    ("nodes", &["log", "metrics", "proxy", "stats"]),
    ("services", &["proxy"]),
];

#[derive(Clone)]
pub(super) struct Known {
    pub(super) group: String,
    /// Empty for a resource that is not served.
    pub(super) version: String,
    pub(super) plural: String,
    pub(super) is_namespaced: bool,
    /// Its singular, its kind and its short names.
    aliases: Vec<String>,
    subresources: Vec<String>,
}

/// In the order of discovery, which puts the core group and preferred versions first.
pub(super) struct Resources(Vec<Known>);

impl Resources {
    pub(super) async fn discover(client: &Client) -> Result<Self> {
        let mut known = Vec::new();
        for path in ["/api", "/apis"] {
            let groups = client.heard(client.api.get_as(path, AGGREGATED).await)?.into_object()?;
            for group in groups.items("/items") {
                for version in group.items("/versions") {
                    let resources = version.items("/resources").iter();
                    known.extend(resources.map(|resource| Known::read(group, version, resource)));
                }
            }
        }
        known.extend(ONLY_IN_ROLES.map(|(group, plural)| Known::unserved(group, plural, false)));
        Ok(Self(known))
    }

    /// Finds `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`, in any case. As for kubectl, a group may
    /// be cut short at a dot.
    pub(super) fn find(&self, typed: &str) -> Option<&Known> {
        let typed = typed.to_lowercase();
        let (name, place) = typed.split_once('.').unwrap_or((&typed, ""));
        let is_in = |known: &&Known| {
            let versioned = format!("{}.{}", known.version, known.group);
            let is_cut_short =
                known.group.strip_prefix(place).is_some_and(|it| it.starts_with('.'));
            [&*known.group, &*versioned, ""].contains(&place) || is_cut_short
        };
        let mut placed = self.0.iter().filter(is_in);
        let by_plural = placed.clone().find(|known| known.plural == name);
        by_plural.or_else(|| placed.find(|known| known.aliases.iter().any(|alias| alias == name)))
    }
}

impl Known {
    pub(super) fn unserved(group: &str, plural: &str, is_namespaced: bool) -> Self {
        Self {
            group: group.to_owned(),
            version: String::new(),
            plural: plural.to_owned(),
            is_namespaced,
            aliases: plural.strip_suffix('s').map(str::to_owned).into_iter().collect(),
            subresources: Vec::new(),
        }
    }

    fn read(group: &Value, version: &Value, resource: &Value) -> Self {
        let names = ["/singularResource", "/responseKind/kind"].map(|name| resource.text(name));
        let aliases = names.into_iter().chain(resource.texts("/shortNames"));
        let subresources = resource.items("/subresources").iter();
        Self {
            group: group.name().to_owned(),
            version: version.text("/version").to_owned(),
            plural: resource.text("/resource").to_owned(),
            is_namespaced: resource.text("/scope") == "Namespaced",
            aliases: aliases.map(str::to_lowercase).collect(),
            subresources: subresources.map(|it| it.text("/subresource").to_owned()).collect(),
        }
    }

    pub(super) fn has_subresource(&self, name: &str) -> bool {
        let is_delegated = |(plural, names): &(&str, &[&str])| {
            self.group.is_empty() && *plural == self.plural && names.contains(&name)
        };
        self.subresources.iter().any(|own| own == name) || DELEGATED.iter().any(is_delegated)
    }
}
