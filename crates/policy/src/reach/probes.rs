//! The table of requests that lead off a node.

use super::{Level, StepKind};

/// A request worth trying, on each of some resources.
pub(super) struct Probe {
    pub(super) kind: StepKind,
    pub(super) action: &'static str,
    pub(super) verbs: &'static [&'static str],
    /// Named as in `deployments.apps/scale`, and separated by spaces.
    pub(super) resources: &'static str,
    /// The part of the object that it must be able to change. `""` is any.
    pub(super) field: &'static str,
    /// The harm that it does by itself.
    pub(super) harm: Level,
    pub(super) effect: Effect,
}

/// What else a request brings about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Nothing,
    ReadsSecret,
    /// Any Secret becomes one that the node's pods use.
    DrawsSecrets,
    MakesTokenSecret,
    RepointsTokenSecret,
    MintsToken,
    RunsPod,
    AddsContainer,
    EntersPod,
    EntersPodsOfNode,
    /// Pods are made anew, and so may land on the lost node.
    Unseats,
    /// The lost node suits more pods.
    Reshapes,
    PlacesPod,
    Reconfigures,
    Binds,
    Escalates,
    BecomesUser,
    BecomesGroup,
    BecomesAccount,
    Approves,
    BecomesNode,
    LiftsScopes,
}

const CREATE: &[&str] = &["create"];
const EDIT: &[&str] = &["update", "patch"];
const WRITE: &[&str] = &["create", "update", "patch"];
const DELETE: &[&str] = &["delete", "deletecollection"];
const ALTER: &[&str] = &["update", "patch", "delete", "deletecollection"];
const ANY_WRITE: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
/// A WebSocket is opened with `get`.
const CONNECT: &[&str] = &["get", "create"];
const IMPERSONATE: &[&str] = &["impersonate"];
/// The replies to the last three hold the objects: to `delete`, when it is asked to orphan.
const SHOW: &[&str] = &["get", "list", "watch", "patch", "delete", "deletecollection"];

const fn probe(
    kind: StepKind,
    action: &'static str,
    verbs: &'static [&'static str],
    resources: &'static str,
    harm: Level,
    effect: Effect,
) -> Probe {
    Probe { kind, action, verbs, resources, field: "", harm, effect }
}

impl Probe {
    const fn on(self, field: &'static str) -> Self {
        Self { field, ..self }
    }
}

pub(super) use table::{ADMINISTER, ATTRACT, PROBES, REREGISTER};

#[rustfmt::skip]
mod table {
    use super::Effect::*;
    use super::Level::{Admin, Contained, OtherNodes, Secrets};
    use super::StepKind::*;
    use super::*;

    pub(in crate::reach) static ADMINISTER: Probe =
        probe(Administer, "do anything", &["*"], "*.*", Admin, Nothing);
    /// These two are aimed at the lost node's own object.
    pub(in crate::reach) static ATTRACT: Probe =
        probe(Attract, "change its own Node to suit a pod", EDIT, "nodes nodes/status", Contained, Reshapes);
    pub(in crate::reach) static REREGISTER: Probe =
        probe(Attract, "register its own Node anew, without taints", &["delete"], "nodes", Contained, Reshapes);

    pub(in crate::reach) static PROBES: &[Probe] = &[
        probe(ReadSecret, "read Secrets", SHOW, "secrets", Secrets, ReadsSecret),
        probe(ReadSecret, "make any Secret its pods' login to a registry", EDIT, "serviceaccounts", Secrets, DrawsSecrets)
            .on("/imagePullSecrets"),
        probe(ReadSecret, "give its pod's claim a volume that needs any Secret", CREATE, "persistentvolumes", Secrets, DrawsSecrets),
        probe(TokenSecret, "have a token written into a new Secret", CREATE, "secrets", Contained, MakesTokenSecret),
        probe(TokenSecret, "point a token Secret at another account", EDIT, "secrets", Contained, RepointsTokenSecret)
            .on("/metadata/annotations/kubernetes.io~1service-account.name"),
        probe(MintToken, "mint a token", CREATE, "serviceaccounts/token", Contained, MintsToken),

        probe(RunWorkload, "run a pod of its own design", CREATE,
            "pods replicationcontrollers daemonsets.apps deployments.apps replicasets.apps statefulsets.apps jobs.batch cronjobs.batch",
            Secrets, RunsPod),
        probe(RunWorkload, "rewrite a workload's pods", EDIT,
            "replicationcontrollers daemonsets.apps deployments.apps replicasets.apps statefulsets.apps",
            Secrets, RunsPod).on("/spec/template"),
        probe(RunWorkload, "rewrite a workload's pods", EDIT, "cronjobs.batch", Secrets, RunsPod).on("/spec/jobTemplate"),
        probe(RunWorkload, "add a container to a pod", EDIT, "pods/ephemeralcontainers", Secrets, AddsContainer).on("/spec"),
        probe(Exec, "run commands in a pod", CONNECT, "pods/exec pods/attach", OtherNodes, EntersPod),
        probe(NodeProxy, "run commands in a node's pods, through its kubelet", CONNECT, "nodes/proxy", OtherNodes, EntersPodsOfNode),
        probe(ChangeImage, "change a pod's image", EDIT, "pods", OtherNodes, EntersPod).on("/spec"),

        probe(Evict, "evict pods", CREATE, "pods/eviction", OtherNodes, Unseats),
        probe(Evict, "delete pods", DELETE, "pods", OtherNodes, Unseats),
        probe(Evict, "report pods as failed", EDIT, "pods/status", OtherNodes, Unseats),
        probe(Evict, "scale workloads", EDIT,
            "replicationcontrollers/scale deployments.apps/scale replicasets.apps/scale statefulsets.apps/scale",
            OtherNodes, Unseats),
        probe(Taint, "taint other nodes", EDIT, "nodes", OtherNodes, Unseats).on("/spec/taints"),
        probe(Taint, "report other nodes as down", EDIT, "nodes/status", OtherNodes, Unseats).on("/status"),
        probe(Taint, "delete other nodes", DELETE, "nodes", OtherNodes, Unseats),
        probe(PlacePod, "bind a waiting pod to this node", CREATE, "pods/binding bindings", OtherNodes, PlacesPod),

        probe(ChangePod, "change other nodes' pods", EDIT, "pods pods/resize", OtherNodes, Nothing),
        probe(ChangePod, "delete workloads", DELETE,
            "namespaces replicationcontrollers daemonsets.apps deployments.apps replicasets.apps statefulsets.apps jobs.batch cronjobs.batch",
            OtherNodes, Nothing),
        probe(ChangeNode, "change other nodes", EDIT, "nodes nodes/status", OtherNodes, Nothing),
        probe(ChangeNode, "change other nodes' records", ALTER,
            "leases.coordination.k8s.io csinodes.storage.k8s.io volumeattachments.storage.k8s.io resourceslices.resource.k8s.io",
            OtherNodes, Nothing),
        probe(Reconfigure, "change what other nodes' pods read", ALTER, "configmaps secrets", OtherNodes, Reconfigures),

        probe(Bind, "bind a role to itself", WRITE,
            "clusterrolebindings.rbac.authorization.k8s.io rolebindings.rbac.authorization.k8s.io", Contained, Binds).on("/subjects"),
        probe(Escalate, "write any right into a role", WRITE,
            "clusterroles.rbac.authorization.k8s.io roles.rbac.authorization.k8s.io", Contained, Escalates),
        probe(Impersonate, "impersonate a user", IMPERSONATE, "users", Contained, BecomesUser),
        probe(Impersonate, "impersonate a group", IMPERSONATE, "groups", Contained, BecomesGroup),
        probe(Impersonate, "impersonate a service account", IMPERSONATE, "serviceaccounts", Contained, BecomesAccount),
        probe(Approve, "approve a certificate that the node asks for", EDIT,
            "certificatesigningrequests.certificates.k8s.io/approval", Contained, Approves),
        probe(Approve, "have any node's certificate approved", CREATE,
            "certificatesigningrequests.certificates.k8s.io/nodeclient", OtherNodes, BecomesNode),
        probe(Approve, "invite itself as any node", WRITE, "enrolments.bulkhead.dev", OtherNodes, BecomesNode),
        probe(EditWebhook, "rewrite every object as it is written", WRITE,
            "mutatingwebhookconfigurations.admissionregistration.k8s.io mutatingadmissionpolicies.admissionregistration.k8s.io",
            Admin, Nothing),
        probe(EditWebhook, "be sent every Secret as it is written", WRITE,
            "validatingwebhookconfigurations.admissionregistration.k8s.io", Secrets, Nothing),
        probe(EditScope, "lift or tighten any scope", ANY_WRITE, "nodescopes.bulkhead.dev", OtherNodes, LiftsScopes),
    ];
}
