//! Gives a new pod its service account, with that account's token volume and pull secrets.

use std::time::Duration;

use objects::edit::Edit;
use objects::meta::Meta;
use policy::Resource;
use serde_json::{Value, json};
use store::Revision;

use super::refuse;
use crate::call::Call;
use crate::error::Result;
use crate::verbs::random_suffix;

const DEFAULT: &str = "default";
const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A manifest often makes a namespace and then a pod in it, before the controller has made the
/// namespace's default account.
const WAIT_FOR_DEFAULT: Duration = Duration::from_secs(2);

pub(super) async fn admit(call: &Call, pod: &mut Value) -> Result<()> {
    pod.fill("/spec/serviceAccountName", DEFAULT);
    let name = pod.text("/spec/serviceAccountName").to_owned();
    pod.set("/spec/serviceAccount", name.as_str());
    let Some(account) = find(call, &name).await else {
        return Err(refuse(
            call,
            pod,
            format!("its service account {name:?} does not exist; create it first"),
        ));
    };

    let automount =
        [pod.at("/spec/automountServiceAccountToken"), account.at("/automountServiceAccountToken")];
    if automount.into_iter().find_map(Value::as_bool).unwrap_or(true) {
        mount_token(pod);
    }
    if pod.items("/spec/imagePullSecrets").is_empty() {
        pod.set("/spec/imagePullSecrets", account["imagePullSecrets"].clone());
    }
    Ok(())
}

async fn find(call: &Call, name: &str) -> Option<Value> {
    let storage = call.storage();
    let look = || {
        storage.look_up(
            Resource::new("", "serviceaccounts").within(call.access.namespace()).named(name),
        )
    };
    let found = async {
        loop {
            let next = Revision(storage.revision().0 + 1);
            match look() {
                None if name == DEFAULT => storage.reach(next).await.ok()?,
                account => return Some(account?.document),
            }
        }
    };
    tokio::time::timeout(WAIT_FOR_DEFAULT, found).await.ok()?
}

fn mount_token(pod: &mut Value) {
    let mut volumes = pod.items("/spec/volumes").iter().map(|volume| volume.text("/name"));
    let existing = volumes.find(|name| name.starts_with(VOLUME_PREFIX)).map(str::to_owned);
    let name = existing.clone().unwrap_or_else(|| format!("{VOLUME_PREFIX}{}", random_suffix()));
    let mut is_mounted = false;
    for containers in ["/spec/initContainers/*", "/spec/containers/*"] {
        pod.each(containers, |container| {
            if !container
                .items("/volumeMounts")
                .iter()
                .any(|mount| mount.text("/mountPath") == MOUNT_PATH)
            {
                container.push(
                    "/volumeMounts",
                    json!({"name": name, "mountPath": MOUNT_PATH, "readOnly": true}),
                );
                is_mounted = true;
            }
        });
    }
    if is_mounted && existing.is_none() {
        let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
        let sources = json!([
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]);
        pod.push(
            "/spec/volumes",
            json!({"name": name, "projected": {"defaultMode": 0o644, "sources": sources}}),
        );
    }
}
