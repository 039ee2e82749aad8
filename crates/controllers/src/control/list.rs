//! Lists that are read from the server, for decisions that a cache is too stale to make.

use objects::meta::Meta;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Api, Failure, Key, Resource};

pub(super) const PAGE: usize = 500;
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

impl Api {
    /// Visits each object in a namespace or, if that is empty, in all. The list is of one moment,
    /// after every write that has been acknowledged.
    pub(crate) async fn each(
        &self,
        of: Resource,
        namespace: &str,
        visit: impl FnMut(&Value),
    ) -> Result<(), Failure> {
        self.pages(of, namespace, "application/json", visit).await
    }

    /// As [`Self::each`], but only `metadata` is sent.
    pub(crate) async fn each_metadata(
        &self,
        of: Resource,
        namespace: &str,
        visit: impl FnMut(&Value),
    ) -> Result<(), Failure> {
        self.pages(of, namespace, METADATA, visit).await
    }

    async fn pages(
        &self,
        of: Resource,
        namespace: &str,
        accept: &str,
        mut visit: impl FnMut(&Value),
    ) -> Result<(), Failure> {
        let first = format!("{}?limit={PAGE}", of.path(&Key::new(namespace, "")));
        let mut path = first.clone();
        loop {
            let page = self.read(&path, accept).await?;
            page.items("/items").iter().for_each(&mut visit);
            path = match page.text("/metadata/continue") {
                "" => return Ok(()),
                next => format!("{first}&continue={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
            };
        }
    }
}
