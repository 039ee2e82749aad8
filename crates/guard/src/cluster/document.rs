//! An object from the API server, read so that its writer cannot make the reading fail.
//!
//! Stock keeps the managed fields that a node or a tenant sends, however deep they nest and whatever
//! time they claim. One object that cannot be read would fail every list, and so be an outage.

use std::borrow::Cow;

use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use objects::meta::Meta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// Without its managed fields. `ONLY_METADATA` is what a watch of it asks the server for.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Sent")]
pub(super) struct Document<const ONLY_METADATA: bool = false> {
    pub(super) object: Value,
    /// What a watcher needs in order to resume.
    position: ObjectMeta,
}

#[derive(Deserialize)]
struct Sent {
    #[serde(default)]
    metadata: Metadata,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    /// Skipping, unlike parsing, has no limit of depth.
    #[serde(default, rename = "managedFields")]
    _skipped: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl<const ONLY_METADATA: bool> From<Sent> for Document<ONLY_METADATA> {
    fn from(Sent { metadata, rest }: Sent) -> Self {
        let mut object = Value::Object(rest);
        object["metadata"] = Value::Object(metadata.rest);
        let resource_version = Some(object.text("/metadata/resourceVersion").to_owned());
        Self { object, position: ObjectMeta { resource_version, ..ObjectMeta::default() } }
    }
}

impl<const ONLY_METADATA: bool> kube::Resource for Document<ONLY_METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        ONLY_METADATA
    }

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.position
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.position
    }
}
