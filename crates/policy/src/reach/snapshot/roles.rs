//! The roles, bindings and NodeScopes of a snapshot, from which a policy state is made.

use std::collections::{BTreeMap, BTreeSet};

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{aggregation, kind, node_scope};
use serde::Deserialize;
use serde_json::Value;

use super::Origin;
use crate::identity::account_of;
use crate::rbac::{self, Rule};
use crate::reach::asking::UNLISTED;
use crate::reach::holding::HERE;
use crate::reach::workload::Path;
use crate::{Rules, State, controllers, group};

/// The annotation by which a server says that a binding is for one of its own controllers.
const CONTROLLERS: &str = "bulkhead.dev/controllers";
/// The label of the roles and bindings that every cluster has.
const DEFAULTS: &str = "kubernetes.io/bootstrapping";
/// With this verb, stock gives a node tokens that its pods do not declare.
const ANY_AUDIENCE: &str = "request-serviceaccounts-token-audience";

#[derive(Debug, Default)]
pub(in crate::reach) struct Roles {
    /// By resource, namespace and name.
    objects: BTreeMap<(&'static str, String, String), Value>,
    /// The subjects of bindings. An account need not exist, since it can be created.
    pub(in crate::reach) accounts: BTreeSet<Path>,
    /// Those of them that a binding names which is none of the defaults.
    pub(super) added_accounts: BTreeSet<Path>,
    pub(in crate::reach) users: BTreeSet<String>,
    pub(in crate::reach) groups: BTreeSet<String>,
    /// The accounts that have the controllers' bounds.
    controllers: Vec<String>,
}

impl Roles {
    /// Keeps an object, in place of any of its name. The error says what of it cannot be judged.
    pub(super) fn add(&mut self, mut object: Value) -> Result<(), String> {
        let title = format!("{} {:?}", object.text("/kind"), object.name());
        let (resource, namespace) = match object.text("/kind") {
            "Role" => ("roles", object.namespace()),
            "RoleBinding" => ("rolebindings", object.namespace()),
            "ClusterRole" => ("clusterroles", ""),
            "ClusterRoleBinding" => ("clusterrolebindings", ""),
            "NodeScope" => (node_scope::RESOURCE, ""),
            _ => return Err(format!("{title} is of no known kind")),
        };
        // Each of these gets a name of its own.
        let name = object.at("/metadata/name").as_str().map_or_else(
            || format!("{}{}", object.text("/metadata/generateName"), self.objects.len()),
            str::to_owned,
        );
        let key = (resource, namespace.to_owned(), name);
        if resource == node_scope::RESOURCE {
            check_scope(&mut object).map_err(|fault| format!("{title} is not valid: {fault}"))?;
            // It could deny just what is asked about, and allow all the rest.
            let rules = object.at("/spec/rules").to_string();
            if let Some(name) = [UNLISTED, HERE].into_iter().find(|it| rules.contains(it)) {
                return Err(format!("{title} lists {name:?}, which stands for other names here"));
            }
        }
        // A server reads a null list as an empty one, and a null in a list as "".
        object.each("/rules/*", |rule| {
            if let Some(lists) = rule.as_object_mut() {
                lists.retain(|_, list| !list.is_null());
                let items = lists.values_mut().filter_map(Value::as_array_mut).flatten();
                items.filter(|item| item.is_null()).for_each(|item| *item = "".into());
            }
        });
        let is_list = |field| object.at(field).is_array() || !object.has(field);
        let is_sound = ["/rules", "/subjects"].into_iter().all(is_list)
            && object
                .items("/rules")
                .iter()
                .all(|it| it.is_null() || Rule::deserialize(it).is_ok());
        // A server refuses such a subject, so some tool has yet to complete it.
        let is_vague = |subject: &Value| {
            subject.text("/name").is_empty()
                || match subject.text("/kind") {
                    "ServiceAccount" => key.1.is_empty() && subject.text("/namespace").is_empty(),
                    kind => !matches!(kind, "User" | "Group"),
                }
        };
        let has_vague_subject = object.items("/subjects").iter().any(is_vague);
        self.objects.insert(key, object);
        if !is_sound {
            Err(format!("{title} has rules or subjects that cannot be read"))
        } else if has_vague_subject {
            Err(format!("{title} has a subject whose kind, name or namespace is missing or wrong"))
        } else {
            Ok(())
        }
    }

    pub(super) fn widens_audiences(&self) -> bool {
        let mut rules = self.objects.values().flat_map(|role| role.items("/rules"));
        rules.any(|rule| rule.texts("/verbs").any(|verb| verb == ANY_AUDIENCE))
    }

    pub(super) fn settle(&mut self, origin: Origin) {
        if origin == Origin::Files {
            let roles = self.objects.iter_mut().filter(|(key, _)| key.0 == "clusterroles");
            aggregation::complete(roles.map(|(_, role)| role));
        }
        for ((_, home, _), object) in &self.objects {
            for subject in object.items("/subjects") {
                let name = subject.text("/name");
                let namespace = subject["namespace"].as_str().filter(|it| !it.is_empty());
                let account = match subject.text("/kind") {
                    "ServiceAccount" => Some((namespace.unwrap_or(home), name)),
                    "User" if account_of(name).is_none() => {
                        self.users.insert(name.to_owned());
                        None
                    }
                    "User" => account_of(name),
                    _ => {
                        self.groups.insert(name.to_owned());
                        let rest = name.strip_prefix(group::SERVICE_ACCOUNTS);
                        rest.and_then(|it| Some((it.strip_prefix(':')?, "default")))
                    }
                };
                let Some((namespace, name)) = account else { continue };
                self.accounts.insert((namespace.to_owned(), name.to_owned()));
                if object.label(DEFAULTS).is_none() {
                    self.added_accounts.insert((namespace.to_owned(), name.to_owned()));
                }
                if origin == Origin::Bulkhead
                    && namespace == controllers::NAMESPACE
                    && object.annotation(CONTROLLERS) == Some("bulkhead")
                    && object.name().strip_prefix("system:controller:") == Some(name)
                {
                    self.controllers.push(name.to_owned());
                }
            }
        }
    }

    pub(in crate::reach) fn state(&self, rules: Rules) -> State {
        let mut state = match rules {
            Rules::Scoped => State::with_controllers(self.controllers.clone()),
            Rules::Stock => State::under(rules),
        };
        for ((resource, namespace, name), object) in &self.objects {
            let is_scope = *resource == node_scope::RESOURCE;
            let group = if is_scope { kind::OWN_GROUP } else { rbac::GROUP };
            state.apply(group, resource, namespace, name, Some(object));
        }
        state
    }

    /// The namespace and the name of every role.
    pub(in crate::reach) fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let roles = self.objects.keys().filter(|key| key.0.ends_with("roles"));
        roles.map(|(_, namespace, name)| (&**namespace, &**name))
    }

    /// The rules of the NodeScopes that name any of these accounts.
    pub(in crate::reach) fn scope_rules(&self, accounts: &[(&str, &str)]) -> Vec<&Value> {
        let from = self.objects.range((node_scope::RESOURCE, String::new(), String::new())..);
        let scopes = from.take_while(|(key, _)| key.0 == node_scope::RESOURCE).map(|(_, it)| it);
        let naming = scopes.filter(|it| node_scope::accounts(it).any(|it| accounts.contains(&it)));
        naming.flat_map(|scope| scope.items("/spec/rules")).collect()
    }
}

/// A NodeScope that a server would refuse holds nobody. A stored one has been accepted.
fn check_scope(scope: &mut Value) -> Result<(), String> {
    if !scope.uid().is_empty() {
        return Ok(());
    }
    scope.remove("/metadata/namespace");
    let unknown = node_scope::kind().schema.conform(scope).map_err(|fault| fault.to_string())?;
    if !unknown.is_empty() {
        return Err(format!("there is no field {}", unknown.join(" or ")));
    }
    node_scope::faults(scope).first().map_or(Ok(()), |fault| Err(fault.to_string()))
}
