//! The table of what a node may do.

use objects::enrolment::{ENROLMENTS, GROUP as BULKHEAD};
use objects::placement::Taint;
use objects::volumes::local::DISCARD_FIELD;

use super::pods::Use;
use super::{Owners, stock};
use crate::{Change, Condition, Grant, Refusal, Request, Resource, Rules, State};

const AUTHORIZATION: &str = "authorization.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";
const DEVICES: &str = "resource.k8s.io";
const STORAGE: &str = "storage.k8s.io";

pub(crate) const LEASE_NAMESPACE: &str = "kube-node-lease";
pub(crate) const LONGEST_TOKEN_SECONDS: i64 = 24 * 60 * 60;

type Verdict = Result<(Grant, Vec<Condition>), Refusal>;

/// Whether the table alone decides, so that no role can add to it. These are the writes that
/// would let a node draw other pods, and with them other Secrets, to itself, or outlive its end.
pub(crate) fn is_bounded(rules: Rules, request: &Request, target: &Resource) -> bool {
    if rules == Rules::Stock {
        return stock::restricts(target) && !request.is_read();
    }
    let guarded = matches!(
        (target.group.as_str(), target.resource.as_str(), target.subresource.as_str()),
        ("", "pods" | "nodes" | "events" | "bindings", _)
            | ("", "persistentvolumes" | "persistentvolumeclaims", _)
            | ("", "serviceaccounts", "token")
            | ("events.k8s.io", "events", _)
            | (CERTIFICATES, "certificatesigningrequests", "" | "approval" | "status")
            | (COORDINATION, "leases", _)
            | (DEVICES, "resourceslices", _)
            | (STORAGE, "csinodes" | "volumeattachments", _)
            | (BULKHEAD, ..)
    );
    guarded && !request.is_read()
}

/// All that the holder of an invitation for `node` may do, whatever is bound to everyone.
pub(crate) fn invited(node: &str, request: &Request) -> Result<Grant, Refusal> {
    let is_own_certificate = |target: &Resource| {
        [&target.group, &target.resource, &target.subresource, &target.name]
            == [BULKHEAD, ENROLMENTS, "certificate", node]
    };
    let is_joining = request.verb == "create" && request.resource().is_some_and(is_own_certificate);
    if is_joining { Ok(Grant::Node) } else { Err(Refusal::OnlyInvited) }
}

/// All that a server may do as it dials the kubelet of `node`, which asks by an access review.
pub(crate) fn dialler(node: &str, request: &Request) -> Result<Grant, Refusal> {
    let is_for_kubelet = |target: &Resource| {
        [&target.group, &target.resource, &target.name] == ["", "nodes", node]
            && matches!(&*target.subresource, "proxy" | "stats")
    };
    let is_its_job = matches!(&*request.verb, "get" | "create")
        && request.resource().is_some_and(is_for_kubelet);
    if is_its_job { Ok(Grant::Node) } else { Err(Refusal::OnlyDialling) }
}

pub(crate) fn rule(state: &State, node: &str, request: &Request, target: &Resource) -> Verdict {
    let ask = Ask { state, node, request, target };
    let Resource { group, resource, subresource, namespace, .. } = target;
    let (index, is_lease_namespace) = (&state.nodes, namespace == LEASE_NAMESPACE);
    let named_in_body = || Condition::Named(node.to_owned());

    match (&**group, &**resource, &**subresource, &*request.verb) {
        // What its pods use.
        ("", "secrets", "", "get" | "list" | "watch") => (ask.used(Use::Secret, vec![]))
            .or_else(|_| ask.claimed(index.volumes.claims_needing(namespace, &target.name))),
        ("", "configmaps", "", "get" | "list" | "watch") => ask.used(Use::ConfigMap, vec![]),
        ("", "serviceaccounts", "", "get") => ask.used(Use::ServiceAccount, vec![]),
        ("", "serviceaccounts", "token", "create") => {
            ask.used(Use::ServiceAccount, own_token(node))
        }
        ("", "persistentvolumeclaims", "" | "status", "get") => ask.used(Use::Claim, vec![]),
        ("", "persistentvolumeclaims", "status", "update" | "patch") => {
            ask.used(Use::Claim, vec![resizing()])
        }
        ("", "persistentvolumes", "", "get") => ask.claimed(index.volumes.claim_of(&target.name)),
        (DEVICES, "resourceclaims", "", "get") => ask.used(Use::DeviceClaim, vec![]),

        // Its pods.
        ("", "pods", "", "get" | "list" | "watch" | "delete")
        | ("", "pods", "eviction", "create") => ask.own_pod(vec![]),
        ("", "pods", "status", "update" | "patch") => ask.own_pod(own_status(node)),
        ("", "events", "", "create" | "update" | "patch") => {
            allow(vec![Condition::EventOfNode(node.to_owned())])
        }

        // What bears its name.
        ("", "nodes", "", "get" | "list" | "watch")
        | ("", "nodes", "tunnel", "create")
        | (STORAGE, "csinodes", "", "get" | "update" | "patch" | "delete")
        | (BULKHEAD, ENROLMENTS, "", "get" | "list" | "watch")
        | (BULKHEAD, ENROLMENTS, "certificate", "create") => ask.own_name(vec![]),
        ("", "nodes", "", "create") => {
            allow([vec![named_in_body()], own_node(node, given_on_creation(state, node))].concat())
        }
        ("", "nodes", "" | "status", "update" | "patch") if state.rules == Rules::Stock => {
            ask.own_name(stock::own_node())
        }
        ("", "nodes", "" | "status", "update" | "patch") => ask.own_name(own_node(node, vec![])),
        (STORAGE, "csinodes", "", "create") => allow(vec![named_in_body()]),
        (COORDINATION, "leases", "", "create") if is_lease_namespace => {
            allow(vec![named_in_body()])
        }
        (COORDINATION, "leases", "", "get" | "update" | "patch" | "delete")
            if is_lease_namespace =>
        {
            ask.own_name(vec![])
        }

        // What else is its own.
        (STORAGE, "volumeattachments", "", "get") => ask.owned(&index.attachments, vec![]),
        (CERTIFICATES, "certificatesigningrequests", "", "create") => allow(vec![]),
        (
            CERTIFICATES,
            "certificatesigningrequests",
            "selfnodeclient" | "selfnodeserver",
            "create",
        ) if state.is_kubelet(node) => allow(vec![]),
        (CERTIFICATES, "certificatesigningrequests", "", "get" | "list" | "watch") => {
            ask.owned(&index.requests, vec![])
        }
        (DEVICES, "resourceslices", "", "create") => allow(vec![Condition::MadeFor(node.into())]),
        (DEVICES, "resourceslices", "", _) if ask.selects_own() => allow(vec![ask.on_node()]),
        (DEVICES, "resourceslices", "", "get" | "update" | "patch" | "delete") => {
            ask.owned(&index.slices, vec![ask.on_node()])
        }
        ("", "persistentvolumes", "", "list" | "watch")
            if target.fields.exact(DISCARD_FIELD) == Some(node) =>
        {
            allow(vec![])
        }
        ("", "persistentvolumes", "", "delete") => {
            ask.owned(&index.discards, vec![Condition::DiscardedOn(node.to_owned())])
        }

        _ if is_shared(request, target) => allow(vec![]),
        _ if is_bounded(state.rules, request, target) => Err(Refusal::NeverForNodes),
        _ => Err(Refusal::NoGrant),
    }
}

/// What all nodes may ask for alike.
fn is_shared(request: &Request, target: &Resource) -> bool {
    matches!(
        (&*target.group, &*target.resource, &*target.subresource, &*request.verb),
        ("", "services", "", "get" | "list" | "watch")
            | ("", "endpoints", "", "get")
            | ("discovery.k8s.io", "endpointslices", "", "get" | "list" | "watch")
            | (BULKHEAD, "nodepeers", "", "get" | "list" | "watch")
            | (STORAGE, "csidrivers", "", "get" | "list" | "watch")
            | ("node.k8s.io", "runtimeclasses", "", "get" | "list" | "watch")
            | ("authentication.k8s.io", "tokenreviews", "", "create")
            | (AUTHORIZATION, "subjectaccessreviews" | "localsubjectaccessreviews", "", "create")
    )
}

/// One node's request, and the ways in which its target can be that node's.
struct Ask<'a> {
    state: &'a State,
    node: &'a str,
    request: &'a Request,
    target: &'a Resource,
}

impl Ask<'_> {
    fn own_name(&self, conditions: Vec<Condition>) -> Verdict {
        if self.target.name == self.node { allow(conditions) } else { Err(Refusal::NotOwnName) }
    }

    fn own_pod(&self, conditions: Vec<Condition>) -> Verdict {
        let Resource { namespace, name, .. } = self.target;
        if !self.selects_own() && self.state.pods.on_node(self.node, namespace, name).is_none() {
            return Err(Refusal::NotOwnPod);
        }
        allow([self.on_node()].into_iter().chain(conditions).collect())
    }

    fn owned(&self, owners: &Owners, conditions: Vec<Condition>) -> Verdict {
        let is_own = owners.is_of(self.node, &self.target.name);
        if is_own { allow(conditions) } else { Err(Refusal::NotOwnObject) }
    }

    fn used(&self, what: Use, conditions: Vec<Condition>) -> Verdict {
        let Resource { namespace, name, .. } = self.target;
        let pod = self.state.pods.user_of(self.node, what, namespace, name);
        Ok((Grant::UsedByPod(pod.ok_or(Refusal::NotUsedOnNode)?.to_owned()), conditions))
    }

    /// Allows it if a pod on the node uses one of these claims.
    fn claimed<'c>(&self, claims: impl IntoIterator<Item = &'c (String, String)>) -> Verdict {
        let pod = claims.into_iter().find_map(|(namespace, claim)| {
            self.state.pods.user_of(self.node, Use::Claim, namespace, claim)
        });
        Ok((Grant::UsedByPod(pod.ok_or(Refusal::NotUsedOnNode)?.to_owned()), Vec::new()))
    }

    /// Whether the request is held to a selector, and that is for the node's own objects.
    fn selects_own(&self) -> bool {
        matches!(&*self.request.verb, "list" | "watch" | "deletecollection")
            && self.target.fields.exact("spec.nodeName") == Some(self.node)
    }

    fn on_node(&self) -> Condition {
        Condition::OnNode(self.node.to_owned())
    }
}

fn allow(conditions: Vec<Condition>) -> Verdict {
    Ok((Grant::Node, conditions))
}

fn own_token(node: &str) -> Vec<Condition> {
    vec![Condition::TokenForPodOn(node.to_owned()), Condition::TokenLifetime(LONGEST_TOKEN_SECONDS)]
}

pub(crate) fn own_status(node: &str) -> Vec<Condition> {
    vec![
        Condition::OnlyChanges(vec![Change::any("/status")]),
        // These name claims, which would link the node to more objects.
        Condition::Keeps("/status/resourceClaimStatuses".to_owned()),
        Condition::Keeps("/status/extendedResourceClaimStatus".to_owned()),
        Condition::StaysFinished,
        Condition::PodAddressesOf(node.to_owned()),
    ]
}

/// A node reports how far it has grown a claim's file system.
fn resizing() -> Condition {
    let fields = ["capacity", "conditions", "allocatedResources", "allocatedResourceStatuses"];
    Condition::OnlyChanges(fields.map(|field| Change::any(&format!("/status/{field}"))).to_vec())
}

/// Labels, taints and pod ranges steer pods, so they come from an administrator.
pub(crate) fn own_node(node: &str, also: Vec<Change>) -> Vec<Condition> {
    let fields = [
        Change::any("/status"),
        Change::any("/metadata/annotations"),
        Change::any("/metadata/labels/kubernetes.io~1os"),
        Change::any("/metadata/labels/kubernetes.io~1arch"),
        Change::any("/metadata/labels/beta.kubernetes.io~1os"),
        Change::any("/metadata/labels/beta.kubernetes.io~1arch"),
        Change::only_to("/metadata/labels/kubernetes.io~1hostname", node),
        Change::only_to("/metadata/name", node),
        Change::only_to("/spec/unschedulable", true),
    ];
    let fields = Condition::OnlyChanges(fields.into_iter().chain(also).collect());
    vec![fields, Condition::AddressesOf(node.to_owned())]
}

/// What the server adds to a new Node before the conditions are checked: its Enrolment's labels
/// and taints, and the taint that every new node gets.
fn given_on_creation(state: &State, node: &str) -> Vec<Change> {
    let enrolment = state.nodes.enrolments.of(node);
    let mut taints = enrolment.map_or_else(Vec::new, |enrolment| enrolment.taints.clone());
    Taint::not_ready().add_to(&mut taints);
    let labels =
        enrolment.into_iter().flat_map(|enrolment| &enrolment.labels).map(|(key, value)| {
            Change::only_to(&format!("/metadata/labels/{}", key.replace('/', "~1")), value.clone())
        });
    labels.chain([Change::only_to("/spec/taints", taints)]).collect()
}
