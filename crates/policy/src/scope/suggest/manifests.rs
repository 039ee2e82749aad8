//! What an add-on needs, as far as its roles tell.

use std::collections::{BTreeMap, BTreeSet};

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{aggregation, kind};
use serde_json::{Value, json};

use super::need::NODE;
use super::{Account, Error, KINDS, Suggestion, grants, some_of};
use crate::reach::account_of;
use crate::{Homes, State, rbac};

const CLUSTER_ROLES: &str = "clusterroles";

/// The roles, bindings and workloads of an add-on.
#[derive(Debug, Default)]
pub struct Manifests {
    /// Each with its resource.
    access: Vec<(&'static str, Value)>,
    workloads: Vec<Value>,
}

impl Manifests {
    /// Starts from the roles among what every cluster has, since an add-on may bind them.
    pub fn new(built_in: impl IntoIterator<Item = Value>) -> Self {
        let roles = built_in.into_iter().filter_map(|object| match object.text("/kind") {
            "ClusterRole" => Some((CLUSTER_ROLES, object)),
            "Role" => Some(("roles", object)),
            _ => None,
        });
        Self { access: roles.collect(), workloads: Vec::new() }
    }

    /// Takes in an object of any kind. The error says why a server would not read it.
    pub fn add(&mut self, mut object: Value) -> Result<(), String> {
        let is_access = object.text("/apiVersion").split('/').next() == Some(rbac::GROUP);
        let kind = KINDS.iter().find(|it| it.group == rbac::GROUP && object["kind"] == *it.kind);
        if let Some(kind) = kind.filter(|_| is_access) {
            let unknown = kind.schema.conform(&mut object).map_err(|fault| fault.to_string())?;
            if !unknown.is_empty() {
                return Err(format!("a {} has no field {}", kind.kind, unknown.join(" or ")));
            }
            if object.name().is_empty() {
                let name =
                    format!("{}{}", object.text("/metadata/generateName"), self.access.len());
                object.set("/metadata/name", name);
            }
            self.access.push((&kind.plural, object));
        } else if account_of(&object).is_some() {
            self.workloads.push(object);
        } else if object["kind"] == "DaemonSet" {
            return Err("the DaemonSet has no spec.template.spec.containers".to_owned());
        }
        Ok(())
    }

    /// A scope for each of `accounts`, or else for each account that a DaemonSet runs as.
    /// `namespace` is that of the objects that name none.
    pub fn suggest(
        mut self,
        accounts: &[Account],
        namespace: Option<&str>,
    ) -> Result<Vec<Suggestion>, Error> {
        let assumed = self.settle_namespaces(namespace)?;
        let mut accounts = BTreeSet::from_iter(accounts.iter().cloned());
        if accounts.is_empty() {
            let daemon_sets = self.workloads.iter().filter(|it| is_daemon_set(it));
            accounts = daemon_sets.map(account).collect::<Result<_, _>>()?;
        }
        if accounts.is_empty() {
            return Err(Error::NoDaemonSet);
        }
        let mut state = self.state();
        let suggest = |account| {
            let mut suggestion = Suggestion::new(account);
            suggestion.gaps.extend(assumed.clone());
            self.suggest_one(&mut state, suggestion)
        };
        accounts.into_iter().map(suggest).collect()
    }

    /// Gives a namespace to the objects that have none, and says so if that is a guess.
    fn settle_namespaces(&mut self, given: Option<&str>) -> Result<Option<String>, Error> {
        let homes = Homes::of(self.access.iter().map(|it| &it.1).chain(&self.workloads));
        let hints = BTreeSet::from_iter(self.workloads.iter().flat_map(|it| homes.expected(it)));
        if given.is_none() && hints.len() > 1 {
            return Err(Error::SeveralNamespaces(some_of(hints, ", ")));
        }
        let known = given.or(hints.first().copied());
        let home = known.unwrap_or(homes.fallback());

        let access =
            self.access.iter_mut().filter(|it| !kind::is_cluster_scoped(rbac::GROUP, it.0));
        let mut is_assumed = false;
        for object in access.map(|it| &mut it.1).chain(&mut self.workloads) {
            if object.namespace().is_empty() {
                object.set("/metadata/namespace", home);
                is_assumed = known.is_none();
            }
        }
        Ok(is_assumed.then(|| {
            format!("Objects that name no namespace are taken to be in {home}; see --namespace.")
        }))
    }

    /// The roles and bindings as a cluster would have them, aggregated.
    fn state(&self) -> State {
        let mut state = State::default();
        let mut roles = BTreeMap::new();
        for (resource, object) in &self.access {
            if *resource == CLUSTER_ROLES {
                roles.insert(object.name(), object.clone());
            } else {
                let is_global = kind::is_cluster_scoped(rbac::GROUP, resource);
                let namespace = if is_global { "" } else { object.namespace() };
                state.apply(rbac::GROUP, resource, namespace, object.name(), Some(object));
            }
        }
        aggregation::complete(roles.values_mut());
        for (name, role) in &roles {
            state.apply(rbac::GROUP, CLUSTER_ROLES, "", name, Some(role));
        }
        state
    }

    fn suggest_one(&self, state: &mut State, mut result: Suggestion) -> Result<Suggestion, Error> {
        let own = result.account.clone();
        let workloads = self.workloads.iter().filter(|it| account(it).is_ok_and(|it| it == own));
        let (daemon_sets, others): (Vec<_>, Vec<_>) = workloads.partition(|it| is_daemon_set(it));
        result.notes.push(format!(
            "Suggested for {own} from its roles, which may grant more than it uses. \
             An audit log of what it does gives a tighter scope."
        ));
        if !others.is_empty() {
            let titles = others.iter().map(|it| format!("{} {:?}", it.text("/kind"), it.name()));
            result.gaps.push(format!(
                "The account is also that of {}, whose pods this scope holds to their nodes too.",
                some_of(titles, ", ")
            ));
        }
        if own.name == "default" {
            result.gaps.push("This holds every pod of the namespace that names no account.".into());
        }
        let needs = grants::needs(state, &own, &mut result);

        // What the DaemonSet's own pod refers to is the node's already.
        state.pods = Default::default();
        for daemon_set in daemon_sets {
            let name = daemon_set.name();
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true});
            let spec = daemon_set.at("/spec/template/spec");
            let mut pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": spec});
            pod.set("/spec/nodeName", NODE);
            pod.set("/spec/serviceAccountName", own.name.clone());
            state.apply("", "pods", &own.namespace, &format!("{name}-{NODE}"), Some(&pod));
        }
        result.meet(state, &needs)
    }
}

fn is_daemon_set(workload: &Value) -> bool {
    workload["kind"] == "DaemonSet"
}

fn account(workload: &Value) -> Result<Account, Error> {
    Account::new(workload.namespace(), account_of(workload).unwrap_or_default())
}
