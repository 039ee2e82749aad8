//! Keeps the view up with the API server.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::api::{ApiResource, GroupVersionKind};
use kube::runtime::watcher::{self, Event, watcher};
use objects::{kind, node_scope};

use super::Cluster;
use super::document::Document;

/// Scoped callers wait for the guard, so the pause does not grow.
const PAUSE: Duration = Duration::from_secs(1);

/// A resource that scopes depend on. All are at `v1`.
pub(crate) struct Watched {
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    needs_only_metadata: bool,
}

pub(crate) static WATCHED: [Watched; 6] = [
    Watched { group: kind::OWN_GROUP, plural: node_scope::RESOURCE, needs_only_metadata: false },
    Watched { group: "", plural: "pods", needs_only_metadata: false },
    Watched { group: "", plural: "nodes", needs_only_metadata: false },
    Watched { group: "", plural: "persistentvolumes", needs_only_metadata: false },
    Watched { group: "apps", plural: "replicasets", needs_only_metadata: true },
    Watched { group: "batch", plural: "jobs", needs_only_metadata: true },
];

impl Cluster {
    /// Never ends.
    pub(crate) async fn follow(&self) {
        let each = WATCHED.iter().map(|watched| async move {
            if watched.needs_only_metadata {
                self.follow_one::<true>(watched).await;
            } else {
                self.follow_one::<false>(watched).await;
            }
        });
        join_all(each).await;
    }

    /// Lists again after any error, since a watcher does not say when it has resumed.
    async fn follow_one<const ONLY_METADATA: bool>(&self, watched: &'static Watched) {
        let Watched { group, plural, .. } = watched;
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", ""), plural);
        let objects =
            kube::Api::<Document<ONLY_METADATA>>::all_with(self.client.clone(), &resource);
        let mut complaint = None;
        loop {
            let mut events = watcher(objects.clone(), watcher::Config::default()).boxed();
            let error = loop {
                match events.next().await {
                    Some(Ok(Event::Init)) => self.change(|view| view.begin_list(watched)),
                    Some(Ok(Event::InitApply(document) | Event::Apply(document))) => {
                        self.change(|view| view.set(watched, document.object));
                    }
                    Some(Ok(Event::Delete(document))) => {
                        self.change(|view| view.remove(watched, &document.object));
                    }
                    Some(Ok(Event::InitDone)) => {
                        self.change(|view| view.end_list(watched));
                        if complaint.take().is_some() {
                            tracing::warn!("can read {plural} again");
                        }
                    }
                    Some(Err(error)) => break error,
                    None => return,
                }
            };
            if matches!(&error, watcher::Error::WatchError(status) if status.code == 410) {
                continue;
            }
            self.change(|view| view.begin_list(watched));
            let explanation = explain(&error);
            if complaint.as_ref() != Some(&explanation) {
                tracing::warn!("cannot read {plural}, and so decides nothing: {explanation}");
            }
            complaint = Some(explanation);
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    let (InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status))) =
        error
    else {
        return error.to_string();
    };
    let remedy = match status.code {
        401 => "; renew the credential in the guard's kubeconfig, and start the guard again",
        403 | 404 => {
            "; apply install.yaml, and run the guard as the user or account bulkhead-guard"
        }
        _ => "",
    };
    format!("{} {}{remedy}", status.code, status.message.trim())
}
