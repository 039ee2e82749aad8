use policy::{Identity, Narrowed, group};
use serde_json::{Value, json};

use crate::cluster::{Cluster, with};

fn user(name: &str) -> Identity {
    Identity::new(name, ["staff"])
}

fn role(namespace: &str, name: &str, rules: Value) -> Value {
    json!({"metadata": {"namespace": namespace, "name": name}, "rules": rules})
}

fn binding(namespace: &str, kind: &str, role: &str, subject: Value) -> Value {
    json!({
        "metadata": {"namespace": namespace, "name": role},
        "roleRef": {"kind": kind, "name": role},
        "subjects": [subject],
    })
}

fn ann() -> Value {
    json!({"kind": "User", "name": "ann"})
}

/// A cluster where `subject` has `rules` everywhere.
pub(crate) fn granting(subject: Value, rules: Value) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.put("clusterroles", &role("", "given", rules));
    cluster.put("clusterrolebindings", &binding("", "ClusterRole", "given", subject));
    cluster
}

pub(crate) fn everything() -> Value {
    json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, {"verbs": ["*"], "nonResourceURLs": ["*"]}])
}

#[test]
fn a_rule_matches_its_verbs_groups_resources_names_and_paths() {
    let cluster = granting(
        ann(),
        json!([
            {"verbs": ["get"], "apiGroups": [""], "resources": ["pods", "deployments"]},
            {"verbs": ["get", "list"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["one", ""]},
            {"verbs": ["patch"], "apiGroups": ["*"], "resources": ["*/scale"]},
            {"verbs": ["get"], "nonResourceURLs": ["/api", "/openapi/*"]},
        ]),
    );
    cluster.expect(
        &user("ann"),
        &[
            "get pods a/b",
            "get secrets a/one",
            "list secrets a/one",
            "patch deployments/scale a/b",
            "get /api",
            "get /openapi/v3",
        ],
        &[
            "list pods a/",
            "get pods/log a/b",
            "get deployments a/b",
            "get secrets a/two",
            "list secrets a/",
            "patch deployments a/b",
            "get /apis",
            "post /api",
        ],
    );
    cluster.expect(&user("bob"), &[], &["get pods a/b"]);
}

#[test]
fn a_role_binding_reaches_only_its_namespace() {
    let mut cluster = Cluster::default();
    cluster.put("clusterroles", &role("", "all", everything()));
    cluster.put(
        "rolebindings",
        &binding("a", "ClusterRole", "all", json!({"kind": "ServiceAccount", "name": "ci"})),
    );
    cluster.put("roles", &role("b", "local", everything()));
    cluster.put(
        "rolebindings",
        &binding("b", "Role", "local", json!({"kind": "Group", "name": "staff"})),
    );
    cluster.put(
        "rolebindings",
        &binding("c", "Role", "local", json!({"kind": "Group", "name": "staff"})),
    );

    cluster.expect(
        &Identity::service_account("a", "ci"),
        &["list pods a/"],
        &["list pods b/", "list pods", "get /api"],
    );
    cluster.expect(&Identity::service_account("b", "ci"), &[], &["list pods a/"]);
    cluster.expect(&user("ann"), &["list pods b/"], &["list pods c/"]);
    cluster.expect(&Identity::new("staff", ["other"]), &[], &["list pods b/"]);
}

#[test]
fn anonymous_callers_get_health_and_version_whatever_is_bound_to_them() {
    let cluster = granting(json!({"kind": "Group", "name": group::UNAUTHENTICATED}), everything());
    cluster.expect(
        &Identity::anonymous(),
        &["get /healthz", "get /livez", "get /readyz", "get /version"],
        &["get /api", "get /openapi/v3", "list pods", "post /healthz", "get /healthz/../api"],
    );
}

#[test]
fn masters_need_no_binding() {
    Cluster::default().expect(
        &Identity::new("root", [group::MASTERS]),
        &["delete secrets a/b", "get /api"],
        &[],
    );
}

#[test]
fn a_permit_lapses_with_its_binding_or_its_role() {
    for resource in ["clusterroles", "clusterrolebindings"] {
        let mut cluster = granting(ann(), everything());
        let permit = cluster.ask(&user("ann"), "watch secrets").unwrap();
        assert_eq!(
            permit.grant().to_string(),
            r#"granted by ClusterRoleBinding "given" of ClusterRole "given""#
        );
        assert_eq!(cluster.put("roles", &role("a", "new", json!([]))), Narrowed::Nobody);
        permit.confirm(&cluster.state).unwrap();

        assert_eq!(cluster.remove(resource, "", "given"), Narrowed::Anyone);
        assert!(permit.confirm(&cluster.state).is_err());
    }
}

#[test]
fn editing_a_binding_drops_its_old_subjects() {
    let mut cluster = granting(ann(), everything());
    cluster.put(
        "clusterrolebindings",
        &binding("", "ClusterRole", "given", json!({"kind": "User", "name": "bob"})),
    );
    cluster.expect(&user("ann"), &[], &["list pods"]);
    cluster.expect(&user("bob"), &["list pods"], &[]);
}

fn rbac_author(verbs: &[&str]) -> Cluster {
    let mut cluster = granting(
        ann(),
        json!([
            {"verbs": verbs, "apiGroups": [policy::rbac::GROUP], "resources": ["*"]},
            {"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]},
            {"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["one"]},
        ]),
    );
    cluster.put("clusterroles", &role("", "weak", get("pods", &[])));
    cluster.put("clusterroles", &role("", "strong", everything()));
    cluster
}

fn get(resource: &str, names: &[&str]) -> Value {
    json!([{"verbs": ["get"], "apiGroups": [""], "resources": [resource], "resourceNames": names}])
}

#[test]
fn a_role_holds_only_its_authors_rights_unless_they_may_escalate() {
    let aggregating =
        with(&role("", "r", json!([])), "/aggregationRule/clusterRoleSelectors", json!([{}]));
    let cases = [
        (role("", "r", get("pods", &[])), true),
        (role("", "r", get("secrets", &["one"])), true),
        (role("", "r", get("secrets", &[])), false),
        (role("", "r", get("secrets", &["one", "two"])), false),
        (role("", "r", get("*", &[])), false),
        (role("", "r", get("pods/exec", &[])), false),
        (role("", "r", json!([{"verbs": ["get"], "nonResourceURLs": ["/metrics"]}])), false),
        (aggregating, false),
    ];
    for (role, allowed) in cases {
        assert_eq!(
            rbac_author(&["create"]).writes(&user("ann"), "create clusterroles", None, &role),
            allowed,
            "{role}"
        );
        assert!(rbac_author(&["create", "escalate"]).writes(
            &user("ann"),
            "create clusterroles",
            None,
            &role
        ));
    }
}

#[test]
fn a_binding_gives_only_its_authors_rights_unless_they_may_bind() {
    for (role, allowed) in [("weak", true), ("strong", false), ("absent", false)] {
        let binding = binding("a", "ClusterRole", role, ann());
        assert_eq!(
            rbac_author(&["create"]).writes(&user("ann"), "create rolebindings a/", None, &binding),
            allowed
        );
        assert!(rbac_author(&["create", "bind"]).writes(
            &user("ann"),
            "create rolebindings a/",
            None,
            &binding
        ));
    }
}

#[test]
fn a_strong_binding_may_lose_a_finalizer_but_not_gain_a_subject() {
    let cluster = rbac_author(&["patch"]);
    let old = binding("a", "ClusterRole", "strong", json!({"kind": "User", "name": "bob"}));
    let patch = |pointer, value| {
        cluster.writes(
            &user("ann"),
            "patch rolebindings a/strong",
            Some(&old),
            &with(&old, pointer, value),
        )
    };
    assert!(patch("/metadata/finalizers", json!([])));
    assert!(!patch("/subjects", json!([ann()])));
}

#[test]
fn a_role_too_large_to_check_is_refused() {
    let many = |word: &str| vec![word.to_owned(); 1000];
    let rules = json!([{"verbs": many("get"), "apiGroups": many(""), "resources": many("pods")}]);
    assert!(!rbac_author(&["create"]).writes(
        &user("ann"),
        "create roles a/",
        None,
        &role("a", "r", rules)
    ));
}
