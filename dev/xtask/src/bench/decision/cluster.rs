//! The policy state of a cluster at the limits that Kubernetes is built for.

use objects::kind::OWN_GROUP;
use objects::meta::Meta;
use objects::node_scope;
use policy::{Identity, State, group, rbac};
use serde_json::{Value, json};

pub(super) const PODS: usize = 150_000;
pub(super) const BINDINGS: usize = 10_000;
const NODES: usize = 5_000;
const NAMESPACES: usize = 1_000;

/// Bindings that name every caller, each of another role. Every denial must weigh them all.
const EVERYONES_ROLES: usize = 100;

/// A pod, which has a Secret of its own name, and the callers around it.
pub(super) struct Place {
    index: usize,
    pub(super) pod: String,
    pub(super) namespace: String,
    pub(super) node: String,
}

impl Place {
    pub(super) fn of_pod(index: usize) -> Self {
        Self {
            index,
            pod: format!("web-7d9f8c6b5-{index:06}"),
            namespace: format!("team-{}", index % NAMESPACES),
            node: format!("worker-{:04}.example.com", index % NODES),
        }
    }

    /// A pod in another namespace and on another node.
    pub(super) fn elsewhere(&self) -> Self {
        Self::of_pod((self.index + 1) % PODS)
    }

    pub(super) fn user(&self) -> Identity {
        Identity::new(format!("owner-of-{}", self.namespace), ["staff", &self.namespace])
    }

    pub(super) fn node(&self) -> Identity {
        Identity::node(&self.node)
    }

    /// A DaemonSet's pod on the same node, whose account is bound to `cluster-admin`.
    pub(super) fn agent(&self) -> Identity {
        self.daemon("agent")
    }

    /// Likewise, with a NodeScope of five rules.
    pub(super) fn scoped_agent(&self) -> Identity {
        self.daemon("scoped-agent")
    }

    fn daemon(&self, account: &str) -> Identity {
        let owner = json!({"kind": "DaemonSet", "controller": true});
        let mut pod = json!({
            "metadata": {"namespace": "ops", "name": account, "ownerReferences": [owner]},
            "spec": {"nodeName": self.node, "serviceAccountName": account},
        });
        node_scope::mark(&mut pod);
        Identity::of_pod(&pod)
    }

    fn object(&self) -> Value {
        let volumes = json!([
            {"name": "key", "secret": {"secretName": self.pod}},
            {"name": "settings", "configMap": {"name": "settings"}},
        ]);
        json!({
            "metadata": {"namespace": self.namespace, "name": self.pod, "uid": self.pod},
            "spec": {"nodeName": self.node, "serviceAccountName": "web", "volumes": volumes},
        })
    }
}

pub(super) fn state() -> State {
    let mut state = State::default();
    let mut put = |group, resource, object: &Value| {
        state.apply(group, resource, object.namespace(), object.name(), Some(object));
    };
    (0..PODS).for_each(|index| put("", "pods", &Place::of_pod(index).object()));
    put(OWN_GROUP, node_scope::RESOURCE, &scope());
    for (index, (namespace, kind, subject, rules)) in grants().take(BINDINGS).enumerate() {
        let (roles, bindings, role_kind) = match &*namespace {
            "" => ("clusterroles", "clusterrolebindings", "ClusterRole"),
            _ => ("roles", "rolebindings", "Role"),
        };
        let metadata = json!({"namespace": namespace, "name": format!("grant-{index}")});
        put(rbac::GROUP, roles, &json!({"metadata": metadata, "rules": rules}));
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"kind": role_kind, "name": metadata["name"]},
            "subjects": [{"kind": kind, "name": subject}],
        });
        put(rbac::GROUP, bindings, &binding);
    }
    state
}

/// Without end: a namespace, a subject's kind and name, and the rules of a role of its own.
fn grants() -> impl Iterator<Item = (String, &'static str, String, Value)> {
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]});
    let add_on = move |index: usize| -> Value {
        (0..5).map(|kind| rule("example.com", &[&format!("things{index}x{kind}")])).collect()
    };
    let developer = move || {
        let apps = rule("apps", &["deployments", "replicasets", "statefulsets"]);
        json!([apps, rule("batch", &["jobs"]), rule("", &["pods", "services", "secrets"])])
    };
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let agents = ["agent", "scoped-agent"].map(|account| {
        (String::new(), "User", Identity::service_account("ops", account).name, everything.clone())
    });
    let staff = (String::new(), "Group", "staff".to_owned(), json!([rule("", &["nodes"])]));
    let everyones = (0..EVERYONES_ROLES)
        .map(move |index| (String::new(), "Group", group::AUTHENTICATED.to_owned(), add_on(index)));
    let operators = (0..900)
        .map(move |index| (String::new(), "User", format!("operator-{index}"), add_on(index)));
    let teams = (0..).map(move |index| {
        let place = Place::of_pod(index);
        let user = if index < NAMESPACES { place.user().name } else { format!("member-{index}") };
        (place.namespace, "User", user, developer())
    });
    everyones.chain(operators).chain(agents).chain([staff]).chain(teams)
}

fn scope() -> Value {
    let rule = |group, resource, read| json!({"apiGroups": [group], "resources": [resource], "read": read});
    let rules = [
        rule("", "nodes", "Cluster"),
        rule("apps", "daemonsets", "Cluster"),
        rule("storage.k8s.io", "volumeattachments", "Narrow"),
        rule("", "configmaps", "Deny"),
        rule("", "pods", "Narrow"),
    ];
    json!({
        "metadata": {"name": "scoped-agent"},
        "spec": {"serviceAccounts": [{"namespace": "ops", "name": "scoped-agent"}], "rules": rules},
    })
}
