//! One pass over everything in a namespace.

use std::fmt;

use futures::channel::mpsc;
use http::Method;
use jiff::Timestamp;
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::json;

use super::conditions::Findings;
use super::{FINALIZER, News, doomed};
use crate::control::{Action, Api, Failure, Key, Patch, Resource};
use crate::discovery;

pub(super) struct Sweep {
    pub(super) key: Key,
    pub(super) uid: String,
    pub(super) reports: mpsc::UnboundedSender<News>,
}

impl Action for Sweep {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let Self { key, uid, reports } = self;
        // By now the name may be a new namespace's.
        let live = api.get(Resource::NAMESPACES, key).await?;
        let Some(mut namespace) = live.filter(|live| doomed(live).as_ref() == Some(uid)) else {
            return Ok(());
        };
        let findings = self.empty(api).await;
        _ = reports
            .unbounded_send(News::Left(key.clone(), findings.left.keys().copied().collect()));

        let conditions = findings.conditions(&namespace, Timestamp::now());
        if conditions != namespace.items("/status/conditions") {
            let version = namespace.resource_version();
            let patch = json!({"metadata": {"resourceVersion": version}, "status": {"conditions": conditions}});
            namespace =
                api.patch(Resource::NAMESPACES, key, Some("status"), &Patch::Merge(patch)).await?;
        }
        if let Some(failure) = findings.undiscovered.or(findings.undeleted) {
            return Err(failure);
        }
        if findings.left.is_empty() {
            namespace.retain("/spec/finalizers", |finalizer| finalizer != FINALIZER);
            api.submit(Method::PUT, Resource::NAMESPACES, key, "finalize", &namespace).await?;
        }
        Ok(())
    }
}

impl Sweep {
    async fn empty(&self, api: &Api) -> Findings {
        let mut findings = Findings::default();
        // Pods go first, so that none outlives the policies that confine it.
        findings.undeleted = self.clear(api, Resource::PODS, &mut findings).await.err();
        if findings.undeleted.is_some() || !findings.left.is_empty() {
            return findings;
        }
        match discovery::read(api).await {
            Ok(all) => {
                for served in all.into_iter().filter(|served| served.is_namespaced) {
                    let failure = self.clear(api, served.resource, &mut findings).await.err();
                    findings.undeleted = findings.undeleted.or(failure);
                }
            }
            Err(failure) => findings.undiscovered = Some(failure),
        }
        findings
    }

    /// Deletes the objects of one resource, and notes those that stay.
    async fn clear(&self, api: &Api, of: Resource, findings: &mut Findings) -> Result<(), Failure> {
        let (namespace, mut is_empty) = (&self.key.name, true);
        api.each_metadata(of, namespace, |_| is_empty = false).await?;
        if is_empty {
            return Ok(());
        }
        api.delete_all(of, namespace).await?;
        api.each_metadata(of, namespace, |object| findings.count(of, object)).await
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "empty Namespace {}", self.key)
    }
}
