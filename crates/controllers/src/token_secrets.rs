//! Fills Secrets of type `kubernetes.io/service-account-token`, and deletes them with their account.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use objects::meta::Meta;
use objects::token_secret::{ACCOUNT_NAME, ACCOUNT_UID, TYPE};
use serde_json::{Value, json};

use crate::account_secrets::{self, AccountSecrets, Asking, News, mint};
use crate::control::{self, Action, Api, Failure, Key, Patch, Plan, Reconciler, Resource, Subject};
use crate::{Controller, Rule, Settings};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "token-controller",
    rules: &[
        Rule::new(&["list", "watch", "patch", "delete"], Resource::SECRETS),
        Rule::new(&["get", "list", "watch"], Resource::SERVICE_ACCOUNTS),
        Rule::new(&["create"], Resource::SERVICE_ACCOUNTS).subresource("token"),
    ],
    events: Some("token-controller"),
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, settings: Settings) {
    let tokens = Tokens { ca: BASE64_STANDARD.encode(&settings.root_ca_pem), ..Tokens::default() };
    let ca = tokens.ca.clone();
    let project = move |secret: &Value| Some(Secret::of(secret, &ca));
    let news = account_secrets::watch(&api, &format!("type={TYPE}"), project);
    control::reconcile(&api, tokens, news).await;
}

/// It never holds the token.
#[derive(Clone, Debug, PartialEq)]
struct Secret {
    uid: String,
    version: String,
    account: Key,
    /// Empty until it has been filled, unless its author gave one.
    account_uid: String,
    has_token: bool,
    is_complete: bool,
    is_immutable: bool,
}

impl Secret {
    /// `ca` is in base64.
    fn of(secret: &Value, ca: &str) -> Self {
        let account_uid = secret.annotation(ACCOUNT_UID).unwrap_or_default();
        let has = |key| !secret["data"][key].text("").is_empty();
        Self {
            uid: secret.uid().into(),
            version: secret.resource_version().into(),
            account: Key::new(
                secret.namespace(),
                secret.annotation(ACCOUNT_NAME).unwrap_or_default(),
            ),
            account_uid: account_uid.into(),
            has_token: has("token"),
            is_complete: has("token")
                && has("namespace")
                && secret["data"]["ca.crt"] == ca
                && !account_uid.is_empty(),
            is_immutable: secret.flag("/immutable"),
        }
    }

    fn is_for(&self, account_uid: &str) -> bool {
        self.account_uid.is_empty() || self.account_uid == account_uid
    }

    /// Why the server would refuse to have it filled.
    fn obstacle(&self) -> Option<&'static str> {
        let immutable = "The Secret is immutable; create it again without that";
        account_secrets::refusal(&self.account).or(self.is_immutable.then_some(immutable))
    }
}

impl Asking for Secret {
    fn account(&self, _: &Key) -> Option<Key> {
        Some(self.account.clone())
    }
}

#[derive(Default)]
struct Tokens {
    ca: String,
    secrets: AccountSecrets<Secret>,
}

impl Reconciler for Tokens {
    type Key = Key;
    type News = News<Secret>;
    type Action = Care;

    fn observe(&mut self, news: Self::News, touched: &mut BTreeSet<Key>) {
        self.secrets.observe(news, touched);
    }

    fn is_ready(&self) -> bool {
        self.secrets.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan<Care> {
        let mut plan = Plan::default();
        let Some(secret) = self.secrets.get(key) else { return plan };
        let care = |task| [Care { key: key.clone(), secret: secret.clone(), task }];
        match self.secrets.account_uid(&secret.account).filter(|uid| secret.is_for(uid)) {
            None => plan.then(care(Task::Discard)),
            Some(_) if secret.is_complete => {}
            Some(uid) => match secret.obstacle() {
                None => {
                    plan.then(care(Task::Fill { account_uid: uid.clone(), ca: self.ca.clone() }))
                }
                Some(why) => {
                    let subject = Subject::new(Resource::SECRETS, key, &secret.uid);
                    plan.note(subject.warning("TokenNotIssued", why));
                }
            },
        }
        plan
    }
}

struct Care {
    key: Key,
    secret: Secret,
    task: Task,
}

enum Task {
    Fill { account_uid: String, ca: String },
    Discard,
}

impl Care {
    async fn fill(&self, api: &Api, account_uid: &str, ca: &str) -> Result<(), Failure> {
        let Self { key, secret, .. } = self;
        let mut data = json!({"ca.crt": ca, "namespace": BASE64_STANDARD.encode(&*key.namespace)});
        if !secret.has_token {
            let token = mint(api, (&secret.account, account_uid), (key, &secret.uid), None).await?;
            data["token"] = BASE64_STANDARD.encode(token).into();
        }
        let metadata =
            json!({"resourceVersion": secret.version, "annotations": {ACCOUNT_UID: account_uid}});
        let patch = Patch::Merge(json!({"metadata": metadata, "data": data}));
        api.patch(Resource::SECRETS, key, None, &patch).await.map(drop)
    }

    async fn discard(&self, api: &Api) -> Result<(), Failure> {
        let Self { key, secret, .. } = self;
        // An account that was made just before its Secret may not have been heard of yet.
        let account = api.get_metadata(Resource::SERVICE_ACCOUNTS, &secret.account).await?;
        if account.is_some_and(|account| secret.is_for(account.uid())) {
            return Ok(());
        }
        let preconditions = json!({"uid": secret.uid, "resourceVersion": secret.version});
        let options = json!({"preconditions": preconditions});
        api.delete_with(Resource::SECRETS, key, options).await.map(drop)
    }
}

impl Action for Care {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        match &self.task {
            Task::Fill { account_uid, ca } => self.fill(api, account_uid, ca).await,
            Task::Discard => self.discard(api).await,
        }
    }
}

impl fmt::Display for Care {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if matches!(self.task, Task::Discard) { "delete" } else { "fill" };
        write!(f, "{verb} Secret {}", self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Update;

    #[test]
    fn a_secret_is_filled_while_its_account_lives_and_deleted_after() {
        let full = json!({"data": {"token": "t", "namespace": "n", "ca.crt": "ca"}});
        let old_ca = json!({"data": {"token": "t", "namespace": "n", "ca.crt": "old"}});
        for (account, uid, mut secret, expected) in [
            ("web", "", json!({}), "fill Secret kube-system/s"),
            ("web", "1", full.clone(), ""),
            ("web", "", full.clone(), "fill Secret kube-system/s"),
            ("web", "1", old_ca, "fill Secret kube-system/s"),
            ("web", "0", full, "delete Secret kube-system/s"),
            ("gone", "", json!({}), "delete Secret kube-system/s"),
            ("web", "", json!({"immutable": true}), "TokenNotIssued"),
            ("scheduler", "", json!({}), "TokenNotIssued"),
        ] {
            let annotations = json!({ACCOUNT_NAME: account, ACCOUNT_UID: uid});
            secret["metadata"] =
                json!({"namespace": "kube-system", "name": "s", "annotations": annotations});
            let accounts = ["web", "scheduler"].map(|it| (Key::new("kube-system", it), "1".into()));
            let (mut tokens, touched) = (Tokens::default(), &mut BTreeSet::new());
            tokens.observe(News::Account(Update::All(accounts.into())), touched);
            let secrets = Update::listing(&[secret], |it| Some(Secret::of(it, "ca")));
            tokens.observe(News::Secret(secrets), touched);

            let plan = tokens.plan(&Key::new("kube-system", "s"), Timestamp::UNIX_EPOCH);
            let events = plan.events.iter().map(|event| event.reason.to_owned());
            let outcome = String::from_iter(plan.actions().map(Care::to_string).chain(events));
            assert_eq!(outcome, expected, "{account} {uid}");
        }
    }
}
