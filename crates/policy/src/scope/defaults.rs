//! The rules that follow every scope's own. What none of them covers is denied.

use std::sync::LazyLock;

use serde_json::json;

use super::rule::{Cover, Rule};
use crate::Request;
use crate::node::LEASE_NAMESPACE;

/// Discovery, and questions about oneself.
static BEARINGS: LazyLock<[Rule; 2]> = LazyLock::new(|| {
    let paths = [
        "/api",
        "/api/*",
        "/apis",
        "/apis/*",
        "/openapi",
        "/openapi/*",
        "/.well-known/openid-configuration*",
        "/openid/v1/jwks*",
        "/healthz*",
        "/livez*",
        "/readyz*",
        "/version*",
    ];
    [
        json!({"nonResourceURLs": paths, "read": "Cluster"}),
        json!({
            "apiGroups": ["authentication.k8s.io", "authorization.k8s.io"],
            "resources": ["selfsubjectreviews", "selfsubjectaccessreviews", "selfsubjectrulesreviews"],
            "write": "Cluster",
        }),
    ]
    .map(|rule| Rule::read(&rule))
});

/// Groups, resources, and the reach of reads and of writes.
type Row = (&'static [&'static str], &'static str, Option<&'static str>, Option<&'static str>);

const RESOURCES: &[Row] = &[
    (
        &[""],
        "pods pods/status pods/log pods/eviction pods/exec pods/attach pods/portforward pods/proxy \
         pods/binding pods/ephemeralcontainers pods/resize",
        OWN,
        OWN,
    ),
    (
        &[""],
        "nodes nodes/status nodes/proxy nodes/log nodes/metrics nodes/spec nodes/stats \
         nodes/checkpoint nodes/configz nodes/healthz nodes/pods",
        OWN,
        OWN,
    ),
    (&["", "events.k8s.io"], "events", OWN, OWN),
    (&["storage.k8s.io"], "csinodes volumeattachments volumeattachments/status", OWN, OWN),
    (&["resource.k8s.io"], "resourceslices", OWN, OWN),
    (
        &[""],
        "secrets configmaps serviceaccounts persistentvolumeclaims persistentvolumes \
         replicationcontrollers",
        OWN,
        None,
    ),
    (&["apps"], "daemonsets deployments replicasets statefulsets", OWN, None),
    (&["metrics.k8s.io"], "nodes pods", OWN, None),
    (&["batch"], "cronjobs jobs", OWN, None),
    (&["resource.k8s.io"], "resourceclaims", OWN, None),
    (&[""], "services endpoints namespaces", CLUSTER, None),
    (&["discovery.k8s.io"], "endpointslices", CLUSTER, None),
    (&["networking.k8s.io"], "networkpolicies servicecidrs", CLUSTER, None),
    (&["storage.k8s.io"], "csidrivers", CLUSTER, None),
    (&["apiextensions.k8s.io"], "customresourcedefinitions", CLUSTER, None),
    (&["authentication.k8s.io"], "tokenreviews", None, CLUSTER),
    (&["authorization.k8s.io"], "subjectaccessreviews localsubjectaccessreviews", None, CLUSTER),
];
const OWN: Option<&str> = Some("Own");
const CLUSTER: Option<&str> = Some("Cluster");

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rows = RESOURCES.iter().map(|(groups, resources, read, write)| {
        let resources: Vec<_> = resources.split_whitespace().collect();
        json!({"apiGroups": groups, "resources": resources, "read": read, "write": write})
    });
    let leases = json!({
        "apiGroups": ["coordination.k8s.io"], "resources": ["leases"],
        "namespaces": [LEASE_NAMESPACE], "read": OWN, "write": OWN,
    });
    rows.chain([leases]).map(|rule| Rule::read(&rule)).collect()
});

pub(super) fn rules<'a>() -> impl Iterator<Item = &'a Rule> {
    RULES.iter().chain(&*BEARINGS)
}

/// A credential with no node gets this far, or kubectl could not show why it gets no further.
pub(super) fn needs_no_node(request: &Request) -> bool {
    BEARINGS.iter().any(|rule| rule.cover(request) == Some(Cover::Whole))
}
