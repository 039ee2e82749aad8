//! What is being asked.

use std::fmt;

use objects::names;
use objects::selector::{FieldSelector, LabelSelector};

/// A verb and what it is aimed at.
#[derive(Clone, Debug)]
pub struct Request {
    /// An API verb such as `watch`, an RBAC-only verb such as `bind`, or a lower-case HTTP method.
    pub verb: String,
    pub target: Target,
    /// The webhook's reason, if it has [allowed](Self::granted_by_webhook) this very request.
    pub(crate) webhook_grant: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Target {
    Resource(Resource),
    /// A path that names no resource, such as `/readyz`.
    Path(String),
}

/// Objects of one resource. An empty string leaves its part open, as in Kubernetes.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    /// For a list or a watch, the name that its field selector demands.
    pub name: String,
    /// The field selector of a list, a watch or a delete-collection.
    pub fields: FieldSelector,
    /// Its label selector.
    pub labels: LabelSelector,
}

impl Request {
    pub fn new(verb: impl Into<String>, resource: Resource) -> Self {
        Self { verb: verb.into(), target: Target::Resource(resource), webhook_grant: None }
    }

    pub fn path(verb: impl Into<String>, path: impl Into<String>) -> Self {
        Self { verb: verb.into(), target: Target::Path(path.into()), webhook_grant: None }
    }

    pub fn resource(&self) -> Option<&Resource> {
        match &self.target {
            Target::Resource(resource) => Some(resource),
            Target::Path(_) => None,
        }
    }

    /// Whether the verb only reads.
    pub fn is_read(&self) -> bool {
        matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

impl Resource {
    /// Every object of `resource`, which may name a subresource as `pods/log` does.
    pub fn new(group: &str, resource: &str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Self {
            group: group.to_owned(),
            resource: resource.to_owned(),
            subresource: subresource.to_owned(),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Rules that name objects also cover a list or a watch of just that name.
    #[must_use]
    pub fn named_by_selector(mut self, verb: &str) -> Self {
        if self.name.is_empty() && matches!(verb, "list" | "watch") {
            let name = self.fields.exact("metadata.name");
            let name = name.filter(|name| names::path_segment(name).is_ok());
            self.name = name.unwrap_or_default().to_owned();
        }
        self
    }
}

/// Reads as `get deployments.apps/scale "web" in namespace "shop"`.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.verb.escape_debug())?;
        let target = match &self.target {
            Target::Path(path) => return write!(f, "path {path:?}"),
            Target::Resource(target) => target,
        };
        write!(f, "{}", target.resource.escape_debug())?;
        if !target.group.is_empty() {
            write!(f, ".{}", target.group.escape_debug())?;
        }
        if !target.subresource.is_empty() {
            write!(f, "/{}", target.subresource.escape_debug())?;
        }
        if !target.name.is_empty() {
            write!(f, " {:?}", target.name)?;
        }
        if target.namespace.is_empty() {
            f.write_str(" at the cluster scope")
        } else {
            write!(f, " in namespace {:?}", target.namespace)
        }
    }
}
