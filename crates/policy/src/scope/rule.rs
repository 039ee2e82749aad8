//! One rule of a scope, and which requests it covers.

use std::sync::Arc;

use objects::kind;
use objects::meta::Meta;
use serde::Deserialize;
use serde_json::Value;

use super::Reach;
use super::relation::NodeIs;
use crate::{Request, Target, rbac};

/// Subresources that lead into a container or a node, where `get` is enough to change things.
const STREAMS: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

#[derive(Debug, PartialEq)]
pub(super) struct Rule {
    /// Its groups, resources and paths, which match as a role's do.
    subject: rbac::Rule,
    namespaces: Vec<String>,
    pub(super) names: Vec<String>,
    pub(super) read: Option<Reach>,
    pub(super) write: Option<Reach>,
    pub(super) mutable: Vec<String>,
    pub(super) node_is: Option<Arc<NodeIs>>,
}

/// How many of the objects that a request is aimed at are a rule's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    Part,
    Whole,
}

impl Rule {
    /// A reach that cannot be read denies.
    pub(super) fn read(rule: &Value) -> Self {
        let list = |pointer| rule.texts(pointer).map(str::to_owned).collect();
        let reach = |side| Option::deserialize(&rule[side]).unwrap_or(Some(Reach::Deny));
        // On a built-in kind it would let a caller make a workload or a token Secret its own.
        let is_custom = |group| group != "*" && !kind::is_builtin_group(group);
        let node_is = NodeIs::read(&rule["nodeIs"]);
        Self {
            subject: rbac::Rule {
                verbs: vec!["*".to_owned()],
                api_groups: list("/apiGroups"),
                resources: list("/resources"),
                paths: list("/nonResourceURLs"),
                ..rbac::Rule::default()
            },
            namespaces: list("/namespaces"),
            names: list("/names"),
            read: reach("read"),
            write: reach("write"),
            mutable: list("/mutable"),
            node_is: node_is.filter(|_| rule.texts("/apiGroups").all(is_custom)).map(Arc::new),
        }
    }

    pub(super) fn cover(&self, request: &Request) -> Option<Cover> {
        if !self.subject.allows(request) {
            return None;
        }
        let Some(target) = request.resource() else { return Some(Cover::Whole) };
        let among = |listed: &[String], asked: &String| match asked.as_str() {
            _ if listed.is_empty() => Some(Cover::Whole),
            "" => Some(Cover::Part),
            _ => listed.contains(asked).then_some(Cover::Whole),
        };
        let namespaces = among(&self.namespaces, &target.namespace)?;
        if namespaces == Cover::Part
            && target.resource != "namespaces"
            && kind::is_cluster_scoped(&target.group, &target.resource)
        {
            return None;
        }
        // A creation has its name in the body, where a condition checks it.
        let is_named_later = is_nameless_create(request);
        let names = if is_named_later { Cover::Whole } else { among(&self.names, &target.name)? };
        Some(namespaces.min(names))
    }
}

impl crate::Resource {
    /// Whether it leads into a container or a node.
    pub fn is_stream(&self) -> bool {
        STREAMS.contains(&&*self.subresource)
    }
}

/// Whether a rule's `read` decides the request, and not its `write`.
pub(crate) fn is_read(request: &Request) -> bool {
    match &request.target {
        Target::Path(_) => matches!(request.verb.as_str(), "get" | "head"),
        Target::Resource(target) => request.is_read() && !target.is_stream(),
    }
}

pub(super) fn is_nameless_create(request: &Request) -> bool {
    let is_nameless = |it: &crate::Resource| it.name.is_empty() && it.subresource.is_empty();
    request.verb == "create" && request.resource().is_some_and(is_nameless)
}

/// The rule that gives `request` this reach, as it is written in a NodeScope.
pub(super) fn wanted(request: &Request, reach: &str) -> String {
    let side = if is_read(request) { "read" } else { "write" };
    match &request.target {
        Target::Path(path) => format!("{{nonResourceURLs: [{path:?}], {side}: {reach}}}"),
        Target::Resource(target) => format!(
            "{{apiGroups: [{:?}], resources: [{}{}{}], {side}: {reach}}}",
            target.group,
            target.resource.escape_debug(),
            if target.subresource.is_empty() { "" } else { "/" },
            target.subresource.escape_debug(),
        ),
    }
}
