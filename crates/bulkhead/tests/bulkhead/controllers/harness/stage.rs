//! What one scenario has to work with.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::fleet::{Fleet, pods};
use testkit::kubectl::Kubectl;
use testkit::process::Process;
use testkit::wait;

/// The label and the taint that keep a scenario's own nodes to it.
const OWNER: &str = "scenario";

/// A namespace of the scenario's own, in a cluster that others use too.
///
/// Methods take what they act on as `RESOURCE` or `RESOURCE/NAME`, such as `deployments/web`, for
/// any built-in kind. Give objects outside the namespace names that start with the namespace's.
pub(crate) struct Stage<'a> {
    pub(crate) admin: &'a Client,
    pub(crate) fleet: &'a Fleet,
    pub(crate) namespace: String,
    kubectl: &'a Kubectl,
}

/// A pod, or a template of pods, labelled `app`, with `spec` added to a container that stays Ready.
pub(crate) fn pod_template(app: &str, mut spec: Value) -> Value {
    if !spec.has("/containers") {
        spec["containers"] = json!([{"name": "main", "image": "app:1"}]);
    }
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        admin: &'a Client,
        fleet: &'a Fleet,
        kubectl: &'a Kubectl,
        namespace: &str,
    ) -> Self {
        let stage = Self { admin, fleet, kubectl, namespace: namespace.to_owned() };
        stage.create("namespaces", &json!({"metadata": {"name": namespace}}));
        stage.wait_for("serviceaccounts/default", "there", |_| true);
        stage
    }

    /// The URL of `what`, which may go on with a subresource.
    pub(crate) fn path(&self, what: &str) -> String {
        static KINDS: std::sync::LazyLock<Vec<objects::kind::Kind>> =
            std::sync::LazyLock::new(objects::kind::builtin);
        let plural = what.split(['/', '?']).next();
        let kind = KINDS.iter().find(|kind| Some(&*kind.plural) == plural).expect(what);
        let version = match &*kind.group {
            "" => format!("/api/{}", kind.version),
            group => format!("/apis/{group}/{}", kind.version),
        };
        if kind.namespaced {
            format!("{version}/namespaces/{}/{what}", self.namespace)
        } else {
            format!("{version}/{what}")
        }
    }

    #[track_caller]
    pub(crate) fn create(&self, resource: &str, object: &Value) -> Value {
        self.admin.post(&self.path(resource), object).ok()
    }

    /// Creates a pod as [`pod_template`] describes it.
    #[track_caller]
    pub(crate) fn create_pod(&self, name: &str, app: &str, spec: Value) -> Value {
        let mut pod = pod_template(app, spec);
        pod["metadata"]["name"] = name.into();
        self.create("pods", &pod)
    }

    #[track_caller]
    pub(crate) fn get(&self, what: &str) -> Value {
        self.admin.get(&self.path(what)).ok()
    }

    /// `resource` may have a query, such as `pods?labelSelector=app=web`.
    #[track_caller]
    pub(crate) fn list(&self, resource: &str) -> Vec<Value> {
        self.get(resource).items("/items").to_vec()
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub(crate) fn patch(&self, what: &str, patch: &Value) -> Value {
        self.admin.merge(&self.path(what), patch).ok()
    }

    #[track_caller]
    pub(crate) fn delete(&self, what: &str) {
        self.admin.delete(&self.path(what)).ok();
    }

    /// Tells a pod's node what to make of it: one of the states in [`pods`].
    #[track_caller]
    pub(crate) fn steer(&self, pod: &str, state: &str) {
        let patch = json!({"metadata": {"annotations": {pods::STATE: state}}});
        self.patch(&format!("pods/{pod}"), &patch);
    }

    /// Runs kubectl in the namespace, and returns what it printed. It must succeed.
    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        self.kubectl.ok(&[&["--namespace", &self.namespace], arguments].concat())
    }

    /// Starts kubectl in the namespace, in the background.
    pub(crate) fn spawn_kubectl(&self, arguments: &[&str]) -> Process {
        self.kubectl.spawn(&[&["--namespace", &self.namespace], arguments].concat())
    }

    /// Waits until the object exists and `holds` for it; `state` describes that.
    #[track_caller]
    pub(crate) fn wait_for(
        &self,
        what: &str,
        state: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        self.admin.wait_for(&self.path(what), state, holds)
    }

    /// Waits until `holds` for the items of a list.
    #[track_caller]
    pub(crate) fn wait_for_list(
        &self,
        resource: &str,
        state: &str,
        holds: impl Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        self.wait_for(resource, state, |list| holds(list.items("/items"))).items("/items").to_vec()
    }

    /// Waits until the pods labelled `app` are exactly `count`, all Ready and none being deleted.
    #[track_caller]
    pub(crate) fn wait_for_ready_pods(&self, app: &str, count: usize) -> Vec<Value> {
        let is_ready = |pod: &Value| pod.condition_holds("Ready") && !pod.is_terminating();
        let selected = format!("pods?labelSelector=app={app}");
        self.wait_for_list(&selected, &format!("{count} Ready pods"), |pods| {
            pods.len() == count && pods.iter().all(is_ready)
        })
    }

    #[track_caller]
    pub(crate) fn wait_until_gone(&self, what: &str) {
        let path = self.path(what);
        wait::until(&format!("{path} to go"), || self.admin.get(&path).status == 404);
    }

    /// Waits for an Event with this reason about the object of this name, and returns it.
    #[track_caller]
    pub(crate) fn wait_for_event(&self, name: &str, reason: &str) -> Value {
        let selected = format!("events?fieldSelector=involvedObject.name={name},reason={reason}");
        self.wait_for_list(&selected, "not empty", |events| !events.is_empty()).remove(0)
    }

    /// Adds a node that takes only the pods that [`on_own_nodes`](Self::on_own_nodes) describes,
    /// and returns its name. The shared nodes must not be cordoned, tainted or silenced.
    #[track_caller]
    pub(crate) fn add_own_node(&self, suffix: &str, labels: &[(&str, &str)]) -> String {
        let name = format!("{}-{suffix}", self.namespace);
        let taint = json!({"key": OWNER, "value": self.namespace, "effect": "NoSchedule"});
        self.fleet.add(&name, &[&[(OWNER, &*self.namespace)], labels].concat(), &[taint]);
        name
    }

    /// A pod's `spec`, confined to the scenario's own nodes.
    pub(crate) fn on_own_nodes(&self, mut spec: Value) -> Value {
        let toleration = json!({"key": OWNER, "value": self.namespace});
        spec["tolerations"] = [spec.items("/tolerations"), &[toleration]].concat().into();
        spec["nodeSelector"][OWNER] = json!(self.namespace);
        spec
    }
}
