//! The admission webhooks that are configured, as the feed keeps them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde_json::Value;

use super::client::Client;
use super::conditions::Conditions;
use super::review;

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";

/// By the name of their configuration, which is the order that they are called in.
type Hooks = BTreeMap<String, Arc<[Hook]>>;

#[derive(Clone, Default)]
pub(crate) struct Configured {
    mutating: Hooks,
    validating: Hooks,
}

pub(super) struct Hook {
    pub(super) name: String,
    pub(super) rules: Vec<Value>,
    /// Whether a rule also covers the other versions of the resources that it names.
    pub(super) takes_equivalents: bool,
    pub(super) namespaces: LabelSelector,
    pub(super) objects: LabelSelector,
    pub(super) conditions: Conditions,
    pub(super) fails_open: bool,
    pub(super) is_reinvocable: bool,
    pub(super) review_version: &'static str,
    pub(super) client: Client,
    /// Whether its last call failed, so that an outage is logged once.
    pub(super) is_failing: AtomicBool,
}

impl Configured {
    /// Notes that an object of [`GROUP`] now reads as `object`, or is gone. With no webhook left,
    /// `slot` is empty, which is all that a write then looks at.
    pub(crate) fn update(
        slot: &mut Option<Arc<Self>>,
        resource: &str,
        name: &str,
        object: Option<&Value>,
    ) {
        let mut configured = slot.as_deref().cloned().unwrap_or_default();
        let hooks = match resource {
            "mutatingwebhookconfigurations" => &mut configured.mutating,
            "validatingwebhookconfigurations" => &mut configured.validating,
            _ => return,
        };
        match object.map_or(&[][..], |object| object.items("/webhooks")) {
            [] => hooks.remove(name),
            listed => hooks.insert(name.to_owned(), listed.iter().map(Hook::read).collect()),
        };
        let is_empty = configured.mutating.is_empty() && configured.validating.is_empty();
        *slot = (!is_empty).then(|| Arc::new(configured));
    }

    pub(super) fn mutating(&self) -> Vec<&Hook> {
        self.mutating.values().flat_map(|hooks| hooks.iter()).collect()
    }

    pub(super) fn validating(&self) -> Vec<&Hook> {
        self.validating.values().flat_map(|hooks| hooks.iter()).collect()
    }
}

impl Hook {
    /// Reads a webhook that has been defaulted and validated. The feed waits for this, so its
    /// expressions and certificates are left for their first use.
    fn read(hook: &Value) -> Self {
        let selector = |field| LabelSelector::from_value(hook.at(field)).unwrap_or_default();
        let timeout = Duration::from_secs(hook["timeoutSeconds"].as_u64().unwrap_or_default());
        Self {
            name: hook.text("/name").to_owned(),
            rules: hook.items("/rules").to_vec(),
            takes_equivalents: hook["matchPolicy"] != "Exact",
            namespaces: selector("/namespaceSelector"),
            objects: selector("/objectSelector"),
            conditions: Conditions::read(hook.items("/matchConditions")),
            fails_open: hook["failurePolicy"] == "Ignore",
            is_reinvocable: hook["reinvocationPolicy"] == "IfNeeded",
            review_version: review::version_among(hook.texts("/admissionReviewVersions")),
            client: Client::new(&hook["clientConfig"], timeout),
            is_failing: AtomicBool::new(false),
        }
    }
}
