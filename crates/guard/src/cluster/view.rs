//! The policy's index, and which pods DaemonSets have made. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use objects::meta::Meta;
use objects::node_scope;
use policy::{Identity, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Unavailable;
use super::watches::{WATCHED, Watched};
use crate::Mode;

/// Stock's DaemonSet controller adds these to every pod, and no write can take one away.
const TOLERATED: [&str; 4] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unschedulable",
];

/// Who is scoped, as far as that must be known while the guard is not running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    /// The service accounts, as users, that a NodeScope names.
    pub(crate) accounts: BTreeMap<String, Mode>,
    /// The others that a DaemonSet's pod runs as. Any tenant can add to these.
    #[serde(default)]
    pub(crate) daemons: BTreeSet<String>,
    /// The uids of the scoped pods that only an owner reference has shown to be.
    pub(crate) pods: BTreeSet<String>,
}

/// What shows that a DaemonSet made a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// Its spec, which it keeps for life.
    Imprint,
    /// An owner reference, which can be removed and must therefore be remembered.
    Owner,
}

pub(super) fn origin(pod: &Value) -> Option<Origin> {
    let terms = pod.items(
        "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms",
    );
    let is_pinned = terms.iter().any(|term| term.text("/matchFields/0/key") == "metadata.name");
    let tolerates = |key| pod.items("/spec/tolerations").iter().any(|it| it["key"] == key);
    if is_pinned && TOLERATED.into_iter().all(tolerates) {
        Some(Origin::Imprint)
    } else {
        node_scope::is_a_daemon_sets(pod).then_some(Origin::Owner)
    }
}

/// What a Bulkhead server would refuse a NodeScope for.
pub(crate) fn faults_of_scope(scope: &Value) -> Option<String> {
    // Its metadata has passed the cluster's own checks.
    let mut scope = json!({"metadata": {"name": scope.name()}, "spec": scope["spec"]});
    let faults = node_scope::faults(&mut scope);
    (!faults.is_empty()).then(|| Vec::from_iter(faults.iter().map(ToString::to_string)).join("; "))
}

/// A namespace and a name.
type Key = (String, String);

fn key(object: &Value) -> Key {
    (object.namespace().to_owned(), object.name().to_owned())
}

/// The objects of one resource, each with the number of the last list that had it.
#[derive(Default)]
struct Shelf {
    keys: HashMap<Key, u64>,
    list: u64,
    is_current: bool,
}

struct Pod {
    uid: String,
    is_bound: bool,
}

#[derive(PartialEq)]
struct Daemon {
    uid: String,
    user: String,
    origin: Origin,
}

#[derive(Default)]
pub(super) struct View {
    /// Every NodeScope is enforced in it. Whether a refusal is acted on is for `scopes` to say.
    state: State,
    shelves: HashMap<&'static str, Shelf>,
    pods: HashMap<Key, Pod>,
    daemons: HashMap<Key, Daemon>,
    /// The pods of an earlier guard's roster.
    remembered: BTreeSet<String>,
    /// Each NodeScope's mode and users.
    scopes: HashMap<String, (Mode, Vec<String>)>,
    /// Grows when the roster may have changed.
    edition: u64,
}

impl View {
    pub(super) fn after(roster: Roster) -> Self {
        Self { remembered: roster.pods, ..Self::default() }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn edition(&self) -> u64 {
        self.edition
    }

    pub(super) fn check_current(&self) -> Result<(), Unavailable> {
        let is_current = |plural| self.shelves.get(plural).is_some_and(|shelf| shelf.is_current);
        let behind = WATCHED.iter().find(|watched| !is_current(watched.plural));
        behind.map_or(Ok(()), |watched| Err(Unavailable::Behind(watched.plural)))
    }

    /// Whether a DaemonSet made the pod, if it is known.
    pub(super) fn is_daemon(&self, namespace: &str, name: &str, uid: &str) -> Option<bool> {
        let key = (namespace.to_owned(), name.to_owned());
        self.pods.get(&key).filter(|pod| pod.uid == uid).map(|_| self.daemons.contains_key(&key))
    }

    pub(super) fn has_bound(&self, pod: &Value) -> bool {
        self.pods.get(&key(pod)).is_some_and(|known| known.is_bound && known.uid == pod.uid())
    }

    /// How `identity` is held, if it is scoped.
    pub(super) fn hold_on(&self, identity: &Identity) -> Option<Mode> {
        let naming = self.scopes.values().filter(|(_, users)| users.contains(&identity.name));
        let strictest = || naming.map(|(mode, _)| *mode).max().unwrap_or(Mode::Enforce);
        self.state.is_scoped(identity).then(strictest)
    }

    pub(super) fn roster(&self) -> Roster {
        let mut accounts = BTreeMap::new();
        for (mode, users) in self.scopes.values() {
            for user in users {
                let held = accounts.entry(user.clone()).or_insert(*mode);
                *held = Mode::max(*held, *mode);
            }
        }
        let users = BTreeSet::from_iter(self.daemons.values().map(|daemon| &daemon.user));
        let daemons = users.into_iter().filter(|it| !accounts.contains_key(*it)).cloned().collect();
        let owned = self.daemons.values().filter(|daemon| daemon.origin == Origin::Owner);
        Roster { accounts, daemons, pods: owned.map(|daemon| daemon.uid.clone()).collect() }
    }

    pub(super) fn begin_list(&mut self, watched: &Watched) {
        let shelf = self.shelves.entry(watched.plural).or_default();
        shelf.list += 1;
        shelf.is_current = false;
    }

    /// Forgets what the list did not have.
    pub(super) fn end_list(&mut self, watched: &Watched) {
        let Shelf { keys, list, is_current } = self.shelves.entry(watched.plural).or_default();
        let gone: Vec<_> = keys.extract_if(|_, seen| seen != list).collect();
        *is_current = true;
        for (key, _) in gone {
            self.apply(watched, &key, None);
        }
    }

    pub(super) fn set(&mut self, watched: &Watched, object: Value) {
        let (key, shelf) = (key(&object), self.shelves.entry(watched.plural).or_default());
        shelf.keys.insert(key.clone(), shelf.list);
        self.apply(watched, &key, Some(object));
    }

    pub(super) fn remove(&mut self, watched: &Watched, object: &Value) {
        let key = key(object);
        self.shelves.entry(watched.plural).or_default().keys.remove(&key);
        self.apply(watched, &key, None);
    }

    fn apply(&mut self, watched: &Watched, key: &Key, mut object: Option<Value>) {
        match watched.plural {
            "pods" => self.note_pod(key, object.as_ref()),
            node_scope::RESOURCE => self.note_scope(&key.1, object.as_mut()),
            _ => {}
        }
        self.state.apply(watched.group, watched.plural, &key.0, &key.1, object.as_ref());
    }

    fn note_pod(&mut self, key: &Key, pod: Option<&Value>) {
        let before = self.daemons.remove(key);
        let daemon = pod.and_then(|pod| {
            let was_one = before.as_ref().is_some_and(|before| before.uid == pod.uid())
                || self.remembered.contains(pod.uid());
            let origin = origin(pod).or(was_one.then_some(Origin::Owner))?;
            Some(Daemon { uid: pod.uid().to_owned(), user: Identity::of_pod(pod).name, origin })
        });
        self.edition += u64::from(daemon != before);
        self.daemons.extend(daemon.map(|daemon| (key.clone(), daemon)));
        match pod {
            Some(pod) => {
                let is_bound = !pod.text("/spec/nodeName").is_empty();
                self.pods.insert(key.clone(), Pod { uid: pod.uid().to_owned(), is_bound })
            }
            None => self.pods.remove(key),
        };
    }

    fn note_scope(&mut self, name: &str, scope: Option<&mut Value>) {
        self.edition += 1;
        let Some(scope) = scope else { return drop(self.scopes.remove(name)) };
        let user = |(namespace, name)| Identity::service_account(namespace, name).name;
        let users: Vec<_> = node_scope::accounts(scope).map(user).collect();
        let mode = if scope.text("/spec/mode") == "Audit" { Mode::Audit } else { Mode::Enforce };
        let mut spec = json!({"serviceAccounts": scope["spec"]["serviceAccounts"]});
        // One that was written in an outage. A rule that is half understood may allow too much.
        spec["rules"] = match faults_of_scope(scope) {
            None => scope.at("/spec/rules").clone(),
            Some(faults) => {
                tracing::warn!("NodeScope {name:?} allows nothing until it is valid: {faults}");
                json!([{"apiGroups": ["*"], "resources": ["*"], "read": "Deny", "write": "Deny"}])
            }
        };
        *scope = json!({"spec": spec});
        self.scopes.insert(name.to_owned(), (mode, users));
    }
}

#[cfg(test)]
mod tests;
