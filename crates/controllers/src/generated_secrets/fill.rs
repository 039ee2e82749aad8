//! Makes a Secret's values, and writes them with their status in one patch.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::generated::{self, Material, Status};
use serde_json::{Value, json};

use super::{Secret, material};
use crate::account_secrets::mint;
use crate::control::{Action, Api, Failure, Key, Patch, Resource, Subject};

pub(super) struct Fill {
    pub(super) key: Key,
    pub(super) secret: Secret,
    /// The keys that get a new value. With none, the values that are there are adopted.
    pub(super) keys: Vec<String>,
    pub(super) status: Status,
    pub(super) ca_pem: String,
}

impl Fill {
    /// One value for each of `keys`.
    async fn values(&self, api: &Api) -> Result<Vec<Vec<u8>>, Failure> {
        let Self { key, secret, keys, ca_pem, .. } = self;
        Ok(match &secret.recipe.material {
            _ if keys.is_empty() => Vec::new(),
            Material::Random { length, encoding } => {
                keys.iter().map(|_| material::random(*length, *encoding)).collect()
            }
            Material::SshKey => material::ssh_key(&key.to_string()).into(),
            Material::SigningKey(algorithm) => material::signing_key(*algorithm).into(),
            Material::Kubeconfig { account, server } => {
                let account = Key::new(&key.namespace, account);
                let lifetime = secret.recipe.lifetime;
                let token = mint(api, (&account, ""), (key, &secret.uid), lifetime).await?;
                vec![material::kubeconfig(server, ca_pem, &account, &token)]
            }
        })
    }
}

impl Action for Fill {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let Self { key, secret, keys, status, .. } = self;
        let values = self.values(api).await?.into_iter().map(|it| BASE64_STANDARD.encode(it));
        let data: Value = keys.iter().zip(values).collect();
        // With the version, a value that someone has written meanwhile is never replaced.
        let annotations = json!({generated::STATUS: json!(status).to_string()});
        let metadata = json!({"resourceVersion": secret.version, "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata, "data": data}));
        let subject = Subject::new(Resource::SECRETS, key, &secret.uid);
        if let Err(failure) = api.patch(Resource::SECRETS, key, None, &patch).await {
            if !failure.is_lost_race() {
                api.record(subject.warning("NotGenerated", failure.to_string()));
            }
            return Err(failure);
        }
        if keys.iter().any(|key| secret.filled.contains(key)) {
            api.record(subject.normal("Renewed", format!("Replaced {}", keys.join(", "))));
        } else if !keys.is_empty() {
            api.record(subject.normal("Generated", format!("Generated {}", keys.join(", "))));
        }
        Ok(())
    }
}

impl fmt::Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys.as_slice() {
            [] => write!(f, "adopt the values of Secret {}", self.key),
            keys => write!(f, "generate {} in Secret {}", keys.join(","), self.key),
        }
    }
}
