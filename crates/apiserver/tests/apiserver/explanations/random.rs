//! Random clusters, and random requests to them.

use fastrand::Rng;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::{ATTACHMENTS, attachment, daemon, inside};
use crate::api::{Api, Client, RBAC, named, pod};

/// Every kind has an object of each name, in each namespace.
const NAMES: [&str; 3] = ["a", "b", "c"];
const NAMESPACES: [&str; 2] = ["default", "kube-public"];
const CONTROLLERS: [&str; 3] = ["job-controller", "generic-garbage-collector", "token-controller"];
const VERBS: [&str; 7] = ["get", "list", "watch", "create", "patch", "delete", "deletecollection"];

/// Group, resource, and whether it is namespaced.
const RESOURCES: [(&str, &str, bool); 7] = [
    ("", "secrets", true),
    ("", "configmaps", true),
    ("", "pods", true),
    ("", "pods/status", true),
    ("", "nodes", false),
    ("", "nodes/status", false),
    ("storage.k8s.io", "volumeattachments", false),
];

pub(super) struct Caller {
    /// `user`, `node`, `controller`, `scoped pod` or `pod`.
    pub(super) class: &'static str,
    /// The `subject` and the `groups` by which `can-i` names it.
    pub(super) named: Value,
    pub(super) client: Client,
}

fn pick<T: Copy>(random: &mut Rng, among: &[T]) -> T {
    among[random.usize(..among.len())]
}

pub(super) async fn cluster(random: &mut Rng) -> (Api, Vec<Caller>) {
    let api =
        Api::start_with(|config| config.controllers = CONTROLLERS.map(String::from).into()).await;
    let mut callers = Vec::new();
    let mut add = |class, subject, groups: &[&str], client| {
        callers.push(Caller {
            class,
            named: json!({"subject": subject, "groups": groups}),
            client,
        });
    };
    for (name, controller) in NAMES.into_iter().zip(CONTROLLERS) {
        api.admin.create("/api/v1/nodes", &named(name)).await;
        api.admin.create(ATTACHMENTS, &attachment(name, pick(random, &NAMES))).await;
        add("node", json!({"kind": "Node", "name": name}), &[], api.node(name));
        let group = pick(random, &NAMES);
        let user = api.user(name).with("impersonate-group", group);
        add("user", json!({"kind": "User", "name": name}), &[group], user);
        let account = api.user(&format!("system:serviceaccount:kube-system:{controller}"));
        add("controller", subject_account("kube-system", controller), &[], account);
    }
    let scope = scope(random);
    api.admin.create("/apis/bulkhead.dev/v1/nodescopes", &scope).await;
    for (namespace, name) in NAMESPACES.into_iter().flat_map(|it| NAMES.map(|name| (it, name))) {
        let path = |resource| format!("/api/v1/namespaces/{namespace}/{resource}");
        for resource in ["serviceaccounts", "secrets", "configmaps"] {
            api.admin.create(&path(resource), &named(name)).await;
        }
        let (node, is_daemon) = (pick(random, &NAMES), random.u8(..3) > 0);
        let pod = if is_daemon { daemon(name, node) } else { pod(name, node) };
        let pod = api.admin.create(&path("pods"), &running_as(name, pod)).await;
        let is_scoped = is_daemon || name == "a";
        let subject = json!({"kind": "Pod", "namespace": namespace, "name": name});
        add(if is_scoped { "scoped pod" } else { "pod" }, subject, &[], inside(&api, &pod).await);
    }
    for index in 0..24 {
        grant(&api, random, &format!("grant-{index}")).await;
    }
    (api, callers)
}

fn running_as(account: &str, mut pod: Value) -> Value {
    pod["spec"]["serviceAccountName"] = account.into();
    pod
}

fn subject_account(namespace: &str, name: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
}

/// For the accounts that are named `a`.
fn scope(random: &mut Rng) -> Value {
    let rules: Vec<_> = (0..4)
        .map(|_| {
            let (group, resource, _) = pick(random, &RESOURCES);
            let reaches: &[_] = match resource {
                "secrets" | "configmaps" => &["Cluster", "Deny"],
                _ if resource.contains('/') => &["Own", "Cluster", "Deny"],
                _ => &["Own", "Narrow", "Cluster", "Deny"],
            };
            let (read, write) = (pick(random, reaches), pick(random, &["Cluster", "Deny"]));
            json!({"apiGroups": [group], "resources": [resource], "read": read, "write": write})
        })
        .collect();
    let accounts = NAMESPACES.map(|namespace| json!({"namespace": namespace, "name": "a"}));
    let mode = pick(random, &["Enforce", "Enforce", "Audit"]);
    json!({
        "metadata": {"name": "a"},
        "spec": {"serviceAccounts": accounts, "mode": mode, "rules": rules},
    })
}

async fn grant(api: &Api, random: &mut Rng, name: &str) {
    let (group, resource, _) = pick(random, &RESOURCES);
    let mut rule = json!({
        "verbs": [pick(random, &VERBS), pick(random, &["get", "list", "*"])],
        "apiGroups": [pick(random, &[group, "*"])],
        "resources": [pick(random, &[resource, resource, "*"])],
    });
    if random.u8(..4) == 0 {
        rule["resourceNames"] = json!([pick(random, &NAMES)]);
    }
    let role = json!({"metadata": {"name": name}, "rules": [rule]});
    api.admin.create(&format!("{RBAC}/clusterroles"), &role).await;

    let subjects = [(); 2].map(|()| match random.u8(..8) {
        0 => json!({"kind": "User", "name": pick(random, &NAMES)}),
        1 => json!({"kind": "Group", "name": pick(random, &NAMES)}),
        2 => json!({"kind": "Group", "name": pick(random, &["system:nodes", "system:serviceaccounts"])}),
        3 | 4 => subject_account("kube-system", pick(random, &CONTROLLERS)),
        _ => subject_account(pick(random, &NAMESPACES), pick(random, &NAMES)),
    });
    let bindings = match random.u8(..3) {
        0 => format!("{RBAC}/namespaces/{}/rolebindings", pick(random, &NAMESPACES)),
        _ => format!("{RBAC}/clusterrolebindings"),
    };
    let role = json!({"kind": "ClusterRole", "name": name});
    let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": subjects});
    api.admin.create(&bindings, &binding).await;
}

/// A request, as its `resourceAttributes`.
pub(super) fn request(random: &mut Rng) -> Value {
    let (group, resource, is_namespaced) = pick(random, &RESOURCES);
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let verb = match (subresource, resource) {
        ("", "nodes") => pick(random, &VERBS[..6]),
        ("", _) if random.bool() => "get",
        ("", _) => pick(random, &VERBS),
        _ => pick(random, &["get", "patch"]),
    };
    let is_listing = matches!(verb, "list" | "watch");
    let in_namespace = is_namespaced && (!is_listing || random.bool());
    let mut asked = json!({
        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
        "namespace": if in_namespace { pick(random, &NAMESPACES) } else { "" },
    });
    let name = pick(random, &NAMES);
    if matches!(verb, "get" | "patch" | "delete") {
        asked["name"] = name.into();
    } else if is_listing && random.bool() {
        let field = if resource == "pods" { "spec.nodeName" } else { "metadata.name" };
        asked["fieldSelector"] = json!({"rawSelector": format!("{field}={name}")});
    }
    asked
}

/// Makes the request, as a dry run if it writes, and gives its status.
pub(super) async fn make(client: &Client, asked: &Value) -> u16 {
    let [verb, group, namespace, resource, name, subresource] =
        ["/verb", "/group", "/namespace", "/resource", "/name", "/subresource"]
            .map(|it| asked.text(it));
    let prefixed = |prefix: &str, step: &str| {
        if step.is_empty() { String::new() } else { format!("{prefix}{step}") }
    };
    let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
    let path = format!(
        "{root}/v1{}/{resource}{}{}?dryRun=All&watch={}&fieldSelector={}",
        prefixed("/namespaces/", namespace),
        prefixed("/", name),
        prefixed("/", subresource),
        verb == "watch",
        asked.text("/fieldSelector/rawSelector"),
    );
    let (method, body) = match (verb, resource) {
        ("create", "pods") => ("POST", running_as("a", pod("new", "a")).to_string()),
        ("create", "volumeattachments") => ("POST", attachment("new", "a").to_string()),
        ("create", _) => ("POST", named("new").to_string()),
        ("patch", _) => ("PATCH", json!({"metadata": {"annotations": {"a": "b"}}}).to_string()),
        ("delete" | "deletecollection", _) => ("DELETE", String::new()),
        _ => ("GET", String::new()),
    };
    let media_type =
        if verb == "patch" { "application/merge-patch+json" } else { "application/json" };
    client.with("content-type", media_type).open(method, &path, body.into()).await.status().as_u16()
}
