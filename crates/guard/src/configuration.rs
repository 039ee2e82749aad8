//! What the API server is told: two files for its flags, and objects to apply. No I/O.
//!
//! Each webhook is configured twice. One entry fails closed, and [matches](matching) only the
//! callers who may be scoped. The other lets a failure pass, and brings the remaining service
//! accounts to a guard that is up. Audit mode has only the second.

mod definition;
mod install;
mod matching;

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

pub use self::install::install;
use self::matching::Caller;
use crate::{Mode, Roster, Settings};

/// The guard's user, and its service account, role and webhook configuration.
pub const NAME: &str = "bulkhead-guard";
const ACCOUNT_NAMESPACE: &str = "kube-system";
/// RBAC grants this path to every service account, and the guard denies it to those that it holds.
/// By asking for it, admission's match conditions learn who is scoped.
pub(crate) const UNSCOPED_PATH: &str = "/bulkhead/v1/unscoped";

const VERSION: &str = "apiserver.config.k8s.io/v1";
const SCOPED: &str = "scoped.guard.bulkhead.dev";
const OTHERS: &str = "others.guard.bulkhead.dev";

/// How long the API server waits for the entry that fails closed.
const PATIENT_SECONDS: u32 = 10;
/// And for the other, which is what a hanging guard costs those who do not need it.
const BRIEF_SECONDS: u32 = 3;

/// The file for `--authorization-config`. Of an `existing` one, others' authorizers are kept.
pub fn authorization(
    existing: Option<&Value>,
    settings: &Settings,
    roster: Option<&Roster>,
    kubeconfig: &str,
) -> Value {
    let entry = |name: &str, on_failure: &str, seconds: u32, condition: String| {
        json!({"type": "Webhook", "name": name, "webhook": {
            "timeout": format!("{seconds}s"),
            "failurePolicy": on_failure,
            // Zero means the default, under which an answer would outlive its pod by half a minute.
            "authorizedTTL": "1ns",
            "unauthorizedTTL": "1ns",
            "subjectAccessReviewVersion": "v1",
            "matchConditionSubjectAccessReviewVersion": "v1",
            "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": kubeconfig},
            "matchConditions": [{"expression": Caller::ASKING.is_account()}, {"expression": condition}],
        }})
    };
    let (scoped, candidate) =
        (Caller::ASKING.may_be_scoped(roster), Caller::ASKING.is_candidate(roster));
    let own = match settings.mode {
        Mode::Audit => vec![entry(OTHERS, "NoOpinion", BRIEF_SECONDS, candidate)],
        Mode::Enforce => vec![
            entry(SCOPED, "Deny", PATIENT_SECONDS, scoped.clone()),
            entry(OTHERS, "NoOpinion", BRIEF_SECONDS, format!("({candidate}) && !({scoped})")),
        ],
    };
    let mut file = existing.cloned().unwrap_or_else(|| {
        let stock = json!([{"type": "Node", "name": "node"}, {"type": "RBAC", "name": "rbac"}]);
        json!({"apiVersion": VERSION, "kind": "AuthorizationConfiguration", "authorizers": stock})
    });
    put_first(&mut file, "/authorizers", &[SCOPED, OTHERS], own);
    file
}

/// The file for `--admission-control-config-file`. Of an `existing` one, other plugins are kept.
pub fn admission(existing: Option<&Value>, kubeconfig: &str) -> Value {
    const PLUGIN: &str = "ValidatingAdmissionWebhook";
    let plugin = json!({"name": PLUGIN, "configuration": {
        "apiVersion": VERSION, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": kubeconfig,
    }});
    let blank = || json!({"apiVersion": VERSION, "kind": "AdmissionConfiguration"});
    let mut file = existing.cloned().unwrap_or_else(blank);
    put_first(&mut file, "/plugins", &[PLUGIN], vec![plugin]);
    file
}

/// The kubeconfig that [`admission`] names, in which the API server shows `user` to the guard.
pub fn admission_credential(existing: Option<&Value>, settings: &Settings, user: &Value) -> Value {
    // It has no current context, whose user would be shown to every other webhook too.
    let mut file =
        existing.cloned().unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Config"}));
    let name = settings.advertise.as_str();
    put_first(&mut file, "/users", &[name], vec![json!({"name": name, "user": user})]);
    file
}

/// Replaces the items of a list that have these `names`.
fn put_first(file: &mut Value, list: &str, names: &[&str], mut own: Vec<Value>) {
    own.extend(file.items(list).iter().filter(|it| !names.contains(&it.text("/name"))).cloned());
    file.set(list, own);
}
