//! The suggestion for each public add-on, held against the decision.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{kind, node_scope};
use policy::reach::account_of;
use policy::{Identity, Request, Resource, State, decide, rbac};
use serde_json::{Value, json};
use testkit::{need, needs};

use super::{command, documents};
use crate::fixtures::{assert_says, refusal, succeed};

#[test]
fn every_add_on_gets_valid_scopes_that_allow_its_grants_with_no_rule_to_spare() {
    let corpus = need!(needs::corpus("addons"));
    let sources = fs::read_to_string(corpus.join("SOURCES.md")).unwrap();
    let kinds = kind::builtin();
    let kind = kinds.iter().find(|kind| kind.kind == "NodeScope").unwrap();
    let files = fs::read_dir(&corpus).unwrap().map(|entry| entry.unwrap().path());
    let mut rules_tried = 0;
    for file in files.filter(|file| file.extension().unwrap() == "yaml") {
        let row = format!("| {} |", file.file_stem().unwrap().display());
        let row = sources.lines().find(|line| line.starts_with(&row)).unwrap();
        let namespace = row.split('|').nth(6).unwrap().trim();
        let mut objects = Vec::from_iter(apiserver::default_roles(true));
        objects.extend(documents(&fs::read_to_string(&file).unwrap()));
        objects.iter_mut().for_each(|it| it.fill("/metadata/namespace", namespace));
        let daemon_sets = Vec::from_iter(objects.iter().filter(|it| it["kind"] == "DaemonSet"));
        let mut command = command(&[&"-f", &file]);
        if daemon_sets.is_empty() {
            assert_says(&refusal(&mut command), &["no DaemonSet"]);
            continue;
        }
        let yaml = succeed(command.args(["-n", namespace]));
        let scopes = documents(&yaml);
        let named = BTreeSet::from_iter(scopes.iter().flat_map(node_scope::accounts));
        let accounts = daemon_sets.iter().map(|it| (it.namespace(), account_of(it).unwrap()));
        assert_eq!(named, accounts.collect(), "{file:?}");

        let (mut state, mut leaving) = (State::default(), 0);
        for object in &objects {
            let kind =
                kinds.iter().find(|it| it.group == rbac::GROUP && object["kind"] == *it.kind);
            let Some(Some(kind)) = object.has("/metadata/name").then_some(kind) else { continue };
            let home = if kind.kind.starts_with("Cluster") { "" } else { object.namespace() };
            let mut object = object.clone();
            kind.schema.conform(&mut object).unwrap();
            state.apply(rbac::GROUP, &kind.plural, home, object.name(), Some(&object));
        }
        let homes = BTreeSet::from_iter(objects.iter().map(Meta::namespace).chain([""]));
        for mut scope in scopes.clone() {
            assert_eq!(kind.schema.conform(&mut scope).unwrap(), [""; 0]);
            assert!(kind.validate(&scope, None, None).is_empty(), "{scope}");
            let (home, name) = node_scope::accounts(&scope).next().unwrap();
            let daemon_set = daemon_sets.iter().find(|it| account_of(it) == Some(name)).unwrap();
            let identity = place_pod(&mut state, daemon_set, home, name);
            let granted = grants(&state, &identity, &homes);
            let mut refused = |scope: &Value| {
                state.apply(kind::OWN_GROUP, node_scope::RESOURCE, "", scope.name(), Some(scope));
                let answers = granted.iter().map(|it| decide(&state, identity.clone(), it.clone()));
                Vec::from_iter(answers.filter_map(Result::err).map(|denial| denial.to_string()))
            };
            assert_eq!(refused(&scope), [""; 0], "{file:?}");
            for (index, rule) in scope.items("/spec/rules").iter().enumerate() {
                let mut less = scope.clone();
                less["spec"]["rules"].as_array_mut().unwrap().remove(index);
                assert!(!refused(&less).is_empty(), "{file:?} does not need {rule}");
                let is_wide = rule["read"] == "Cluster" || rule["write"] == "Cluster";
                leaving += usize::from(is_wide || rule.has("/mutable"));
                rules_tried += 1;
            }
        }
        assert_eq!(yaml.matches("# LEAVES THE NODE").count(), leaving, "{file:?}");
    }
    assert!(rules_tried > 0);
}

fn place_pod(state: &mut State, daemon_set: &Value, home: &str, account: &str) -> Arc<Identity> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": daemon_set.name(), "controller": true});
    let metadata = json!({"namespace": home, "name": "pod", "ownerReferences": [owner]});
    let mut pod = json!({"metadata": metadata, "spec": daemon_set.at("/spec/template/spec")});
    pod.set("/spec/nodeName", "a");
    pod.set("/spec/serviceAccountName", account);
    state.apply("", "pods", home, "pod", Some(&pod));
    Arc::new(Identity::of_pod(&pod))
}

/// Every request that the roles grant and that a server takes.
fn grants(state: &State, identity: &Identity, homes: &BTreeSet<&str>) -> Vec<Request> {
    let mut all = Vec::new();
    for home in homes {
        for rule in rbac::rules_of(state, identity, home) {
            let verbs = rule.verbs.iter().flat_map(|verb| match &**verb {
                "*" => vec!["get", "list", "watch", "create", "update", "patch", "delete"],
                verb => vec![verb],
            });
            let any = rule.resource_names.is_empty().then_some("");
            let names = Vec::from_iter(rule.resource_names.iter().map(|it| &**it).chain(any));
            for verb in verbs {
                all.extend(
                    rule.paths.iter().filter(|_| home.is_empty()).map(|it| Request::path(verb, it)),
                );
                let pairs = rule.api_groups.iter().flat_map(|group| {
                    rule.resources
                        .iter()
                        .map(move |it| Resource::new(group, &it.replace('*', "things")))
                });
                let is_of_many = matches!(verb, "list" | "watch" | "deletecollection");
                let is_taken = |it: &Resource| {
                    (it.subresource.is_empty() || !is_of_many)
                        && (home.is_empty() || !kind::is_cluster_scoped(&it.group, &it.resource))
                };
                for target in pairs.filter(is_taken) {
                    let named = names.iter().map(|name| target.clone().within(home).named(name));
                    all.extend(named.map(|target| Request::new(verb, target)));
                }
            }
        }
    }
    all
}
