//! Where an object is kept: `/registry/GROUP/RESOURCE/[NAMESPACE/]NAME`.

use bytes::Bytes;

pub(super) const PREFIX: &str = "/registry/";

/// The core group has no name. Every other group has a dot in it, or is built in.
const CORE: &str = "core";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    /// `GROUP/RESOURCE`.
    pub(super) shelf: String,
    /// `NAMESPACE/NAME`, or `NAME`. Lists come in this order, as on stock.
    pub(super) path: String,
}

impl Key {
    pub(crate) fn new(shelf: &str, namespace: &str, name: &str) -> Self {
        let path =
            if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") };
        Self { shelf: shelf.to_owned(), path }
    }

    /// The name of the shelf that holds a resource.
    pub(crate) fn shelf_of(group: &str, resource: &str) -> String {
        format!("{}/{resource}", if group.is_empty() { CORE } else { group })
    }

    pub(crate) fn parse(stored: &[u8]) -> Option<Self> {
        let rest = str::from_utf8(stored).ok()?.strip_prefix(PREFIX)?;
        let (end_of_shelf, _) = rest.match_indices('/').nth(1)?;
        Some(Self {
            shelf: rest[..end_of_shelf].to_owned(),
            path: rest[end_of_shelf + 1..].to_owned(),
        })
    }

    pub(super) fn stored(&self) -> Bytes {
        format!("{PREFIX}{}/{}", self.shelf, self.path).into()
    }

    pub(crate) fn group_and_resource(&self) -> (&str, &str) {
        let (group, resource) = self.shelf.split_once('/').unwrap_or_default();
        (if group == CORE { "" } else { group }, resource)
    }
}

/// The namespace and the name in a key's path.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.split_once('/').unwrap_or(("", path))
}
