//! The steps of a write that are the same for every kind, and the calls to a kind's hooks.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Action, Kind, Storage, Subresource, Write};
use crate::edit::Edit;
use crate::field_error::FieldError;
use crate::meta::Meta;
use crate::validation::{self, metadata};

impl Kind {
    /// Fills in the absent fields of a conformed document, which stays conformed.
    pub fn apply_defaults(&self, object: &mut Value) {
        if let Some(hook) = &self.hooks.defaults {
            hook(object);
        }
    }

    /// Settles what the client does not decide: a new object's status, the parts of an old one that
    /// this write may not change, the generation, and fields of features that are not served.
    pub fn prepare(
        &self,
        new: &mut Value,
        old: Option<&Value>,
        subresource: Option<&str>,
        now: Timestamp,
    ) {
        drop_repeated_owners(new);
        let part = self.part(subresource);
        let has_status = self.subresource("status").is_some();
        match (old, part) {
            (None, _) if has_status && !self.hooks.status_on_create => self.clear_status(new),
            (Some(old), None) if has_status => new.copy("/status", old),
            (Some(old), Some(part)) if part.name == "status" => keep_all_but_status(new, old),
            _ => {}
        }
        match old {
            Some(old) => new.copy("/metadata/generation", old),
            None if self.counts_generations => new.set("/metadata/generation", 1),
            None => {}
        }
        if let Some(hook) = part.map_or(&self.hooks.preparation, |part| &part.preparation) {
            hook(new, Write { old, now });
        }
        if let Some(old) = old.filter(|_| self.counts_generations) {
            let counts = |key: &str| is_content(key) && !(has_status && key == "status");
            let mut keys = new.entries("").chain(old.entries("")).map(|(key, _)| key);
            if keys.any(|key| counts(key) && new[key] != old[key]) {
                next_generation(new, old);
            }
        }
    }

    /// Everything that is wrong with a prepared document, or with its change from `old`.
    pub fn validate(
        &self,
        new: &Value,
        old: Option<&Value>,
        subresource: Option<&str>,
    ) -> Vec<FieldError> {
        let hook = self.part(subresource).map_or(&self.hooks.validation, |part| &part.validation);
        validation::check(new, |object| {
            if !matches!(self.storage, Storage::Unstored) {
                let old = old.map(|old| &old["metadata"]);
                metadata::object(object.at("metadata"), old, self.name_syntax, self.namespaced);
                if self.hooks.prefixed_finalizers {
                    object.at("metadata.finalizers").items().for_each(metadata::prefixed_finalizer);
                }
            }
            if let Some(hook) = hook {
                hook(object, old);
            }
        })
    }

    /// What is valid in the document but probably not meant, or stored but not acted on.
    pub fn warnings(&self, object: &Value) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(hook) = &self.hooks.warnings {
            hook(object, &mut warnings);
        }
        warnings
    }

    fn part(&self, subresource: Option<&str>) -> Option<&Subresource> {
        self.subresource(subresource?).filter(|found| matches!(found.action, Action::Part))
    }

    /// The empty status is not always absent: some have fields that are always written.
    fn clear_status(&self, object: &mut Value) {
        let mut blank = json!({});
        let _ = self.schema.conform(&mut blank);
        object.copy("/status", &blank);
    }
}

/// Counts this write as a change to what the object asks for.
pub(crate) fn next_generation(new: &mut Value, old: &Value) {
    let generation = old.integer("/metadata/generation").unwrap_or(0);
    new.set("/metadata/generation", generation.saturating_add(1));
}

fn drop_repeated_owners(object: &mut Value) {
    object.each("/metadata/ownerReferences", |owners| {
        if let Some(owners) = owners.as_array_mut().filter(|owners| owners.len() > 1) {
            let mut seen = std::collections::BTreeSet::new();
            owners.retain(|owner| seen.insert(owner.to_string()));
        }
    });
}

fn is_content(key: &str) -> bool {
    !matches!(key, "apiVersion" | "kind" | "metadata")
}

fn keep_all_but_status(new: &mut Value, old: &Value) {
    let kept = |key: &str| is_content(key) && key != "status";
    if let Some(fields) = new.as_object_mut() {
        fields.retain(|key, _| !kept(key));
        fields.extend(
            old.entries("").filter(|(key, _)| kept(key)).map(|(k, v)| (k.clone(), v.clone())),
        );
    }
}
