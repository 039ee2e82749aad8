//! Custom resources: kinds that a CustomResourceDefinition adds at run time.
//!
//! [`definition`] is the row of the definitions themselves, and [`status`] decides which of them
//! get their names. [`resource`] turns one into rows like any other. Their hooks hold its
//! [`structural`] schema, by which objects get [`defaults`] and have their [`values`] checked,
//! down to [`pattern`]s and [`format`](mod@format)s. Table columns are read by [`json_path`].

mod defaults;
pub(crate) mod definition;
mod format;
mod json_path;
mod pattern;
mod resource;
mod status;
mod structural;
mod values;

use serde_json::Value;

pub use resource::kinds;
pub use status::settle_status;

use crate::meta::Meta;

/// Keeps a deleted definition until its objects are gone.
pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

/// The version in which a definition's objects are stored.
pub fn storage_version(definition: &Value) -> Option<&str> {
    let mut versions = definition.items("/spec/versions").iter();
    versions.find(|version| version.flag("/storage")).map(|version| version.text("/name"))
}
