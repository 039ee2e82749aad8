//! Keeps the rules of each aggregated ClusterRole the union of the roles that it selects.

use std::collections::BTreeSet;

use futures::StreamExt;
use jiff::Timestamp;
use objects::aggregation;
use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde_json::{Value, json};

use crate::control::{self, Api, Cache, Key, Patch, Plan, Reconciler, Resource, Update, Write};
use crate::{Controller, Rule};

const ROLES: Resource = Resource::v1("rbac.authorization.k8s.io", "ClusterRole", "clusterroles");

pub(crate) const CONTROLLER: Controller = Controller {
    name: "clusterrole-aggregation-controller",
    rules: &[Rule::new(&["list", "watch", "patch", "escalate"], ROLES)],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let news = api.watch(ROLES, "", |role| Some(Role::of(role)));
    control::reconcile(&api, Aggregator::default(), news.boxed()).await;
}

#[derive(PartialEq)]
struct Role {
    labels: Vec<(String, String)>,
    /// Empty unless it is an aggregated one.
    selectors: Vec<LabelSelector>,
    /// What aggregation reads, as JSON: a tenth of the size that it has when parsed.
    encoded: String,
}

impl Role {
    fn of(role: &Value) -> Self {
        let selectors = role.items("/aggregationRule/clusterRoleSelectors");
        let metadata =
            json!({"name": role.name(), "uid": role.uid(), "labels": role.at("/metadata/labels")});
        let kept = json!({"metadata": metadata, "rules": role["rules"], "aggregationRule": role["aggregationRule"]});
        Self {
            labels: role.labels().map(|(key, value)| (key.into(), value.into())).collect(),
            selectors: selectors.iter().flat_map(LabelSelector::from_value).collect(),
            encoded: kept.to_string(),
        }
    }

    fn document(&self) -> Value {
        serde_json::from_str(&self.encoded).unwrap_or_default()
    }

    fn selects(&self, labels: &[(String, String)]) -> bool {
        let label = |key: &str| labels.iter().find(|(own, _)| own == key).map(|(_, it)| &**it);
        self.selectors.iter().any(|selector| selector.matches(label))
    }
}

#[derive(Default)]
struct Aggregator(Cache<Role>);

impl Reconciler for Aggregator {
    type Key = Key;
    type News = Update<Role>;
    type Action = Write;

    fn observe(&mut self, news: Update<Role>, touched: &mut BTreeSet<Key>) {
        let mut changed = Vec::new();
        self.0.apply(news, |key, old, new| {
            touched.insert(key.clone());
            changed.extend(old.into_iter().chain(new).map(|role| role.labels.clone()));
        });
        let is_affected = |role: &Role| changed.iter().any(|labels| role.selects(labels));
        touched.extend(self.0.iter().filter(|(_, it)| is_affected(it)).map(|(key, _)| key.clone()));
    }

    fn is_ready(&self) -> bool {
        self.0.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let Some(role) = self.0.get(key).filter(|role| !role.selectors.is_empty()) else {
            return Plan::default();
        };
        let selected = self.0.iter().filter(|(_, other)| role.selects(&other.labels));
        let selected = Vec::from_iter(selected.map(|(_, other)| other.document()));
        let role = role.document();
        let (union, rules) = (aggregation::rules(&role, &selected), role.items("/rules"));
        // Order means nothing, and roles that select each other would never agree on one.
        if union.len() == rules.len() && union.iter().all(|rule| rules.contains(rule)) {
            return Plan::default();
        }
        let patch = json!({"metadata": {"uid": role.uid()}, "rules": union});
        Plan::from_iter([Write::patch(ROLES, key, Patch::Merge(patch))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Change;

    fn rules(verbs: &[&str]) -> Value {
        verbs.iter().map(|verb| json!({"verbs": [verb]})).collect()
    }

    #[test]
    fn a_role_is_written_only_when_its_rules_are_not_the_union() {
        let part = |name: &str, team: &str| json!({"metadata": {"name": name, "labels": {"team": team}}, "rules": rules(&[name])});
        let cases: [(&[_], _, _); 5] = [
            (&[], "red", Some(rules(&["get", "list"]))),
            (&["get", "list"], "red", None),
            (&["list", "get"], "red", None),
            (&["get", "list"], "blue", Some(rules(&["get"]))),
            (&["get", "delete"], "red", Some(rules(&["get", "list"]))),
        ];
        for (own, team, expected) in cases {
            let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"team": "red"}}]});
            let whole = json!({"metadata": {"name": "all"}, "aggregationRule": selectors, "rules": rules(own)});
            let (mut aggregator, mut touched) = (Aggregator::default(), BTreeSet::new());
            let before = [
                whole,
                part("get", "red"),
                part("list", if team == "red" { "blue" } else { "red" }),
            ];
            aggregator
                .observe(Update::listing(&before, |it| Some(Role::of(it))), &mut BTreeSet::new());
            let relabelled = Some(Role::of(&part("list", team)));
            aggregator.observe(Update::One(Key::new("", "list"), relabelled), &mut touched);

            let plans =
                Vec::from_iter(touched.iter().map(|it| aggregator.plan(it, Timestamp::MIN)));
            let changes = plans.iter().flat_map(Plan::actions).map(|write| write.change.clone());
            let expected = expected.map(|rules| json!({"metadata": {"uid": ""}, "rules": rules}));
            let expected = expected.map(|patch| Change::Patch(Patch::Merge(patch)));
            assert_eq!(Vec::from_iter(changes), Vec::from_iter(expected), "{own:?} {team}");
        }
    }
}
