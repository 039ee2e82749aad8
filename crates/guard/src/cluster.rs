//! What the guard knows of the cluster.
//!
//! A [`view`] is fed by [`watches`], and so lags. Where that could matter the API server is asked:
//! for a pod that the view has not seen, and before a refusal that a new pod could lift. Nodes take
//! [`turns`] at that. While a watch is broken nothing is decided at all.

mod document;
mod turns;
mod view;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use http::header::ACCEPT;
use kube::api::ObjectList;
use objects::meta::Meta;
use objects::names;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use policy::{Condition, Denial, Identity, Objection, Permit, Refusal, Request, Resource, State};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use self::document::Document;
use self::turns::Turns;
pub use self::view::Roster;
use self::view::View;
pub(crate) use self::view::faults_of_scope;
pub(crate) use self::watches::WATCHED;
use crate::Mode;

/// How long a refusal waits for the view to show the pods that the server has listed.
const LAG: Duration = Duration::from_secs(1);
const WHOLE: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// Why the guard cannot decide for now.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("it has not read the cluster's {0} yet; its log says why")]
    Behind(&'static str),
    #[error("it cannot ask the API server: {0}")]
    Unanswered(#[from] kube::Error),
}

/// What the API server has under a name.
pub(crate) enum Found<T = Value> {
    Object(T),
    Nothing,
    Forbidden,
}

pub(crate) struct Cluster {
    client: kube::Client,
    view: RwLock<View>,
    /// Wakes at each change to the view.
    changed: Notify,
    turns: Turns,
}

impl Cluster {
    pub(crate) fn new(client: kube::Client, roster: Roster) -> Self {
        let view = RwLock::new(View::after(roster));
        Self { client, view, changed: Notify::new(), turns: Turns::default() }
    }

    /// The caller as a Bulkhead server would know them, and how they are held, if they are scoped.
    pub(crate) async fn identify(
        &self,
        mut identity: Identity,
    ) -> Result<Option<(Arc<Identity>, Mode)>, Unavailable> {
        self.view.read().check_current()?;
        let Some((namespace, account)) = identity.as_service_account() else { return Ok(None) };
        let (namespace, account) = (namespace.to_owned(), account.to_owned());
        if self.is_daemon(&identity, &namespace).await? {
            identity.carry_scope_of(&namespace, &account);
        }
        let held = self.view.read().hold_on(&identity);
        Ok(held.map(|held| (Arc::new(identity), held)))
    }

    async fn is_daemon(&self, caller: &Identity, namespace: &str) -> Result<bool, Unavailable> {
        let Some((name, uid)) = caller.pod() else { return Ok(false) };
        if let Some(known) = self.view.read().is_daemon(namespace, name, uid) {
            return Ok(known);
        }
        let target = Resource::new("", "pods").within(namespace).named(name);
        Ok(match self.look_up(caller, &target, "v1").await? {
            Found::Object(pod) if pod.uid() == uid => view::origin(&pod).is_some(),
            // Stock honours a token for some seconds after its pod has gone.
            _ => true,
        })
    }

    /// What the scopes make of a request, and then `check` of their permit.
    pub(crate) async fn decide(
        &self,
        identity: &Arc<Identity>,
        request: &Request,
        check: impl Fn(&State, &Permit) -> Result<(), Denial>,
    ) -> Result<Result<Permit, Denial>, Unavailable> {
        let decide = || {
            let view = self.view.read();
            let permit = policy::confine(view.state(), Arc::clone(identity), request.clone())?;
            check(view.state(), &permit).map(|()| permit)
        };
        Ok(match (decide(), identity.host()) {
            (Err(denial), Some(node)) if wants_a_pod(&denial) => {
                self.turns.share(node, self.catch_up_with(node)).await?;
                decide()
            }
            (decision, _) => decision,
        })
    }

    pub(crate) fn admits(&self, permit: &Permit, object: &Value) -> bool {
        permit.admits(self.view.read().state(), object)
    }

    /// A network plugin asks for a pod the moment that it is bound, perhaps before the guard hears.
    async fn catch_up_with(&self, node: &str) -> Result<(), Unavailable> {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", escape(node));
        if let Found::Object(list) = self.get::<ObjectList<Document>>(&path, METADATA).await? {
            let has_all = |view: &View| list.iter().all(|pod| view.has_bound(&pod.object));
            let seen = self.until(|view| has_all(view).then_some(()));
            // One of them may have gone since.
            let _ = tokio::time::timeout(LAG, seen).await;
        }
        Ok(())
    }

    /// Reads the object that `target` names. Every part of that is the caller's text.
    pub(crate) async fn look_up(
        &self,
        caller: &Identity,
        target: &Resource,
        version: &str,
    ) -> Result<Found, Unavailable> {
        let Resource { group, resource, namespace, name, .. } = target;
        let mut steps =
            if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] };
        if !namespace.is_empty() {
            steps.extend(["namespaces", namespace]);
        }
        steps.extend([resource.as_str(), name]);
        if steps.iter().any(|step| step.is_empty() || names::path_segment(step).is_err()) {
            return Ok(Found::Nothing);
        }
        let path: String = steps.iter().map(|step| format!("/{}", escape(step))).collect();
        let node = caller.host().unwrap_or_default();
        Ok(match self.turns.take(node, self.get::<Document>(&path, WHOLE)).await? {
            Found::Object(document) => Found::Object(document.object),
            Found::Nothing => Found::Nothing,
            Found::Forbidden => Found::Forbidden,
        })
    }

    async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        accept: &str,
    ) -> Result<Found<T>, Unavailable> {
        let request = http::Request::get(path).header(ACCEPT, accept).body(Vec::new());
        match self.client.request(request.map_err(kube::Error::HttpError)?).await {
            Ok(object) => Ok(Found::Object(object)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Found::Nothing),
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(Found::Forbidden),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn next_roster(&self, last: Option<&Roster>) -> Roster {
        let mut looked_at = None;
        self.until(|view| {
            view.check_current().ok()?;
            let is_news = looked_at.replace(view.edition()) != Some(view.edition());
            is_news.then(|| view.roster()).filter(|roster| Some(roster) != last)
        })
        .await
    }

    async fn until<T>(&self, mut probe: impl FnMut(&View) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(answer) = probe(&self.view.read()) {
                return answer;
            }
            changed.await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut View)) {
        change(&mut self.view.write());
        self.changed.notify_waiters();
    }
}

/// Whether one more pod on the caller's node could turn the denial into a permit.
fn wants_a_pod(denial: &Denial) -> bool {
    match &denial.refusal {
        Refusal::OutOfScope(_, Objection::Unrelated(_) | Objection::NoName(_)) => true,
        Refusal::OutOfScope(_, Objection::Unmet { condition, .. }) => {
            matches!(**condition, Condition::Related(_))
        }
        _ => false,
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}
