//! The scheduler's picture of the cluster, which includes the bindings that it has just made.

use std::collections::{BTreeMap, HashMap};

use objects::placement::Usage;

use super::affinity::{Presence, Selection};
use super::node::Node;
use super::plan::{self, Action, Verdict};
use super::pod::{Placed, Pod, Waiting};
use super::storage::{self, Storage};
use crate::control::{Cache, Key, Planner, Update};
use crate::labels::Labels;
use crate::shared::Text;

pub(super) enum News {
    Namespace(Update<Labels>),
    Node(Update<Node>),
    Pod(Update<Pod>),
    Storage(Box<storage::News>),
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) namespaces: Cache<Labels>,
    pub(super) nodes: Cache<Node>,
    pub(super) storage: Storage,
    pub(super) waiting: BTreeMap<Key, Box<Waiting>>,
    /// The node of each placed pod.
    homes: HashMap<Key, Text>,
    /// By node name. Pods can name a node that is not registered.
    tenants: HashMap<Text, Tenants>,
}

/// The pods on one node.
struct Tenants {
    pods: BTreeMap<Key, Placed>,
    usage: Usage,
    /// Whether any has pod affinity or anti-affinity, which few do.
    has_terms: bool,
}

impl Cluster {
    pub(super) fn usage(&self, node: &str) -> &Usage {
        static IDLE: Usage = Usage::NONE;
        self.tenants.get(node).map_or(&IDLE, |tenants| &tenants.usage)
    }

    /// The pods on a node, each with its namespace.
    pub(super) fn tenants(&self, node: &str) -> impl Iterator<Item = (&str, &Presence)> {
        let pods = self.tenants.get(node).into_iter().flat_map(|tenants| &tenants.pods);
        pods.map(|(key, pod)| (&*key.namespace, &pod.presence))
    }

    /// The pods on a node, unless none of them has terms.
    pub(super) fn holders_of_terms(&self, node: &str) -> impl Iterator<Item = &Presence> {
        let tenants = self.tenants.get(node).filter(|tenants| tenants.has_terms);
        tenants.into_iter().flat_map(|tenants| tenants.pods.values()).map(|pod| &pod.presence)
    }

    pub(super) fn covers(&self, selection: &Selection, namespace: &str, pod: &Presence) -> bool {
        let labels = || self.namespaces.objects()?.get(&Key::new("", namespace));
        selection.covers(namespace, labels, pod)
    }

    /// Whether a pod that is on a node uses the claim.
    pub(super) fn is_claim_used(&self, claim: &Key) -> bool {
        let mut pods = self.tenants.values().flat_map(|tenants| &tenants.pods);
        pods.any(|(key, pod)| {
            pod.claims.iter().any(|it| claim.name == it.claim) && key.namespace == claim.namespace
        })
    }

    fn placed(&self, key: &Key) -> Option<(&Text, &Placed)> {
        let node = self.homes.get(key)?;
        Some((node, self.tenants.get(node)?.pods.get(key)?))
    }

    /// Says whether anything changed.
    fn set(&mut self, key: Key, pod: Option<Pod>) -> bool {
        let known = self.placed(&key);
        match pod {
            // A binding is for good, so this is news from before ours.
            Some(Pod::Waiting(pod)) if known.is_some_and(|(_, it)| it.uid == pod.uid) => false,
            Some(Pod::Placed { node, placed }) if known == Some((&node, &placed)) => false,
            Some(Pod::Waiting(pod)) => {
                self.remove(&key);
                self.waiting.insert(key, pod);
                true
            }
            Some(Pod::Placed { node, placed }) => {
                self.remove(&key);
                self.place(key, node, placed);
                true
            }
            None => self.remove(&key),
        }
    }

    fn place(&mut self, key: Key, node: Text, pod: Placed) {
        self.homes.insert(key.clone(), node.clone());
        let vacant = Tenants { pods: BTreeMap::new(), usage: Usage::NONE, has_terms: false };
        let tenants = self.tenants.entry(node).or_insert(vacant);
        tenants.usage.add(&pod.demand);
        tenants.has_terms |= !pod.presence.terms.is_empty();
        tenants.pods.insert(key, pod);
    }

    /// Says whether the pod was known.
    fn remove(&mut self, key: &Key) -> bool {
        let Some(node) = self.homes.remove(key) else { return self.waiting.remove(key).is_some() };
        if let Some(Tenants { mut pods, .. }) = self.tenants.remove(&node) {
            pods.remove(key);
            // Adding up afresh cannot drift, as subtracting would from a sum that had saturated.
            let mut usage = Usage::NONE;
            pods.values().for_each(|pod| usage.add(&pod.demand));
            if !pods.is_empty() {
                let has_terms = pods.values().any(|pod| !pod.presence.terms.is_empty());
                self.tenants.insert(node, Tenants { pods, usage, has_terms });
            }
        }
        true
    }
}

impl Planner for Cluster {
    type Update = News;
    type Action = Action;

    fn observe(&mut self, news: News) -> bool {
        match news {
            News::Namespace(update) => self.namespaces.update(update),
            News::Node(update) => self.nodes.update(update),
            News::Storage(news) => self.storage.observe(*news),
            News::Pod(Update::One(key, pod)) => self.set(key, pod),
            News::Pod(Update::All(pods)) => {
                let known = self.homes.keys().chain(self.waiting.keys());
                let gone: Vec<_> = known.filter(|key| !pods.contains_key(key)).cloned().collect();
                for key in gone {
                    self.remove(&key);
                }
                for (key, pod) in pods {
                    self.set(key, Some(pod));
                }
                true
            }
        }
    }

    fn plan(&self, most: usize) -> Vec<(Key, Action)> {
        plan::plan(self, most)
    }

    fn waiting(&self) -> usize {
        self.waiting.len()
    }

    fn record(&mut self, key: Key, action: Action) {
        let Some(mut pod) = self.waiting.remove(&key) else { return };
        match action.verdict {
            Verdict::Bind { node } => {
                let Waiting { uid, demand, presence, claims, .. } = *pod;
                let placed = Placed { uid: uid.as_str().into(), demand, presence, claims };
                self.place(key, node.as_str().into(), placed);
            }
            Verdict::Select { node, claims } => {
                claims.iter().for_each(|(claim, _)| self.storage.select(key.sibling(claim), &node));
                self.waiting.insert(key, pod);
            }
            Verdict::Unschedulable { message, .. } => {
                pod.reported = Some(message);
                self.waiting.insert(key, pod);
            }
        }
    }
}
