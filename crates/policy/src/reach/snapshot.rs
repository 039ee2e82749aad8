//! What is kept of a cluster's objects, as they stream by.

mod roles;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use objects::edit::Edit;
use objects::meta::Meta;
use objects::placement::Taint;
use objects::{node_scope, token_secret};
use serde_json::{Value, json};

pub(super) use self::roles::Roles;
use super::workload::{Form, Path, Traits, Workload, pod_of};
use crate::rbac;

const CONTROL_PLANE: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// From this release on, stock gives a node only the tokens that its pods declare.
const RESTRICTS_TOKENS: u32 = 33;

/// Where objects come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// Manifests, or with Nodes among them a dump of a cluster.
    #[default]
    Files,
    /// Kubernetes 1.`minor`.
    Stock {
        minor: u32,
    },
    Bulkhead,
}

/// The objects to be judged.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(super) origin: Origin,
    pub(super) nodes: Vec<Node>,
    pub(super) workloads: Vec<Workload>,
    /// Pods that have nothing but a node selector, node affinity and tolerations.
    pub(super) placements: Vec<Value>,
    pub(super) roles: Roles,
    /// Whether each mounts its token in pods that do not say.
    pub(super) accounts: BTreeMap<Path, bool>,
    /// The account of each.
    pub(super) token_secrets: BTreeMap<Path, String>,
    /// The namespaces in which Pod Security refuses privileged pods.
    pub(super) confined: BTreeSet<String>,
    /// The workloads of each namespace.
    pub(super) namespaces: BTreeMap<String, Vec<usize>>,
    /// Whether the rest of the cluster is unknown.
    pub(super) is_excerpt: bool,
    pub(super) gaps: Vec<String>,
    pub(super) notes: Vec<String>,
    /// Whether a node can get the token of a pod that mounts none.
    gives_any_token: bool,
    has_node_objects: bool,
    node_ids: HashMap<String, usize>,
    workload_ids: HashMap<Traits, usize>,
    placement_ids: HashMap<[Value; 3], usize>,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) name: String,
    /// Its name and labels.
    pub(super) object: Value,
    /// Those that keep pods out, and do not follow from what the node reports.
    pub(super) taints: Vec<Taint>,
    pub(super) is_control_plane: bool,
    /// Its workloads, each with the index of one of its pods there.
    pub(super) workloads: Vec<(usize, Option<usize>)>,
}

impl Snapshot {
    pub fn new(origin: Origin) -> Self {
        let gives_any_token = matches!(origin, Origin::Stock { minor } if minor < RESTRICTS_TOKENS);
        Self { origin, gives_any_token, ..Self::default() }
    }

    /// Records something that could not be read, and so may hide a worse verdict.
    pub fn gap(&mut self, what: String) {
        self.gaps.push(what);
    }

    /// Records something that was assumed.
    pub fn note(&mut self, what: String) {
        self.notes.push(what);
    }

    /// Takes in an object of any kind, which has its `apiVersion`, `kind` and namespace.
    pub fn add(&mut self, object: Value) {
        let path = |object: &Value| (object.namespace().to_owned(), object.name().to_owned());
        let group = object.text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
        match (group, object.text("/kind")) {
            ("", "Node") => self.add_node(object),
            ("", "Namespace") => {
                self.namespaces.entry(object.name().to_owned()).or_default();
                let level = object.label("pod-security.kubernetes.io/enforce");
                if matches!(level, Some("baseline" | "restricted")) {
                    self.confined.insert(object.name().to_owned());
                }
            }
            ("", "ServiceAccount") => {
                self.accounts
                    .insert(path(&object), object["automountServiceAccountToken"] != false);
            }
            ("", "Secret") if object["type"] == token_secret::TYPE => {
                let account = object.annotation(token_secret::ACCOUNT_NAME);
                self.token_secrets.extend(account.map(|it| (path(&object), it.to_owned())));
            }
            ("storage.k8s.io", "CSIDriver") => {
                let mut asked = object.items("/spec/tokenRequests").iter();
                self.gives_any_token |= asked.any(|token| token.text("/audience").is_empty());
            }
            (rbac::GROUP, _) | (objects::kind::OWN_GROUP, "NodeScope") => {
                self.gaps.extend(self.roles.add(object).err());
            }
            (_, kind @ ("RoleBinding" | "ClusterRoleBinding")) if object.has("/roleRef") => {
                let (name, version) = (object.name(), object.text("/apiVersion"));
                self.gap(format!("{kind} {name:?} is of {version:?}, not of {}/v1", rbac::GROUP));
            }
            _ => self.add_workload(object),
        }
    }

    fn add_node(&mut self, mut object: Value) {
        self.has_node_objects = true;
        let id = self.node_id(object.name());
        let node = &mut self.nodes[id];
        let taints = object.items("/spec/taints").iter();
        let lasting = taints.filter(|it| !it.text("/key").starts_with("node.kubernetes.io/"));
        node.taints = lasting.map(Taint::read).filter(Taint::forbids).collect();
        node.is_control_plane = CONTROL_PLANE.iter().any(|key| object.label(key).is_some());
        let labels = object.extract("/metadata/labels");
        node.object = json!({"metadata": {"name": node.name, "labels": labels}});
    }

    fn add_workload(&mut self, object: Value) {
        let is_stored = self.origin != Origin::Files || !object.uid().is_empty();
        let is_pod = object["kind"] == "Pod";
        let Some(mut pod) = pod_of(object) else { return };
        // Only Bulkhead marks pods. Elsewhere the owner is all there is to go by.
        if self.origin != Origin::Bulkhead {
            node_scope::mark(&mut pod);
        }
        let node = Some(pod.text("/spec/nodeName")).filter(|name| is_pod && !name.is_empty());
        let node = node.map(|name| self.node_id(name));
        let form = match (node, pod.controller().map(|owner| owner.text("/kind"))) {
            (None, _) if !is_stored => Form::Proposed,
            // It is meant for one node, and its template tells where others could run.
            (None, Some("DaemonSet")) if is_pod => return,
            (None, _) => Form::Waiting,
            (Some(_), None | Some("DaemonSet" | "Node")) => Form::Settled,
            (Some(_), Some(_)) => Form::Replicas,
        };
        let placement = if form == Form::Settled { 0 } else { self.placement_id(&mut pod) };
        let traits = Traits::read(&pod, form, placement);
        let id = *self.workload_ids.entry(traits).or_insert_with_key(|traits| {
            let traits = traits.clone();
            self.workloads.push(Workload { traits, pods: Vec::new(), is_everywhere: false });
            self.workloads.len() - 1
        });
        self.workloads[id].pods.extend(node.map(|node| (node, pod.name().to_owned())));
    }

    fn node_id(&mut self, name: &str) -> usize {
        self.node_named(name).unwrap_or_else(|| {
            self.node_ids.insert(name.to_owned(), self.nodes.len());
            let object = json!({"metadata": {"name": name}});
            self.nodes.push(Node { name: name.to_owned(), object, ..Node::default() });
            self.nodes.len() - 1
        })
    }

    fn placement_id(&mut self, pod: &mut Value) -> usize {
        let parts = ["/spec/nodeSelector", "/spec/affinity/nodeAffinity", "/spec/tolerations"];
        let parts = parts.map(|part| pod.extract(part));
        *self.placement_ids.entry(parts).or_insert_with_key(|[selector, affinity, tolerations]| {
            self.placements.push(json!({"spec": {
                "nodeSelector": selector,
                "affinity": {"nodeAffinity": affinity},
                "tolerations": tolerations,
            }}));
            self.placements.len() - 1
        })
    }

    /// Draws the conclusions that take all objects. Without Nodes, files describe the node `name`.
    pub(super) fn settle(&mut self, name: Option<&str>) {
        self.is_excerpt = self.origin == Origin::Files && !self.has_node_objects;
        if self.is_excerpt {
            (self.nodes, self.node_ids) = Default::default();
            self.node_id(name.unwrap_or("node"));
            self.note(
                "Every workload is taken to run on the node, and on others. A path onto another \
                 node may lead further in a real cluster, by the pods that run there."
                    .to_owned(),
            );
        } else if self.nodes.is_empty() {
            self.note("The cluster has no nodes.".to_owned());
        }
        for (id, workload) in self.workloads.iter_mut().enumerate() {
            if self.is_excerpt {
                (workload.traits.form, workload.traits.is_finished) = (Form::Proposed, false);
                workload.pods.clear();
            }
            if workload.traits.form == Form::Proposed {
                self.nodes.iter_mut().for_each(|node| node.workloads.push((id, None)));
            }
            let mut hosts = 0;
            for (index, (node, _)) in workload.pods.iter().enumerate() {
                let there = &mut self.nodes[*node].workloads;
                if there.last().is_none_or(|(last, _)| *last != id) {
                    there.push((id, Some(index)));
                    hosts += 1;
                }
            }
            workload.is_everywhere =
                workload.traits.form == Form::Proposed || hosts > 0 && hosts == self.nodes.len();
            self.namespaces.entry(workload.traits.namespace.clone()).or_default().push(id);
            self.accounts.entry(workload.traits.account()).or_insert(true);
        }
        self.roles.settle(self.origin);
        self.gives_any_token |= self.roles.widens_audiences();
        if self.is_excerpt {
            self.imagine_pods();
        }
        for account in &self.roles.accounts {
            self.namespaces.entry(account.0.clone()).or_default();
            self.accounts.entry(account.clone()).or_insert(true);
        }
        for namespace in self.namespaces.keys() {
            self.accounts.entry((namespace.clone(), "default".to_owned())).or_insert(true);
        }
    }

    /// Files may bind an account for pods that they do not show, such as those of an operator.
    fn imagine_pods(&mut self) {
        let used = BTreeSet::from_iter(self.workloads.iter().map(|it| it.traits.account()));
        for (namespace, name) in &self.roles.added_accounts - &used {
            let owner =
                json!({"kind": "any pod of service account", "name": name, "controller": true});
            let mut pod = json!({
                "metadata": {"namespace": namespace, "ownerReferences": [owner]},
                "spec": {"serviceAccountName": name, "automountServiceAccountToken": true},
            });
            let placement = self.placement_id(&mut pod);
            let traits = Traits::read(&pod, Form::Waiting, placement);
            self.workloads.push(Workload { traits, pods: Vec::new(), is_everywhere: false });
        }
    }

    pub(super) fn node_named(&self, name: &str) -> Option<usize> {
        self.node_ids.get(name).copied()
    }

    /// Whether the node of such a pod has its token, or can get it.
    pub(super) fn has_token(&self, pod: &Traits) -> bool {
        let by_account = || self.accounts.get(&pod.account()).is_none_or(|mounts| *mounts);
        self.gives_any_token || pod.mounts_token.unwrap_or_else(by_account)
    }

    /// The workloads of one namespace, or with `""` of all.
    pub(super) fn workloads_in(&self, namespace: &str) -> Vec<usize> {
        match namespace {
            "" => (0..self.workloads.len()).collect(),
            _ => self.namespaces.get(namespace).cloned().unwrap_or_default(),
        }
    }
}

/// The entries of a namespace that have a name. Either is left open by `""`.
pub(super) fn matching<'a, T>(
    all: &'a BTreeMap<Path, T>,
    namespace: &'a str,
    name: &'a str,
) -> impl Iterator<Item = &'a Path> {
    let from = all.range((namespace.to_owned(), String::new())..).map(|(path, _)| path);
    let within = from.take_while(move |path| namespace.is_empty() || path.0 == namespace);
    within.filter(move |path| name.is_empty() || path.1 == name)
}
