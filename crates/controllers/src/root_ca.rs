//! Keeps the cluster's root certificate in a ConfigMap in every namespace, for pods to mount.

use std::collections::BTreeSet;

use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{self, Api, Key, Patch, Plan, Reconciler, Resource, Write};
use crate::namespaces::{self, News, PerNamespace};
use crate::{Controller, Rule, Settings};

const NAME: &str = "kube-root-ca.crt";
const FILE: &str = "ca.crt";

pub(crate) const CONTROLLER: Controller = Controller {
    name: "root-ca-cert-publisher",
    rules: &[
        namespaces::RULE,
        Rule::new(&["list", "watch", "patch", "delete"], Resource::CONFIG_MAPS).named(NAME),
        // RBAC cannot limit creation by name.
        Rule::new(&["create"], Resource::CONFIG_MAPS),
    ],
    events: None,
    start: |api, settings| Box::pin(run(api, settings)),
};

async fn run(api: Api, Settings { root_ca_pem, .. }: Settings) {
    let pem = root_ca_pem.clone();
    let project = move |config_map: &Value| Some(Published::read(config_map, &pem));
    let news = namespaces::watch(&api, Resource::CONFIG_MAPS, NAME, project);
    let publisher = Publisher { pem: root_ca_pem, places: PerNamespace::new(NAME) };
    control::reconcile(&api, publisher, news).await;
}

#[derive(PartialEq)]
enum Published {
    Intact,
    Edited,
    /// Edited and made immutable, so that it can only be replaced.
    Frozen {
        uid: String,
    },
    /// Frozen and deleted, but held by a finalizer.
    Leaving,
}

impl Published {
    fn read(config_map: &Value, pem: &str) -> Self {
        let has_binary_data = config_map.entries("/binaryData").next().is_some();
        if config_map["data"] == json!({FILE: pem}) && !has_binary_data {
            Self::Intact
        } else if !config_map.flag("/immutable") {
            Self::Edited
        } else if config_map.is_terminating() {
            Self::Leaving
        } else {
            Self::Frozen { uid: config_map.uid().into() }
        }
    }
}

struct Publisher {
    pem: String,
    places: PerNamespace<Published>,
}

impl Reconciler for Publisher {
    type Key = Key;
    type News = News<Published>;
    type Action = Write;

    fn observe(&mut self, news: Self::News, touched: &mut BTreeSet<Key>) {
        self.places.observe(news, touched);
    }

    fn is_ready(&self) -> bool {
        self.places.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let (resource, pem) = (Resource::CONFIG_MAPS, &self.pem);
        Plan::from_iter(match self.places.get(key) {
            _ if !self.places.wants(key) => None,
            None => {
                let metadata = json!({"namespace": key.namespace, "name": NAME});
                Some(Write::create(resource, json!({"metadata": metadata, "data": {FILE: pem}})))
            }
            Some(Published::Edited) => {
                let patch = json!({"data": {"$patch": "replace", FILE: pem}, "binaryData": null});
                Some(Write::patch(resource, key, Patch::Strategic(patch)))
            }
            Some(Published::Frozen { uid }) => Some(Write::delete(resource, key, uid)),
            Some(Published::Intact | Published::Leaving) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Update;

    #[test]
    fn whatever_differs_from_the_certificate_is_put_right() {
        let leaving = json!({"deletionTimestamp": "2025-01-01T00:00:00Z"});
        let cases = [
            (None, Some("create")),
            (Some(json!({"data": {FILE: "root"}})), None),
            (Some(json!({"data": {FILE: "root"}, "immutable": true})), None),
            (Some(json!({})), Some("patch")),
            (Some(json!({"data": {FILE: "other"}})), Some("patch")),
            (Some(json!({"data": {FILE: "root", "more": ""}})), Some("patch")),
            (Some(json!({"data": {FILE: "root"}, "binaryData": {"a": ""}})), Some("patch")),
            (Some(json!({"immutable": true, "metadata": {"uid": "1"}})), Some("delete")),
            (Some(json!({"immutable": true, "metadata": leaving})), None),
        ];
        for (found, expected) in cases {
            let key = Key::new("shop", NAME);
            let listed = found.iter().map(|found| (key.clone(), Published::read(found, "root")));
            let mut publisher = Publisher { pem: "root".into(), places: PerNamespace::new(NAME) };
            let touched = &mut BTreeSet::new();
            publisher.observe(
                News::Namespace(Update::All([(Key::new("", "shop"), ())].into())),
                touched,
            );
            publisher.observe(News::Object(Update::All(listed.collect())), touched);
            let plan = publisher.plan(touched.first().unwrap(), Timestamp::MIN);
            let expected = expected.map(|verb| format!("{verb} ConfigMap {key}"));
            assert_eq!(plan.actions().next().map(Write::to_string), expected, "{found:?}");
        }
    }

    #[test]
    fn the_role_reaches_no_other_existing_config_map() {
        let role = CONTROLLER.role();
        let rules = role.items("/rules").iter().filter(|rule| rule["resources"][0] == "configmaps");
        let unnamed = rules.filter(|rule| rule["resourceNames"] != json!([NAME]));
        assert_eq!(Vec::from_iter(unnamed.map(|rule| &rule["verbs"])), [&json!(["create"])]);
    }
}
