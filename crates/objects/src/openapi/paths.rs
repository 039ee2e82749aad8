//! The URLs of a kind, and the operations on each.

use serde_json::{Value, json};

use super::components::Components;
use crate::kind::Kind;
use crate::{managed, patch};

/// Query parameters, each with its type.
type Query = &'static [(&'static str, &'static str)];

const WRITE: Query =
    &[("dryRun", "string"), ("fieldManager", "string"), ("fieldValidation", "string")];
const FORCE: Query = &[("force", "boolean")];
const DELETE: Query =
    &[("dryRun", "string"), ("gracePeriodSeconds", "integer"), ("propagationPolicy", "string")];
const SELECT: Query = &[("fieldSelector", "string"), ("labelSelector", "string")];
const LIST: Query = &[
    ("allowWatchBookmarks", "boolean"),
    ("continue", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];

/// What a URL serves.
struct Resource {
    group_version_kind: Value,
    object: Value,
    list: Value,
    is_custom: bool,
}

pub(super) fn of(kind: &Kind, components: &mut Components) -> Vec<(String, Value)> {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let base = format!("/{root}/{}", kind.api_version());
    let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("{base}{scope}/{}", kind.plural);
    let resource = Resource {
        group_version_kind: json!({"group": kind.group, "version": kind.version, "kind": kind.kind}),
        object: components.kind(kind),
        list: if kind.serves("list") { components.list(kind) } else { Value::Null },
        is_custom: kind.schema.is_custom(),
    };

    let mut paths = Vec::new();
    let served = |verbs: &'static [&str]| verbs.iter().copied().filter(|verb| kind.serves(verb));
    let item = format!("{collection}/{{name}}");
    paths.extend(resource.path(collection, served(&["create", "list", "deletecollection"])));
    paths.extend(resource.path(item.clone(), served(&["get", "update", "patch", "delete"])));
    if kind.namespaced {
        paths.extend(resource.path(format!("{base}/{}", kind.plural), served(&["list"])));
    }
    for subresource in &kind.subresources {
        let body = subresource.body.and_then(|(group, version, kind)| {
            Some(Resource {
                group_version_kind: json!({"group": group, "version": version, "kind": kind}),
                object: components.builtin_kind(group, version, kind)?,
                list: Value::Null,
                is_custom: resource.is_custom,
            })
        });
        let (url, verbs) = (format!("{item}/{}", subresource.name), subresource.verbs.iter());
        paths.extend(body.as_ref().unwrap_or(&resource).path(url, verbs.copied()));
    }
    paths
}

impl Resource {
    fn path<'v>(
        &self,
        url: String,
        verbs: impl Iterator<Item = &'v str>,
    ) -> Option<(String, Value)> {
        let operations = verbs.filter_map(|verb| self.operation(verb));
        let mut item: serde_json::Map<_, _> = operations.collect();
        if item.is_empty() {
            return None;
        }
        let names = url.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
        item.insert("parameters".into(), names.map(parameter).collect());
        Some((url, item.into()))
    }

    fn operation(&self, verb: &str) -> Option<(String, Value)> {
        let (method, action, query): (_, _, &[Query]) = match verb {
            "get" => ("get", verb, &[]),
            "list" => ("get", verb, &[SELECT, LIST]),
            "create" => ("post", "post", &[WRITE]),
            "update" => ("put", "put", &[WRITE]),
            "patch" => ("patch", verb, &[WRITE, FORCE]),
            "delete" => ("delete", verb, &[DELETE]),
            "deletecollection" => ("delete", verb, &[DELETE, SELECT]),
            _ => return None,
        };
        let anything = json!({"type": "object"});
        let answer = match (method, verb) {
            ("delete", _) => &anything,
            (_, "list") => &self.list,
            _ => &self.object,
        };
        let code = if verb == "create" { "201" } else { "200" };
        let parameter =
            |(name, form): &(_, _)| json!({"name": name, "in": "query", "schema": {"type": form}});
        let mut operation = json!({
            "parameters": query.iter().copied().flatten().map(parameter).collect::<Value>(),
            "responses": {code: {"description": "Success", "content": {"application/json": {"schema": answer}}}},
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": self.group_version_kind,
        });
        let (media_types, body) = match method {
            "post" | "put" => (vec!["application/json", "application/yaml"], &self.object),
            "patch" => (self.patch_types(), &anything),
            _ => (Vec::new(), &anything),
        };
        for media_type in media_types {
            operation["requestBody"]["content"][media_type]["schema"] = body.clone();
        }
        Some((method.to_owned(), operation))
    }

    /// kubectl chooses the kind of patch for `apply` from this list.
    fn patch_types(&self) -> Vec<&'static str> {
        let taken = patch::Type::MEDIA_TYPES.into_iter();
        let taken =
            taken.filter(|(_, found)| !(self.is_custom && *found == patch::Type::Strategic));
        taken.map(|(name, _)| name).chain([managed::APPLY_MEDIA_TYPE]).collect()
    }
}
