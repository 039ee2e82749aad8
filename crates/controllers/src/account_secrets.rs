//! What the controllers that put a service account's token in a Secret have in common.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream, StreamExt};
use http::Method;
use jiff::SignedDuration;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{Api, Cache, Failure, Index, Key, Resource, Update};

/// A token with no lifetime is meant to last for as long as its Secret,
/// but every token has an expiry.
const LIFETIME_SECONDS: i64 = 100 * 365 * 24 * 60 * 60;

/// A projection of a Secret.
pub(crate) trait Asking: PartialEq + Send + 'static {
    /// The account whose token the Secret under `key` asks for.
    fn account(&self, key: &Key) -> Option<Key>;
}

pub(crate) enum News<S> {
    Secret(Update<S>),
    /// An account's uid.
    Account(Update<String>),
}

/// Watches the Secrets that have these `fields`, and all accounts.
pub(crate) fn watch<S: Asking>(
    api: &Api,
    fields: &str,
    project: impl Fn(&Value) -> Option<S> + Send + 'static,
) -> BoxStream<'static, News<S>> {
    let secrets = api.watch(Resource::SECRETS, fields, project);
    let accounts = api.watch_metadata(Resource::SERVICE_ACCOUNTS, "", |it| Some(it.uid().into()));
    stream::select(secrets.map(News::Secret), accounts.map(News::Account)).boxed()
}

/// Some Secrets, and the accounts that they may name.
pub(crate) struct AccountSecrets<S> {
    secrets: Cache<S>,
    by_account: Index<Key>,
    accounts: Cache<String>,
}

impl<S> Default for AccountSecrets<S> {
    fn default() -> Self {
        Self { secrets: Cache::default(), by_account: Index::default(), accounts: Cache::default() }
    }
}

impl<S: Asking> AccountSecrets<S> {
    /// Takes in news, and adds the Secrets that it concerns.
    pub(crate) fn observe(&mut self, news: News<S>, touched: &mut BTreeSet<Key>) {
        match news {
            News::Secret(update) => self.secrets.apply(update, |key, old, new| {
                let account = |secret: &S| secret.account(key);
                self.by_account.refile(key, old.and_then(account), new.and_then(account));
                touched.insert(key.clone());
            }),
            News::Account(update) => self.accounts.apply(update, |key, _, _| {
                touched.extend(self.by_account.get(key).cloned());
            }),
        }
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.secrets.is_listed() && self.accounts.is_listed()
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&S> {
        self.secrets.get(key)
    }

    pub(crate) fn account_uid(&self, account: &Key) -> Option<&String> {
        self.accounts.get(account)
    }
}

/// Why the server would refuse to [`mint`] for this account.
pub(crate) fn refusal(account: &Key) -> Option<&'static str> {
    let is_named = |controller: &crate::Controller| account.name == controller.name;
    (account.namespace == "kube-system" && crate::all().iter().any(is_named))
        .then_some("The account is a controller's, and no Secret gets a token for one")
}

/// A token that is bound to a Secret. Each object comes with its uid; an empty one matches any.
pub(crate) async fn mint(
    api: &Api,
    (account, account_uid): (&Key, &str),
    (secret, uid): (&Key, &str),
    lifetime: Option<SignedDuration>,
) -> Result<String, Failure> {
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": secret.name, "uid": uid});
    let seconds = lifetime.map_or(LIFETIME_SECONDS, |lifetime| lifetime.as_secs());
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "metadata": {"uid": account_uid},
        "spec": {"boundObjectRef": bound, "expirationSeconds": seconds},
    });
    let reply = api.submit(Method::POST, Resource::SERVICE_ACCOUNTS, account, "token", &request);
    Ok(reply.await?.text("/status/token").to_owned())
}
