//! The rows of the built-in kinds, each with its defaults, validation and columns.
//!
//! Reasons, field paths and defaults are those of Kubernetes 1.34 with its default feature gates,
//! odd paths included, since clients match on them.

mod addresses;
mod api_service;
mod autoscaler;
mod body;
mod certificate_request;
mod core;
mod device;
mod enrolment;
mod event;
mod lease;
mod network;
mod node_network;
pub(crate) mod node_scope;
mod pod;
mod rbac;
pub(crate) mod resources;
mod review;
mod scheduling;
pub(crate) mod storage;
mod usage;
mod webhook;
mod workload;

use std::sync::LazyLock;

pub use body::body;
pub use scheduling::SYSTEM_PRIORITY_CLASSES;

use crate::kind::Kind;

/// The API group of Bulkhead's own kinds.
pub const OWN_GROUP: &str = "bulkhead.dev";

/// The protocols that a port can have.
const PROTOCOLS: &[&str] = &["TCP", "UDP", "SCTP"];

/// Every built-in kind, in the order of discovery: by group, preferred version first, then by plural.
pub fn builtin() -> Vec<Kind> {
    let mut kinds = vec![body::binding(), lease::kind(), pod::kind()];
    kinds.extend([api_service::kind(), certificate_request::kind(), node_scope::kind()]);
    kinds.extend(autoscaler::kinds());
    kinds.extend(core::kinds());
    kinds.extend(device::kinds());
    kinds.extend(enrolment::kinds());
    kinds.extend(network::kinds());
    kinds.extend(node_network::kinds());
    kinds.extend(scheduling::kinds());
    kinds.extend(usage::kinds());
    kinds.extend(webhook::kinds());
    kinds.extend(workload::kinds());

    kinds.extend(event::kinds());
    kinds.extend(rbac::kinds());
    kinds.extend(review::kinds());
    kinds.extend(storage::kinds());
    kinds.push(crate::custom::definition::kind());
    kinds.sort_by(|a, b| (&a.group, &b.version, &a.plural).cmp(&(&b.group, &a.version, &b.plural)));
    kinds
}

/// The group and the plural of each built-in kind, and whether it is namespaced.
static RESOURCES: LazyLock<Vec<(String, String, bool)>> = LazyLock::new(|| {
    builtin().into_iter().map(|kind| (kind.group, kind.plural, kind.namespaced)).collect()
});

/// Whether any built-in kind is in this API group.
pub fn is_builtin_group(group: &str) -> bool {
    RESOURCES.iter().any(|(own, ..)| own == group)
}

/// Whether this is a built-in resource whose objects are in no namespace.
pub fn is_cluster_scoped(group: &str, plural: &str) -> bool {
    RESOURCES.iter().any(|row| (&*row.0, &*row.1, row.2) == (group, plural, false))
}
