//! Who may make a request: every candidate is put to the decision.

use std::collections::BTreeSet;
use std::sync::Arc;

use objects::meta::Meta;
use objects::selector::LabelSelector;
use policy::explanation::{Grantee, Holder, Miss, Source};
use policy::rbac::Subject;
use policy::{Denial, Identity, Permit, Request, Resource, group};
use serde_json::{Value, json};

use super::try_on_object;
use crate::error::{ApiError, Result};
use crate::server::Shared;
use crate::storage::{Cursor, Object, Storage};

pub(super) async fn who_can(server: &Shared, request: Request) -> Result<Value> {
    let (asked, search) = (request.to_string(), Search::new(&server.storage, request));
    // It decodes every pod.
    let found = tokio::task::spawn_blocking(move || search.everyone());
    let (held_back, holders): (Vec<_>, Vec<_>) = found
        .await
        .map_err(ApiError::internal)??
        .into_iter()
        .partition(|it| it.held_back_by.is_some());
    let is_incomplete = server.webhook.is_some();
    Ok(
        json!({"request": asked, "holders": holders, "heldBack": held_back, "incomplete": is_incomplete}),
    )
}

/// A pod that gives `request` to its own node, and would give it to any that it ran on.
pub(super) fn link_elsewhere(storage: &Arc<Storage>, request: Request) -> Result<Option<Miss>> {
    let search = Search::new(storage, request);
    let link = search.nodes()?.find(|node| matches!(node.grant, Source::Pod { .. }));
    Ok(link.map(|Holder { subject, grant, .. }| Miss {
        grant,
        gaps: vec![format!("the pod runs on {subject}")],
    }))
}

struct Search {
    storage: Arc<Storage>,
    request: Request,
}

impl Search {
    fn new(storage: &Arc<Storage>, request: Request) -> Self {
        Self { storage: Arc::clone(storage), request }
    }

    fn everyone(&self) -> Result<Vec<Holder>> {
        // Anonymous callers hold only what is public.
        if let Some(anonymous) = self.group(group::UNAUTHENTICATED) {
            return Ok(self.group(group::AUTHENTICATED).into_iter().chain([anonymous]).collect());
        }
        let grantees = self.storage.with_policy(|state| Grantee::all(state, &self.request));
        let by_role = grantees.into_iter().map(|grantee| {
            let outcome = self.decide(&grantee.identity);
            grantee.decided(outcome)
        });
        let mut holders: Vec<_> = self.group(group::MASTERS).into_iter().chain(by_role).collect();
        holders.extend(self.nodes()?.chain(self.scoped_pods()?));
        holders.sort_by(|a, b| a.subject.cmp(&b.subject));
        Ok(holders)
    }

    fn group(&self, name: &str) -> Option<Holder> {
        let identity = Identity { groups: vec![name.to_owned()], ..Identity::default() };
        self.holder(Subject::Group { name: name.to_owned() }, identity)
    }

    /// Among the nodes that have an object, or a pod.
    fn nodes(&self) -> Result<impl Iterator<Item = Holder>> {
        let (nodes, pods) = (self.all("nodes")?, self.all("pods")?);
        let names = nodes.iter().map(|node| node.name()).chain(pods.iter().map(|pod| &*pod.node));
        let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Ok(names.into_iter().filter_map(|name| {
            let identity = Identity::node(&name);
            self.holder(Subject::Node { name }, identity)
        }))
    }

    /// A pod that no scope holds is just its service account, which a binding names.
    fn scoped_pods(&self) -> Result<impl Iterator<Item = Holder>> {
        let pods = self.all("pods")?.into_iter().filter_map(|pod| {
            let pod = pod.document();
            let (namespace, name) = (pod.namespace().to_owned(), pod.name().to_owned());
            self.holder(Subject::Pod { namespace, name }, Identity::of_pod(&pod))
        });
        Ok(pods.filter(|pod| !pod.limits.bounds.is_empty()))
    }

    fn holder(&self, subject: Subject, identity: Identity) -> Option<Holder> {
        let permit = self.decide(&Arc::new(identity)).ok()?;
        Some(self.storage.with_policy(|state| Holder::of(state, subject, &permit)))
    }

    fn decide(&self, identity: &Arc<Identity>) -> Result<Permit, Denial> {
        try_on_object(&self.storage, self.storage.decide(identity, self.request.clone())?)
    }

    fn all(&self, resource: &str) -> Result<Vec<Arc<Object>>> {
        let access = self.storage.own("list", Resource::new("", resource))?;
        Ok(access.list(&LabelSelector::default(), &Cursor::default(), None)?.objects)
    }
}
