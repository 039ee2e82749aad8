//! The mark of a node-scoped pod, and NodeScopes as they are read away from a server.
//!
//! The mark is an annotation that the server alone writes, once, as the pod is created. Owner
//! references cannot stand in for it: they change with adoption and orphaning, and with any edit.

use std::sync::LazyLock;

use serde_json::Value;

use crate::edit::Edit;
use crate::field_error::FieldError;
use crate::kind::Kind;
use crate::meta::Meta;

/// The resource of NodeScopes, in [`OWN_GROUP`](crate::kind::OWN_GROUP).
pub const RESOURCE: &str = "nodescopes";

const MARK: &str = "/metadata/annotations/bulkhead.dev~1node-scoped";

/// Whether a DaemonSet made this stored pod.
pub fn is_marked(pod: &Value) -> bool {
    pod.has(MARK)
}

/// Marks a new pod if a DaemonSet controls it, whatever its author wrote there.
pub fn mark(pod: &mut Value) {
    set_mark(pod, is_a_daemon_sets(pod));
}

/// Whether a DaemonSet controls the pod at present.
pub fn is_a_daemon_sets(pod: &Value) -> bool {
    pod.controller().is_some_and(|owner| owner["kind"] == "DaemonSet")
}

/// Undoes what a write did to the mark.
pub fn keep_mark(pod: &mut Value, old: &Value) {
    set_mark(pod, is_marked(old));
}

fn set_mark(pod: &mut Value, is_marked: bool) {
    if is_marked {
        pod.set(MARK, "true");
    } else if !pod.extract(MARK).is_null() && pod.entries("/metadata/annotations").next().is_none()
    {
        pod.remove("/metadata/annotations");
    }
}

/// The namespace and the name of each service account that a NodeScope names.
pub fn accounts(scope: &Value) -> impl Iterator<Item = (&str, &str)> {
    let accounts = scope.items("/spec/serviceAccounts").iter();
    accounts.map(|account| (account.text("/namespace"), account.text("/name")))
}

/// The row of NodeScopes.
pub fn kind() -> &'static Kind {
    static KIND: LazyLock<Kind> = LazyLock::new(crate::kinds::node_scope::kind);
    &KIND
}

/// Gives a new NodeScope its defaults, and says what a server would refuse it for.
pub fn faults(scope: &mut Value) -> Vec<FieldError> {
    kind().apply_defaults(scope);
    kind().validate(scope, None, None)
}
