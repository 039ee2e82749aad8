//! An account has one NodeScope at most, and a DaemonSet's author hears what its scope will do.

use std::collections::BTreeSet;

use objects::edit::Edit;
use objects::field_error::{ErrorKind, FieldError};
use objects::meta::Meta;
use objects::node_scope;
use objects::pod::{self, Referent};
use policy::{Blocked, Identity, Request, Resource, Target};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Claim;

const MOST_GRANTS_SHOWN: usize = 6;

/// The write itself claims each account, so this only gives the loser of a race its reason.
pub(super) fn check_accounts(call: &Call, scope: &Value) -> Result<()> {
    let taken = node_scope::accounts(scope).enumerate().filter_map(|(index, account)| {
        let other = call.storage().holder_of(&Claim::scoped(account))?;
        let why = format!("NodeScope {other:?} names this account; remove it there first");
        let path = format!("spec.serviceAccounts[{index}]");
        (other != scope.name()).then(|| FieldError::new(ErrorKind::Duplicate, path, why))
    });
    match taken.collect::<Vec<_>>().as_slice() {
        [] => Ok(()),
        faults => Err(ApiError::invalid(call.served(), scope.name(), faults)),
    }
}

pub(super) fn warnings(call: &Call, daemon_set: &Value) -> impl Iterator<Item = String> {
    let mut pod = daemon_set.at("/spec/template").clone();
    pod["metadata"] = json!({
        "namespace": daemon_set.namespace(),
        "ownerReferences": [{"kind": "DaemonSet", "controller": true}],
    });
    pod.set("/spec/nodeName", "any");
    node_scope::mark(&mut pod);
    [blocked_grants(call, &pod), token_secrets(call, &pod)].into_iter().flatten()
}

fn blocked_grants(call: &Call, pod: &Value) -> Option<String> {
    let identity = Identity::of_pod(pod);
    let blocked = call.storage().with_policy(|state| policy::blocked_grants(state, &identity));
    let (unselected, refused): (Vec<_>, Vec<_>) =
        blocked.iter().partition(|it| it.is_for_want_of_a_selector);
    let example = words(&refused.first().or(unselected.first())?.request);
    let parts = [("refuse", refused), ("refuse, unless they select its own objects,", unselected)];
    let parts = parts.iter().filter(|(_, grants)| !grants.is_empty());
    let parts: Vec<_> = parts.map(|(what, grants)| format!("{what} {}", list(grants))).collect();
    Some(format!(
        "Bulkhead holds each pod of this DaemonSet to its node, and though {} is granted more, \
         will {}. To see why, run `bulkhead can-i {example} --as-pod {}/POD`. To allow more, run \
         `kubectl apply -f` on a NodeScope: Bulkhead's scopes/ folder has them for common add-ons",
        identity.name,
        parts.join(", and "),
        pod.namespace(),
    ))
}

fn list(grants: &[&Blocked]) -> String {
    let all: BTreeSet<_> = grants.iter().map(|grant| words(&grant.request)).collect();
    let shown: Vec<_> = all.iter().take(MOST_GRANTS_SHOWN).map(|it| format!("`{it}`")).collect();
    match all.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A request as `can-i` takes it. Roles can hold any text, and this may be pasted into a shell.
fn words(request: &Request) -> String {
    let word = |text: &str| match text {
        _ if text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c)) => text.into(),
        _ => format!("'{}'", text.replace(['\'', '`'], "?")),
    };
    let verb = word(&request.verb);
    let Resource { group, resource, subresource, .. } = match &request.target {
        Target::Path(path) => return format!("{verb} {}", word(path)),
        Target::Resource(target) => target,
    };
    let resource = word(format!("{resource}.{group}").trim_end_matches('.'));
    match subresource.as_str() {
        "" => format!("{verb} {resource}"),
        _ => format!("{verb} {resource} --subresource {}", word(subresource)),
    }
}

fn token_secrets(call: &Call, pod: &Value) -> Option<String> {
    let secrets = pod::references(pod).into_iter().filter(|used| used.to == Referent::Secret);
    let token = secrets.map(|secret| secret.name).find(|name| {
        let secret = Resource::new("", "secrets").within(pod.namespace()).named(name);
        let secret = call.storage().look_up(secret);
        secret.is_some_and(|it| it.document["type"] == "kubernetes.io/service-account-token")
    })?;
    Some(format!(
        "Bulkhead cannot hold the token in Secret {token:?} to a node, and this DaemonSet brings \
         it to every node. Have the pods use their own token, and run \
         `kubectl delete secret {token} -n {}`",
        pod.namespace(),
    ))
}
