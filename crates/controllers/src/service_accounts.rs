//! Gives every namespace its `default` service account.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::json;

use crate::control::{self, Api, Key, Plan, Reconciler, Resource, Write};
use crate::namespaces::{self, News, PerNamespace};
use crate::{Controller, Rule};

const NAME: &str = "default";

pub(crate) const CONTROLLER: Controller = Controller {
    name: "service-account-controller",
    rules: &[
        namespaces::RULE,
        Rule::new(&["list", "watch"], Resource::SERVICE_ACCOUNTS).named(NAME),
        // RBAC cannot limit creation by name.
        Rule::new(&["create"], Resource::SERVICE_ACCOUNTS),
    ],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let news = namespaces::watch(&api, Resource::SERVICE_ACCOUNTS, NAME, |_| Some(()));
    control::reconcile(&api, Accounts { places: PerNamespace::new(NAME) }, news).await;
}

struct Accounts {
    places: PerNamespace<()>,
}

impl Reconciler for Accounts {
    type Key = Key;
    type News = News<()>;
    type Action = Write;

    fn observe(&mut self, news: Self::News, touched: &mut BTreeSet<Key>) {
        self.places.observe(news, touched);
    }

    fn is_ready(&self) -> bool {
        self.places.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let is_missing = self.places.wants(key) && self.places.get(key).is_none();
        let account = json!({"metadata": {"namespace": key.namespace, "name": NAME}});
        Plan::from_iter(is_missing.then(|| Write::create(Resource::SERVICE_ACCOUNTS, account)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Update;

    #[test]
    fn an_account_is_made_wherever_an_active_namespace_is_known_to_lack_one() {
        let namespaces = [
            json!({"metadata": {"name": "bare"}}),
            json!({"metadata": {"name": "served"}}),
            json!({"metadata": {"name": "leaving", "deletionTimestamp": "2025-01-01T00:00:00Z"}}),
        ];
        let [bare, served, leaving] = ["bare", "served", "leaving"].map(|it| Key::new(it, NAME));
        let mut accounts = Accounts { places: PerNamespace::new(NAME) };
        let mut made_after = |news| {
            let mut touched = BTreeSet::new();
            accounts.observe(news, &mut touched);
            touched.extend([bare.clone(), leaving.clone()]);
            let is_ready = accounts.is_ready();
            touched.retain(|key| is_ready && accounts.plan(key, Timestamp::MIN) != Plan::default());
            Vec::from_iter(touched.into_iter().map(|key| key.namespace))
        };
        assert!(
            made_after(News::Namespace(Update::listing(&namespaces, namespaces::active)))
                .is_empty()
        );
        assert_eq!(made_after(News::Object(Update::All([(served.clone(), ())].into()))), ["bare"]);
        assert!(made_after(News::Object(Update::One(bare.clone(), Some(())))).is_empty());
        assert_eq!(made_after(News::Object(Update::One(served, None))), ["served"]);
    }
}
