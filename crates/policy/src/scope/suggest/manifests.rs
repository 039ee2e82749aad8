//! What an add-on needs, as far as its roles tell.

use std::collections::{BTreeMap, BTreeSet};

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{aggregation, kind};
use serde_json::{Value, json};

use super::need::{NODE, Need, summary};
use super::{Account, Error, KINDS, Suggestion, counted, some_of};
use crate::reach::account_of;
use crate::scope::blocked::for_each_verb;
use crate::{Identity, Request, State, rbac};

/// A rule stands for the product of its lists, which can be vast.
const MOST_GRANTS: usize = 20_000;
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

    /// Says what it assumed. Charts often leave the namespace out of a workload, but not out of
    /// the binding of its account.
    fn settle_namespaces(&mut self, given: Option<&str>) -> Result<Option<String>, Error> {
        let homeless = self.workloads.iter().filter(|it| it.namespace().is_empty());
        let names = BTreeSet::from_iter(homeless.filter_map(account_of));
        let subjects = self.access.iter().flat_map(|(_, it)| it.items("/subjects"));
        let hints = subjects
            .filter(|it| it["kind"] == "ServiceAccount" && names.contains(it.text("/name")))
            .map(|subject| subject.text("/namespace"));
        let hints = BTreeSet::from_iter(hints.filter(|hint| !hint.is_empty()));
        if given.is_none() && hints.len() > 1 {
            return Err(Error::SeveralNamespaces(some_of(hints, ", ")));
        }
        let known = given.or(hints.first().copied()).map(str::to_owned);

        let access =
            self.access.iter_mut().filter(|it| !kind::is_cluster_scoped(rbac::GROUP, it.0));
        let mut is_assumed = false;
        for object in access.map(|it| &mut it.1).chain(&mut self.workloads) {
            if object.namespace().is_empty() {
                object.set("/metadata/namespace", known.as_deref().unwrap_or("default"));
                is_assumed = known.is_none();
            }
        }
        let note = "Objects that name no namespace are taken to be in default; see --namespace.";
        Ok(is_assumed.then(|| note.to_owned()))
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
        let grown = |roles: &BTreeMap<_, Value>| {
            roles.iter().filter(|(_, it)| it.has("/aggregationRule")).find_map(|(name, role)| {
                let own = role.items("/rules");
                let mut more = aggregation::rules(role, roles.values());
                more.retain(|rule| !own.contains(rule));
                (!more.is_empty()).then(|| (*name, [own, &more].concat()))
            })
        };
        while let Some((name, rules)) = grown(&roles) {
            roles.entry(name).and_modify(|role| role["rules"] = rules.into());
        }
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
        let needs = needs(state, &own, &mut result);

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

/// One need for each request that the account's roles grant.
fn needs(state: &State, account: &Account, result: &mut Suggestion) -> BTreeSet<Need> {
    let identity = Identity::service_account(&account.namespace, &account.name);
    let bindings = Vec::from_iter(state.rbac.held_anywhere(&identity));
    let unknown = bindings.iter().filter(|binding| state.rbac.role_bound_by(binding).is_none());
    let unknown = BTreeSet::from_iter(unknown.map(ToString::to_string));
    if bindings.is_empty() {
        result.gaps.push("Nothing in the manifests binds a role to the account.".to_owned());
    } else if !unknown.is_empty() {
        let unknown = some_of(unknown, ", ");
        result.gaps.push(format!("These bind roles that are not in the manifests: {unknown}."));
    }

    let mut granted = rbac::grants_of(state, &identity)
        .flat_map(|(home, rule)| rule.requests(home).map(move |request| (home, request)));
    let (mut needs, mut vague) = (BTreeSet::new(), BTreeSet::new());
    let mut overlong = 0;
    for (home, request) in granted.by_ref().take(MOST_GRANTS) {
        // Each need has a copy of the name.
        if Need::of(&request).is_overlong() {
            overlong += 1;
            continue;
        }
        let groups = groups_meant(&request);
        if groups.is_empty() {
            vague.insert(Need::of(&request));
        }
        for request in for_each_verb(request) {
            let each = groups.iter().map(|it| Need { group: it.clone(), ..Need::of(&request) });
            needs.extend(each.filter(|need| can_be_made(need, home)));
        }
    }
    if overlong > 0 {
        let grants = counted(overlong, "grant");
        result.gaps.push(format!("Left out: {grants} with an overlong name."));
    }
    if granted.next().is_some() {
        result.gaps.push(format!("Only the first {MOST_GRANTS} grants were judged."));
    }
    if !vague.is_empty() {
        result.gaps.push(format!(
            "These grants do not tell what is used, and rules for them would lift the scope. They \
             are left to the defaults; suggest from an audit log: {}.",
            summary(&vague)
        ));
    }
    needs
}

/// The groups that a grant is for. There are none if it is too wide to write a rule for.
fn groups_meant(request: &Request) -> Vec<Option<String>> {
    let Some(target) = request.resource() else {
        let path = Need::of(request).what;
        let is_vague = path.ends_with('*') && matches!(path.trim_end_matches('*'), "" | "/");
        return Vec::from_iter((!is_vague).then_some(None));
    };
    if target.group == "*" {
        let kinds = KINDS.iter().filter(|kind| kind.plural == target.resource);
        return kinds.map(|kind| Some(kind.group.clone())).collect();
    }
    let is_vague = target.resource == "*" && kind::is_builtin_group(&target.group);
    Vec::from_iter((!is_vague).then(|| Some(target.group.clone())))
}

/// Roles multiply their lists out, and so also grant requests that no server takes. `home` is the
/// namespace of the binding.
fn can_be_made(need: &Need, home: &str) -> bool {
    let request = need.request();
    let Some(target) = request.resource() else { return home.is_empty() };
    let is_of_many = matches!(&*need.verb, "list" | "watch" | "deletecollection");
    let is_global =
        target.resource != "namespaces" && kind::is_cluster_scoped(&target.group, &target.resource);
    (!is_of_many || target.subresource.is_empty()) && (!is_global || home.is_empty())
}
