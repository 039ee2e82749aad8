//! What is served, in the aggregated form and in the older one of a document per version.

use std::cmp::Reverse;

use http::{HeaderMap, Response, StatusCode};
use objects::kind::{Kind, Subresource};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, MediaRange, accepted};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(super) struct Group<'a> {
    pub(super) name: &'a str,
    /// The preferred one first.
    pub(super) versions: Vec<Version<'a>>,
}

pub(super) struct Version<'a> {
    pub(super) name: &'a str,
    kinds: Vec<&'a Kind>,
}

pub(super) fn all_groups(catalog: &Catalog) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    for kind in catalog.kinds() {
        let index = groups.iter().position(|group| group.name == kind.group).unwrap_or_else(|| {
            groups.push(Group { name: &kind.group, versions: Vec::new() });
            groups.len() - 1
        });
        let versions = &mut groups[index].versions;
        match versions.iter_mut().find(|version| version.name == kind.version) {
            Some(version) => version.kinds.push(kind),
            None => versions.push(Version { name: &kind.version, kinds: vec![kind] }),
        }
    }
    for group in &mut groups {
        group.versions.sort_by_key(|version| (Reverse(maturity(version.name)), version.name));
    }
    groups
}

/// Orders `v2` over `v1` over `v2beta1` over `v1alpha1`, and all of them over any other name.
fn maturity(version: &str) -> Option<(u8, u32, u32)> {
    let number = version.strip_prefix('v')?;
    let staged = |stage, rank| number.split_once(stage).map(|(major, minor)| (rank, major, minor));
    let (rank, major, minor) = staged("alpha", 0).or(staged("beta", 1)).unwrap_or((2, number, "0"));
    Some((rank, major.parse().ok()?, minor.parse().ok()?))
}

pub(super) fn core(catalog: &Catalog, headers: &HeaderMap) -> Response<Body> {
    let groups = all_groups(catalog).into_iter().filter(|group| group.name.is_empty());
    if wants_aggregated(headers) {
        return aggregated(groups);
    }
    reply::json(
        StatusCode::OK,
        &json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
    )
}

pub(super) fn groups(catalog: &Catalog, headers: &HeaderMap) -> Response<Body> {
    let groups = all_groups(catalog).into_iter().filter(|group| !group.name.is_empty());
    if wants_aggregated(headers) {
        return aggregated(groups);
    }
    let groups: Vec<_> = groups.map(|group| group.summary()).collect();
    reply::json(
        StatusCode::OK,
        &json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}),
    )
}

pub(super) fn group(catalog: &Catalog, name: &str) -> Result<Response<Body>> {
    let mut summary = all_groups(catalog)
        .iter()
        .find(|group| group.name == name)
        .ok_or_else(ApiError::no_route)?
        .summary();
    (summary["apiVersion"], summary["kind"]) = ("v1".into(), "APIGroup".into());
    Ok(reply::json(StatusCode::OK, &summary))
}

pub(super) fn resources(catalog: &Catalog, group: &str, version: &str) -> Result<Response<Body>> {
    let kinds: Vec<_> =
        catalog.kinds().filter(|kind| kind.group == group && kind.version == version).collect();
    let group_version = kinds.first().ok_or_else(ApiError::no_route)?.api_version();
    let mut resources = Vec::new();
    for kind in kinds {
        let resource = json!({
            "name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced, "kind": kind.kind, "verbs": kind.verbs,
        });
        resources.push(with_aliases(resource, kind));
        for subresource in &kind.subresources {
            let (body_group, body_version, body_kind) = body_of(kind, subresource);
            let name = format!("{}/{}", kind.plural, subresource.name);
            let mut resource = json!({
                "name": name, "singularName": "", "namespaced": kind.namespaced, "kind": body_kind, "verbs": subresource.verbs,
            });
            if (body_group, body_version) != (group, version) {
                (resource["group"], resource["version"]) = (body_group.into(), body_version.into());
            }
            resources.push(resource);
        }
    }
    let list = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": group_version, "resources": resources});
    Ok(reply::json(StatusCode::OK, &list))
}

impl Group<'_> {
    fn summary(&self) -> Value {
        let version = |version: &Version| json!({"groupVersion": format!("{}/{}", self.name, version.name), "version": version.name});
        let versions: Vec<_> = self.versions.iter().map(version).collect();
        json!({"name": self.name, "preferredVersion": versions.first(), "versions": versions})
    }
}

fn wants_aggregated(headers: &HeaderMap) -> bool {
    let is_aggregated = |range: &MediaRange| {
        [range.parameter("g"), range.parameter("v"), range.parameter("as")]
            == ["apidiscovery.k8s.io", "v2", "APIGroupDiscoveryList"]
    };
    let mut served = accepted(headers).into_iter().filter(|range| range.takes_json());
    served
        .find(|range| is_aggregated(range) || range.parameter("as").is_empty())
        .is_some_and(|range| is_aggregated(&range))
}

fn aggregated<'a>(groups: impl Iterator<Item = Group<'a>>) -> Response<Body> {
    let version = |version: &Version| {
        let resources: Vec<_> =
            version.kinds.iter().map(|kind| aggregated_resource(kind)).collect();
        json!({"version": version.name, "resources": resources, "freshness": "Current"})
    };
    let group = |group: Group| {
        let metadata = if group.name.is_empty() { json!({}) } else { json!({"name": group.name}) };
        json!({"metadata": metadata, "versions": group.versions.iter().map(version).collect::<Value>()})
    };
    let items: Vec<_> = groups.map(group).collect();
    let list = json!({"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "metadata": {}, "items": items});
    reply::whole(StatusCode::OK, AGGREGATED, reply::encode(&list))
}

fn aggregated_resource(kind: &Kind) -> Value {
    let response_kind =
        |(group, version, kind)| json!({"group": group, "version": version, "kind": kind});
    let mut resource = json!({
        "resource": kind.plural,
        "singularResource": kind.singular,
        "responseKind": response_kind((&*kind.group, &*kind.version, &*kind.kind)),
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "verbs": kind.verbs,
    });
    if !kind.subresources.is_empty() {
        let describe = |subresource: &Subresource| json!({"subresource": subresource.name, "responseKind": response_kind(body_of(kind, subresource)), "verbs": subresource.verbs});
        resource["subresources"] = kind.subresources.iter().map(describe).collect();
    }
    with_aliases(resource, kind)
}

fn body_of<'a>(kind: &'a Kind, subresource: &Subresource) -> (&'a str, &'a str, &'a str) {
    subresource.body.unwrap_or((&kind.group, &kind.version, &kind.kind))
}

fn with_aliases(mut resource: Value, kind: &Kind) -> Value {
    for (field, names) in [("shortNames", &kind.short_names), ("categories", &kind.categories)] {
        if !names.is_empty() {
            resource[field] = json!(names);
        }
    }
    resource
}
