//! Fills the Secrets that ask for a random value, a key pair or a kubeconfig, and renews them.
//!
//! All that it remembers is in each Secret's [`Status`], so a restart changes no value.

mod fill;
mod material;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use objects::generated::{self, Material, Recipe, Status};
use objects::meta::Meta;
use ring::digest::{SHA256, digest};
use serde_json::Value;

use self::fill::Fill;
use crate::account_secrets::{self, AccountSecrets, Asking, News};
use crate::control::{self, Api, Key, Plan, Reconciler, Resource, Subject};
use crate::{Controller, Rule, Settings};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "secret-generator",
    rules: &[
        Rule::new(&["list", "watch", "patch"], Resource::SECRETS),
        Rule::new(&["list", "watch"], Resource::SERVICE_ACCOUNTS),
        Rule::new(&["create"], Resource::SERVICE_ACCOUNTS).subresource("token"),
    ],
    events: Some("secret-generator"),
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, settings: Settings) {
    let generator = Generator { ca_pem: settings.root_ca_pem, ..Generator::default() };
    let news = account_secrets::watch(&api, &format!("{}=true", generated::FIELD), Secret::of);
    control::reconcile(&api, generator, news).await;
}

/// It holds no value.
#[derive(Clone, Debug, PartialEq)]
struct Secret {
    uid: String,
    version: String,
    recipe: Box<Recipe>,
    /// The recipe's keys that have a value.
    filled: BTreeSet<String>,
    status: Option<Status>,
    is_immutable: bool,
}

impl Secret {
    fn of(secret: &Value) -> Option<Self> {
        let recipe = Recipe::of(secret)?;
        Some(Self {
            uid: secret.uid().into(),
            version: secret.resource_version().into(),
            filled: recipe.filled(secret),
            status: Status::of(secret),
            is_immutable: secret.flag("/immutable"),
            recipe: Box::new(recipe),
        })
    }

    /// When the values are to be replaced. A kubeconfig stops working at the end of its lifetime,
    /// so it is replaced halfway, which leaves the other half for outages and slow readers.
    fn renewal(&self) -> Option<Timestamp> {
        let lifetime = self.recipe.lifetime?;
        let wait = if self.recipe.account().is_some() { lifetime / 2 } else { lifetime };
        self.status.as_ref()?.generated_at.checked_add(wait).ok()
    }
}

impl Asking for Secret {
    fn account(&self, key: &Key) -> Option<Key> {
        Some(Key::new(&key.namespace, self.recipe.account()?))
    }
}

#[derive(Default)]
struct Generator {
    ca_pem: String,
    secrets: AccountSecrets<Secret>,
}

impl Reconciler for Generator {
    type Key = Key;
    type News = News<Secret>;
    type Action = Fill;

    fn observe(&mut self, news: Self::News, touched: &mut BTreeSet<Key>) {
        self.secrets.observe(news, touched);
    }

    fn is_ready(&self) -> bool {
        self.secrets.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Fill> {
        let mut plan = Plan::default();
        let Some(secret) = self.secrets.get(key) else { return plan };
        match self.fill(key, secret, now) {
            Ok(fill) => plan.then(fill),
            Err(why) => {
                let subject = Subject::new(Resource::SECRETS, key, &secret.uid);
                plan.note(subject.warning("NotGenerated", why));
            }
        }
        if let Some(renewal) = secret.renewal().filter(|renewal| *renewal > now) {
            plan.wake_at(renewal);
        }
        plan
    }
}

impl Generator {
    /// The write that the Secret needs now, if any, or what stands in its way.
    fn fill(&self, key: &Key, secret: &Secret, now: Timestamp) -> Result<Option<Fill>, String> {
        let Secret { recipe, filled, status, .. } = secret;
        let terms = secret.account(key).map(|account| self.terms(secret, &account)).transpose()?;
        let terms = terms.unwrap_or_default();
        // Values that came with the Secret are adopted, but a kubeconfig is good only if it is ours.
        let is_stale = status.as_ref().map_or("", |status| &status.terms) != terms
            && recipe.account().is_some()
            || status.as_ref().is_some_and(|status| status.revision < recipe.revision)
            || secret.renewal().is_some_and(|renewal| renewal <= now);
        let keys = recipe.keys.iter().filter(|key| is_stale || !filled.contains(*key));
        let keys: Vec<_> = keys.cloned().collect();
        let is_all = keys.len() == recipe.keys.len();
        let is_pair = matches!(recipe.material, Material::SshKey | Material::SigningKey(_));
        if let ([missing], true) = (keys.as_slice(), is_pair) {
            return Err(format!(
                "Half of the pair is given: add {missing}, or remove the other half"
            ));
        }
        if secret.is_immutable && !keys.is_empty() {
            return Err("The Secret is immutable; create it again for new values".into());
        }
        let status = match status {
            Some(_) if keys.is_empty() => return Ok(None),
            // A key that is added later is renewed with the others.
            Some(status) if !is_all => status.clone(),
            _ => Status { generated_at: now, revision: recipe.revision, terms },
        };
        let ca_pem = self.ca_pem.clone();
        Ok(Some(Fill { key: key.clone(), secret: secret.clone(), keys, status, ca_pem }))
    }

    /// A digest of all that makes a kubeconfig useless, or not what is asked for, if it changes.
    fn terms(&self, secret: &Secret, account: &Key) -> Result<String, String> {
        if let Some(why) = account_secrets::refusal(account) {
            return Err(why.into());
        }
        let Some(account_uid) = self.secrets.account_uid(account) else {
            return Err(format!("There is no service account {:?} yet", account.name));
        };
        let Recipe { material, keys, lifetime, .. } = &*secret.recipe;
        let server = if let Material::Kubeconfig { server, .. } = material { server } else { "" };
        let seconds = lifetime.unwrap_or_default().as_secs().to_string();
        let all = [&*secret.uid, account_uid, server, &keys[0], &seconds, &self.ca_pem].join("\n");
        Ok(BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, all.as_bytes()).as_ref()[..12]))
    }
}
