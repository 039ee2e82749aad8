//! Mutating webhooks, which take turns.

use std::collections::BTreeSet;

use objects::edit::Edit;
use objects::kind::{self, Action};
use objects::meta::Meta;
use objects::patch::Patch;
use objects::schema::Schema;
use serde_json::Value;

use super::client::excerpt;
use super::matching::Invocation;
use super::review::{Phase, failure};
use super::{Admission, Change, conversion};
use crate::admission;
use crate::error::Result;

/// What stays as it is, whatever a patch says.
const SERVER_OWNED: [&str; 10] = [
    "/apiVersion",
    "/kind",
    "/metadata/creationTimestamp",
    "/metadata/deletionGracePeriodSeconds",
    "/metadata/deletionTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/namespace",
    "/metadata/resourceVersion",
    "/metadata/uid",
];

/// Which webhooks get a second call, by their places in the order.
#[derive(Default)]
struct Rounds {
    is_second: bool,
    /// Those that would take one, and have seen the object as it is.
    up_to_date: BTreeSet<usize>,
    outdated: BTreeSet<usize>,
}

impl Rounds {
    fn note_change(&mut self) {
        self.outdated.append(&mut self.up_to_date);
    }
}

impl Admission<'_> {
    /// Lets the webhooks change an object that the server's own admission has completed. That runs
    /// again after them: a sidecar gets its token, and what it sets cannot be taken away.
    pub(crate) async fn mutate(&self, old: Option<&Value>, new: &mut Value) -> Result<()> {
        if let Some(Action::Scale(paths)) = self.call.subresource().map(|found| &found.action) {
            let (old, mut scale) = (old.map(|old| paths.to_scale(old)), paths.to_scale(new));
            self.mutate_body(old.as_ref(), &mut scale).await?;
            paths.apply(&scale, new);
            return Ok(());
        }
        let mut rounds = Rounds::default();
        for is_second in [false, true] {
            rounds.is_second = is_second;
            if !self.round(&mut rounds, old, new).await? {
                break;
            }
            let before = new.clone();
            admission::mutate(self.call, old, new).await?;
            if *new != before {
                rounds.note_change();
            }
        }
        Ok(())
    }

    /// The same for what is not stored as it stands. A deletion's `new` is null.
    pub(super) async fn mutate_body(&self, old: Option<&Value>, new: &mut Value) -> Result<()> {
        let mut rounds = Rounds::default();
        if self.round(&mut rounds, old, new).await? {
            rounds.is_second = true;
            self.round(&mut rounds, old, new).await?;
        }
        Ok(())
    }

    /// Says whether the object has changed.
    async fn round(
        &self,
        rounds: &mut Rounds,
        old: Option<&Value>,
        new: &mut Value,
    ) -> Result<bool> {
        let mut has_changed = false;
        for (place, hook) in self.configured.mutating().into_iter().enumerate() {
            if rounds.is_second && !rounds.outdated.contains(&place) {
                continue;
            }
            let change = Change { old, new: Some(&*new).filter(|new| !new.is_null()) };
            let Some(due) = self.invocation(hook, change).await? else { continue };
            if let Some(patch) = self.ask(&due, Phase::Mutating).await?
                && let Some(patched) = self.patched(&due, &patch, new).await?
            {
                (*new, has_changed) = (patched, true);
                rounds.note_change();
            }
            if hook.is_reinvocable {
                rounds.up_to_date.insert(place);
            }
        }
        Ok(has_changed)
    }

    /// What a patch makes of `new`, if anything. One that does not fit fails the request under
    /// either failure policy, since the webhook has said that it must not be stored as it is.
    async fn patched(
        &self,
        due: &Invocation<'_>,
        patch: &Patch,
        new: &Value,
    ) -> Result<Option<Value>> {
        let shown = &due.request["object"];
        let mut patched = self.apply(due, patch, shown).map_err(|why| {
            failure(&format!("the patch of webhook {:?} {}", due.hook.name, excerpt(&why)))
        })?;
        self.keep_owned(&mut patched, shown);
        if patched == *shown {
            return Ok(None);
        }
        if self.body.is_none() {
            let own = self.access.served();
            conversion::translate(&self.call.server, &due.served, own, &mut patched).await?;
            self.keep_owned(&mut patched, new);
        }
        Ok(Some(patched))
    }

    fn apply(&self, due: &Invocation, patch: &Patch, shown: &Value) -> Result<Value, String> {
        if shown.is_null() {
            return Err("has nothing to change in a deletion".to_owned());
        }
        let body = self.body.map(|(group, version, name)| kind::body(group, version, name));
        // The options of a stream have no schema. They are read as its query is.
        let kind = body.as_ref().map_or(Some(&**due.served), Option::as_ref);
        let schema: &Schema = &kind.unwrap_or(&due.served).schema;
        let mut patched = shown.clone();
        patch.apply(&mut patched, schema).map_err(|error| format!("fails: {error}"))?;
        if !patched.is_object() {
            return Err("leaves no object".to_owned());
        }
        if let Some(kind) = kind {
            schema.conform(&mut patched).map_err(|it| format!("leaves no {}: {it}", kind.kind))?;
            kind.apply_defaults(&mut patched);
        }
        Ok(patched)
    }

    fn keep_owned(&self, patched: &mut Value, original: &Value) {
        SERVER_OWNED.iter().for_each(|field| patched.copy(field, original));
        // A name in the URL is part of what was authorized.
        if !self.access.target().name.is_empty() && patched.name() != original.name() {
            patched.copy("/metadata/name", original);
        }
        // With a key of its own in a kubelet's renewal, which nobody looks at, it would be that node.
        if self.access.served().is("certificates.k8s.io", "certificatesigningrequests") {
            patched.copy("/spec/request", original);
        }
    }
}
