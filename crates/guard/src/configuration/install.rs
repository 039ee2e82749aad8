//! The objects that the guard needs in the cluster.

use objects::{kind, node_scope};
use policy::{group, rbac};
use serde_json::{Value, json};

use super::matching::Caller;
use super::{
    ACCOUNT_NAMESPACE, BRIEF_SECONDS, NAME, OTHERS, PATIENT_SECONDS, SCOPED, UNSCOPED_PATH,
    definition,
};
use crate::cluster::WATCHED;
use crate::settings::Question;
use crate::{Mode, Settings};

/// The built-in kinds whose name does not tell whose they are, besides pods.
const LOOKED_UP: [(&str, &str); 4] = [
    ("", "events"),
    ("events.k8s.io", "events"),
    ("resource.k8s.io", "resourceslices"),
    ("storage.k8s.io", "volumeattachments"),
];

/// In the order to apply them. `ca_bundle` is the guard's authority, as PEM in base64.
pub fn install(settings: &Settings, ca_bundle: &str) -> Vec<Value> {
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    let watched = WATCHED.iter().map(|it| rule(it.group, it.plural, &["get", "list", "watch"]));
    let reads = watched.chain(LOOKED_UP.map(|(group, resource)| rule(group, resource, &["get"])));
    let guard = json!([
        {"apiGroup": rbac::GROUP, "kind": "User", "name": NAME},
        {"kind": "ServiceAccount", "namespace": ACCOUNT_NAMESPACE, "name": NAME},
    ]);
    let selector = json!({"matchLabels": {"bulkhead.dev/aggregate-to-guard": "true"}});
    let accounts =
        json!([{"apiGroup": rbac::GROUP, "kind": "Group", "name": group::SERVICE_ACCOUNTS}]);
    let roles = [
        role(NAME.into(), ("rules", reads.collect()), &guard),
        role(
            format!("{NAME}:custom-resources"),
            ("aggregationRule", json!({"clusterRoleSelectors": [selector]})),
            &guard,
        ),
        role(
            format!("{NAME}:unscoped"),
            ("rules", json!([{"nonResourceURLs": [UNSCOPED_PATH], "verbs": ["get"]}])),
            &accounts,
        ),
    ];
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": {"namespace": ACCOUNT_NAMESPACE, "name": NAME},
    });
    let objects =
        [definition::node_scopes(), account].into_iter().chain(roles.into_iter().flatten());
    objects.chain([webhooks(settings, ca_bundle)]).collect()
}

/// A ClusterRole with one field, and its binding.
fn role(name: String, (field, value): (&str, Value), subjects: &Value) -> [Value; 2] {
    let (version, metadata) = (format!("{}/v1", rbac::GROUP), json!({"name": name}));
    [
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, field: value}),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac::GROUP, "kind": "ClusterRole", "name": name},
            "subjects": subjects,
        }),
    ]
}

fn webhooks(settings: &Settings, ca_bundle: &str) -> Value {
    let webhook = |name: &str, question, rule: Value, (on_failure, seconds): (&str, u32)| {
        json!({
            "name": name,
            "clientConfig": {"url": settings.url(question), "caBundle": ca_bundle},
            "rules": [rule],
            "failurePolicy": on_failure,
            "timeoutSeconds": seconds,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    };
    let (closed, open) = (("Fail", PATIENT_SECONDS), ("Ignore", BRIEF_SECONDS));
    let caller = Caller::WRITING;
    let for_writes = |name, failing, condition: String| {
        let all = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]});
        let mut webhook = webhook(name, Question::Admit, all, failing);
        // One expression, so that the authorizer is not asked about those whom its start rules out.
        let expression = format!("{} && ({condition})", caller.is_account());
        webhook["matchConditions"] = json!([{"name": "caller", "expression": expression}]);
        webhook
    };
    let mut scoped = caller.is_bound();
    if !settings.is_managed() {
        scoped += &format!(" && !authorizer.path('{UNSCOPED_PATH}').check('get').allowed()");
    }
    let scopes = json!({
        "operations": ["CREATE", "UPDATE"], "apiGroups": [kind::OWN_GROUP], "apiVersions": ["v1"],
        "resources": [node_scope::RESOURCE],
    });
    // The second does not leave out the first's callers: were the authorizer asked by both, it
    // could answer each so that neither matched.
    let webhooks = [
        (settings.mode == Mode::Enforce).then(|| for_writes(SCOPED, closed, scoped)),
        Some(for_writes(OTHERS, open, caller.is_candidate(None))),
        Some(webhook("nodescopes.guard.bulkhead.dev", Question::Validate, scopes, open)),
    ];
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": NAME},
        "webhooks": Vec::from_iter(webhooks.into_iter().flatten()),
    })
}
