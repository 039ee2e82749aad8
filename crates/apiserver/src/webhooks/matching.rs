//! Whether a webhook is to hear of a request, and in which version.

use std::sync::Arc;

use objects::meta::Meta;
use policy::Resource;
use serde_json::{Value, json};

use super::configuration::Hook;
use super::rules::Asked;
use super::{Admission, Change, conversion};
use crate::authentication::user_info;
use crate::catalog::Served;
use crate::error::{ApiError, Result};

/// A call that is due.
pub(super) struct Invocation<'h> {
    pub(super) hook: &'h Hook,
    /// The version that the webhook's rule names, which its objects are in.
    pub(super) served: Arc<Served>,
    /// The `AdmissionRequest`.
    pub(super) request: Value,
}

impl Admission<'_> {
    pub(super) async fn invocation<'h>(
        &self,
        hook: &'h Hook,
        change: Change<'_>,
    ) -> Result<Option<Invocation<'h>>> {
        let Some(served) = self.version_for(hook) else { return Ok(None) };
        if !selects_object(hook, change) || !self.selects_namespace(hook, change)? {
            return Ok(None);
        }
        let mut request = self.describe(&served, change);
        for (field, object) in [("object", change.new), ("oldObject", change.old)] {
            let mut object = object.cloned().unwrap_or_default();
            if self.body.is_none() && !object.is_null() {
                let own = self.access.served();
                conversion::translate(&self.call.server, own, &served, &mut object).await?;
            }
            request[field] = object;
        }
        let identity = &self.access.caller().identity;
        match hook.conditions.hold(&request, self.call.storage(), identity) {
            Ok(holds) => Ok(holds.then_some(Invocation { hook, served, request })),
            Err(why) if hook.fails_open => {
                hook.report_failure(&why);
                Ok(None)
            }
            Err(why) => Err(ApiError::forbidden(
                &self.access.target().clone().named(request.text("/name")),
                format!("webhook {:?} cannot tell whether it applies: {why}", hook.name),
            )),
        }
    }

    fn version_for(&self, hook: &Hook) -> Option<Arc<Served>> {
        let (own, subresource) = (self.access.served(), &self.access.target().subresource);
        let is_named = |served: &Served, rule: &Value| {
            let asked = Asked {
                operation: self.operation,
                group: &served.group,
                version: &served.version,
                resource: &served.plural,
                subresource,
                is_namespaced: served.namespaced,
            };
            asked.is_named_by(rule)
        };
        if hook.rules.iter().any(|rule| is_named(own, rule)) {
            return Some(Arc::clone(own));
        }
        let catalog = hook.takes_equivalents.then(|| self.call.storage().catalog())?;
        hook.rules
            .iter()
            .find_map(|rule| catalog.versions_of(own).find(|other| is_named(other, rule)).cloned())
    }

    fn selects_namespace(&self, hook: &Hook, change: Change) -> Result<bool> {
        let is_namespace = self.access.served().is("", "namespaces");
        if hook.namespaces.is_empty() || !(is_namespace || self.access.served().namespaced) {
            return Ok(true);
        }
        let target = self.access.target();
        let selects = |it: &Value| hook.namespaces.matches_map(it.at("/metadata/labels"));
        match change {
            Change { new: Some(new), .. } if is_namespace && target.subresource.is_empty() => {
                Ok(selects(new))
            }
            Change { old: Some(old), .. } if is_namespace => Ok(selects(old)),
            _ => {
                let namespace = Resource::new("", "namespaces").named(&target.namespace);
                Ok(selects(&self.call.storage().own("get", namespace)?.existing()?.document))
            }
        }
    }

    /// An `AdmissionRequest` without its objects, in the version `served`.
    fn describe(&self, served: &Served, change: Change) -> Value {
        let (own, target) = (self.access.served(), self.access.target());
        let kind = |served: &Served| {
            let (group, version, kind) =
                self.body.unwrap_or((&served.group, &served.version, &served.kind));
            json!({"group": group, "version": version, "kind": kind})
        };
        let resource = |served: &Served| json!({"group": served.group, "version": served.version, "resource": served.plural});
        let mut request = json!({
            "uid": uuid::Uuid::new_v4().to_string(),
            "kind": kind(served),
            "resource": resource(served),
            "requestKind": kind(own),
            "requestResource": resource(own),
            "operation": self.operation,
            "userInfo": user_info(&self.access.caller().identity),
            "dryRun": self.is_dry_run,
            "options": self.options,
        });
        let name = match &*target.name {
            "" => change.new.or(change.old).map_or("", Meta::name),
            name => name,
        };
        let optional = [
            ("name", name),
            ("namespace", if own.is("", "namespaces") { name } else { &target.namespace }),
            ("subResource", &target.subresource),
            ("requestSubResource", &target.subresource),
        ];
        for (field, text) in optional.into_iter().filter(|(_, text)| !text.is_empty()) {
            request[field] = text.into();
        }
        request
    }
}

/// Either side counts, so that taking a label off does not slip past the webhook that guards it.
fn selects_object(hook: &Hook, Change { old, new }: Change) -> bool {
    let selects = |object: &Value| {
        object.has("/metadata") && hook.objects.matches_map(object.at("/metadata/labels"))
    };
    hook.objects.is_empty() || old.into_iter().chain(new).any(selects)
}
