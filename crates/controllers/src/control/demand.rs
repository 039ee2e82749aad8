//! Watches that start only once they are needed.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde_json::Value;
use tokio::sync::Notify;

use super::{Api, Resource, Update};

/// A cluster without StatefulSets should not pay for their controller to read every pod.
#[derive(Clone, Default)]
pub(crate) struct Demand(Arc<Notify>);

impl Demand {
    /// Watches the owners, and raises the demand at the first one that `needs` it.
    pub(crate) fn raised_by<T: Send + 'static>(
        api: &Api,
        resource: Resource,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
        needs: fn(&T) -> bool,
    ) -> (Self, BoxStream<'static, Update<T>>) {
        let demand = Self::default();
        let raised = demand.clone();
        let project = move |owner: &Value| {
            let owner = project(owner)?;
            if needs(&owner) {
                raised.raise();
            }
            Some(owner)
        };
        (demand, api.watch(resource, "", project))
    }

    pub(crate) fn raise(&self) {
        self.0.notify_one();
    }

    /// Leaves `watches` unpolled, and so unstarted, until the demand has been raised.
    pub(crate) fn then<T: Send + 'static>(
        self,
        watches: BoxStream<'static, T>,
    ) -> BoxStream<'static, T> {
        let start = async move {
            self.0.notified().await;
            watches
        };
        stream::once(start).flatten().boxed()
    }
}
