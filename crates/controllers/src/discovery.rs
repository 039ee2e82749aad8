//! Which resources the server has, for the controllers that deal with all of them.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use objects::meta::Meta;
use serde_json::Value;

use crate::control::{Api, Failure, Resource};

/// Every resource, in a role.
pub(crate) const EVERYTHING: Resource = Resource::v1("*", "*", "*");
pub(crate) const DEFINITIONS: Resource =
    Resource::v1("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions");

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const RETRY: Duration = Duration::from_secs(2);
/// How many changes to definitions one reading may answer.
const CHANGES_AT_ONCE: usize = 256;

/// A resource whose objects are stored, in the version that the server prefers for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Served {
    pub(crate) resource: Resource,
    pub(crate) is_namespaced: bool,
}

/// What is served now.
pub(crate) async fn read(api: &Api) -> Result<Vec<Served>, Failure> {
    let mut all = served(&api.read("/api", AGGREGATED).await?);
    all.extend(served(&api.read("/apis", AGGREGATED).await?));
    Ok(all)
}

/// What is served now, and again whenever a definition has changed.
///
/// The loop looks for its own writes in the watch of a resource that was opened last, so call this
/// before any other watch of definitions.
pub(crate) fn watch(api: &Api) -> BoxStream<'static, Vec<Served>> {
    let changes = api.watch_metadata(DEFINITIONS, "", |_| None::<()>).ready_chunks(CHANGES_AT_ONCE);
    let api = api.clone();
    changes.then(move |_| read_at_last(api.clone())).boxed()
}

async fn read_at_last(api: Api) -> Vec<Served> {
    loop {
        match read(&api).await {
            Ok(served) => return served,
            Err(failure) => api.report("find out which resources are served", &failure),
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// `name.group`, as kubectl, quotas and definitions write it.
pub(crate) fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.to_owned() } else { format!("{name}.{group}") }
}

fn served(groups: &Value) -> Vec<Served> {
    let mut all = Vec::new();
    for group in groups.items("/items") {
        let first = all.len();
        // The preferred version comes first, but need not have every resource.
        for version in group.items("/versions") {
            for entry in version.items("/resources") {
                let plural = entry.text("/resource");
                let has = |verb| entry.texts("/verbs").any(|own| own == verb);
                let is_same = |other: &Served| other.resource.plural == plural;
                if has("list") && has("watch") && has("delete") && !all[first..].iter().any(is_same)
                {
                    let (version, kind) =
                        (version.text("/version"), entry.text("/responseKind/kind"));
                    let resource = Resource::discovered(group.name(), version, kind, plural);
                    all.push(Served { resource, is_namespaced: entry["scope"] == "Namespaced" });
                }
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_stored_resource_is_found_once_in_its_best_version() {
        let entry = |plural: &str, scope: &str, verbs: &[&str]| json!({"resource": plural, "scope": scope, "verbs": verbs, "responseKind": {"kind": "K"}});
        let stored = ["delete", "list", "watch"];
        let versions = json!([
            {"version": "v2", "resources": [entry("both", "Namespaced", &stored), entry("reviews", "Cluster", &["create"])]},
            {"version": "v1", "resources": [entry("both", "Namespaced", &stored), entry("old", "Cluster", &stored)]},
        ]);
        let found =
            served(&json!({"items": [{"metadata": {"name": "a.test"}, "versions": versions}]}));
        let found =
            found.iter().map(|it| (it.resource.plural, it.resource.version, it.is_namespaced));
        assert_eq!(Vec::from_iter(found), [("both", "v2", true), ("old", "v1", false)]);
    }
}
