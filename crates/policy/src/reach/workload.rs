//! Pods, folded into the few things about them that matter here.

use std::fmt;

use objects::admission::pod_security::BASELINE_CAPABILITIES;
use objects::children::{TEMPLATE_HASH, daemon_set};
use objects::edit::Edit;
use objects::meta::Meta;
use objects::node_scope;
use objects::pod::{self, Referent};
use serde_json::{Value, json};

/// A namespace and a name.
pub(super) type Path = (String, String);

/// Pods that are alike, or a template for them.
#[derive(Debug)]
pub(super) struct Workload {
    pub(super) traits: Traits,
    /// Each pod's node and name.
    pub(super) pods: Vec<(usize, String)>,
    pub(super) is_everywhere: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Traits {
    pub(super) namespace: String,
    /// The kind and the name of the pods' controller, or of a pod that has none.
    pub(super) owner: (String, String),
    pub(super) form: Form,
    pub(super) account: String,
    /// Whether it mounts a token, unless it leaves that to its account.
    pub(super) mounts_token: Option<bool>,
    /// Whether its token carries a scope for life.
    pub(super) is_marked: bool,
    pub(super) is_finished: bool,
    /// Whether whoever is in it can get out to its node.
    pub(super) is_privileged: bool,
    pub(super) secrets: Vec<String>,
    pub(super) config_maps: Vec<String>,
    /// The index of its demands on a node.
    pub(super) placement: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// Pods that come back somewhere else when they go.
    Replicas,
    /// Pods that only ever run where they are.
    Settled,
    /// A stored template, or pods that have no node yet.
    Waiting,
    /// A manifest that is not stored, and is taken to run on every node.
    Proposed,
}

/// Where workloads describe their pods, and where operators' custom resources usually do.
const TEMPLATES: [&str; 4] = [
    "/spec/template/spec",
    "/spec/jobTemplate/spec/template/spec",
    "/spec/podTemplate/spec",
    "/spec",
];

fn template_in(object: &Value) -> Option<&'static str> {
    let is_pods = |spec: &Value| spec.has("/containers") || account(spec) != "default";
    TEMPLATES.into_iter().find(|place| is_pods(object.at(place)))
}

/// The service account that a pod runs as, or that a workload's pods would.
pub fn account_of(object: &Value) -> Option<&str> {
    let place = if object["kind"] == "Pod" { "/spec" } else { template_in(object)? };
    Some(account(object.at(place)))
}

fn account(spec: &Value) -> &str {
    let names = [spec.text("/serviceAccountName"), spec.text("/serviceAccount")];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

/// The pod that `object` is, or would make.
pub(super) fn pod_of(mut object: Value) -> Option<Value> {
    if object["kind"] == "Pod" {
        return Some(object);
    }
    let place = template_in(&object)?;
    if object["kind"] == "DaemonSet" {
        object.set("/spec/template/spec/tolerations", daemon_set::tolerations(&object));
    }
    let name = object.at("/metadata/name").as_str();
    let name = name.unwrap_or(object.text("/metadata/generateName"));
    let owner = json!({"kind": object["kind"], "name": name, "controller": true});
    let metadata = json!({"namespace": object.namespace(), "ownerReferences": [owner]});
    let mut pod = json!({"metadata": metadata, "spec": object.extract(place)});
    node_scope::mark(&mut pod);
    Some(pod)
}

impl Traits {
    pub(super) fn read(pod: &Value, form: Form, placement: usize) -> Self {
        let (spec, references) = (&pod["spec"], pod::references(pod));
        let named =
            |to| references.iter().filter(|it| it.to == to).map(|it| it.name.clone()).collect();
        let mut sources =
            spec.items("/volumes").iter().flat_map(|it| it.items("/projected/sources"));
        let declares_token = sources.any(|source| source.get("serviceAccountToken").is_some());
        Self {
            namespace: pod.namespace().to_owned(),
            owner: owner(pod),
            form,
            account: account(spec).to_owned(),
            mounts_token: (declares_token.then_some(true))
                .or(spec["automountServiceAccountToken"].as_bool()),
            is_marked: node_scope::is_marked(pod),
            is_finished: pod::is_finished(pod),
            is_privileged: is_privileged(pod),
            secrets: named(Referent::Secret),
            config_maps: named(Referent::ConfigMap),
            placement,
        }
    }

    pub(super) fn account(&self) -> Path {
        (self.namespace.clone(), self.account.clone())
    }

    pub(super) fn is_daemon_set(&self) -> bool {
        self.owner.0 == "DaemonSet"
    }
}

impl Workload {
    /// Whether it has a pod that could be entered.
    pub(super) fn runs(&self) -> bool {
        self.is_everywhere || !self.pods.is_empty()
    }
}

/// Reads as `Deployment "shop/web"`.
impl fmt::Display for Traits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = &self.owner;
        write!(f, "{} {:?}", kind.escape_debug(), format!("{}/{name}", self.namespace))
    }
}

fn owner(pod: &Value) -> (String, String) {
    let Some(owner) = pod.controller().filter(|owner| owner["kind"] != "Node") else {
        return ("Pod".to_owned(), pod.name().to_owned());
    };
    let (kind, name) = (owner.text("/kind"), owner.text("/name"));
    let hash = pod.label(TEMPLATE_HASH).filter(|_| kind == "ReplicaSet");
    match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => ("Deployment".to_owned(), deployment.to_owned()),
        None => (kind.to_owned(), name.to_owned()),
    }
}

fn is_privileged(pod: &Value) -> bool {
    let is_tame = |added: &str| BASELINE_CAPABILITIES.contains(&added);
    let is_loose = |context: &Value| {
        context.flag("/privileged")
            || context.flag("/windowsOptions/hostProcess")
            || !context.texts("/capabilities/add").all(is_tame)
    };
    pod.flag("/spec/hostPID")
        || is_loose(pod.at("/spec/securityContext"))
        || pod.items("/spec/volumes").iter().any(|volume| volume.has("/hostPath"))
        || pod::containers(pod).any(|container| is_loose(&container["securityContext"]))
}
