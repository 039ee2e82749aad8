//! Where objects are on the server.

use std::fmt;

use k8s_openapi::Resource;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// A request path in which names stay names, whatever characters they hold.
#[derive(Clone, Debug)]
pub(crate) struct Path(String);

impl Path {
    /// All objects of a kind, in every namespace.
    pub(crate) fn all<K: Resource>() -> Self {
        Self::group::<K>().join(K::URL_PATH_SEGMENT)
    }

    /// The objects of a kind in one namespace.
    pub(crate) fn within<K: Resource>(namespace: &str) -> Self {
        Self::group::<K>().join("namespaces").join(namespace).join(K::URL_PATH_SEGMENT)
    }

    /// The root of a group that has no Rust types, such as `bulkhead.dev/v1`.
    pub(crate) fn of_group(api_version: &str) -> Self {
        Self(format!("/apis/{api_version}"))
    }

    /// An object of this collection, or a subresource of this object.
    pub(crate) fn join(&self, segment: &str) -> Self {
        Self(format!("{self}/{}", utf8_percent_encode(segment, ESCAPED)))
    }

    /// This path with a query parameter added.
    pub(super) fn query(&self, key: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{self}{separator}{key}={}", utf8_percent_encode(value, ESCAPED)))
    }

    /// The objects of this collection whose `field` has this value.
    pub(crate) fn select(&self, field: &str, value: &str) -> Self {
        self.query("fieldSelector", &format!("{field}={value}"))
    }

    /// The same, for just the object of this name.
    pub(crate) fn select_named(&self, field: &str, value: &str, name: &str) -> Self {
        self.query("fieldSelector", &format!("{field}={value},metadata.name={name}"))
    }

    fn group<K: Resource>() -> Self {
        let root = if K::GROUP.is_empty() { "api" } else { "apis" };
        Self(format!("/{root}/{}", K::API_VERSION))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
