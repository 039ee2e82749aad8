//! From manifests.

use objects::edit::Edit;
use policy::suggest::{Error, Manifests, Suggestion};
use serde_json::{Value, json};

use super::{assert_tells, rules, scope};

fn object(kind: &str, name: &str, mut body: Value) -> Value {
    let is_access = kind.contains("Role");
    body["apiVersion"] = if is_access { "rbac.authorization.k8s.io/v1" } else { "apps/v1" }.into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    body
}

fn workload(kind: &str) -> Value {
    let volumes = json!([{"name": "settings", "configMap": {"name": "mounted"}}]);
    let spec = json!({"serviceAccountName": "agent", "containers": [{}], "volumes": volumes});
    object(kind, "agent", json!({"spec": {"template": {"spec": spec}}}))
}

fn binding(kind: &str, role: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "ops", "name": "agent"}]);
    let role_ref = json!({"kind": "ClusterRole", "name": role});
    object(kind, role, json!({"roleRef": role_ref, "subjects": subjects}))
}

fn suggest(objects: Vec<Value>) -> Result<Suggestion, Error> {
    let mut manifests = Manifests::default();
    objects.into_iter().for_each(|object| manifests.add(object).unwrap());
    Ok(manifests.suggest(&[], None)?.remove(0))
}

/// Grants are `VERBS RESOURCES[.GROUP] [[NAMESPACE]/[NAMES]]` or `VERBS /PATH`, between `; `.
fn granted(grants: &str) -> Suggestion {
    let mut objects = vec![workload("DaemonSet")];
    for (index, grant) in grants.split("; ").enumerate() {
        let words = Vec::from_iter(grant.split(' '));
        let list = |text: &str| json!(Vec::from_iter(text.split(',').filter(|it| !it.is_empty())));
        let (namespace, names) = words.get(2).unwrap_or(&"/").split_once('/').unwrap();
        let (resources, group) = words[1].split_once('.').unwrap_or((words[1], ""));
        let mut rule = if resources.starts_with('/') {
            json!({"nonResourceURLs": list(resources)})
        } else {
            json!({"apiGroups": [group], "resources": list(resources), "resourceNames": list(names)})
        };
        rule["verbs"] = list(words[0]);
        let role = index.to_string();
        let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        let mut binding = binding(kind, &role);
        binding.set("/metadata/namespace", namespace);
        objects.extend([object("ClusterRole", &role, json!({"rules": [rule]})), binding]);
    }
    suggest(objects).unwrap()
}

#[test]
fn each_grant_gets_the_tightest_rule_under_which_it_can_be_used() {
    let table: &[(&str, &[&str])] = &[
        // The defaults suffice.
        ("get,patch nodes,nodes/status; get,delete pods; get secrets; create events", &[]),
        ("list,watch services,namespaces; get /healthz; list nodes/proxy", &[]),
        ("get configmaps ops/mounted; get daemonsets.apps ops/agent", &[]),
        ("update leases.coordination.k8s.io kube-node-lease/", &[]),
        // A RoleBinding grants neither nodes nor paths.
        ("list,delete nodes ops/; get /metrics ops/", &[]),
        ("get,list,watch nodes,pods", &["nodes,pods read Narrow"]),
        ("list pods.*", &["pods read Narrow", "pods.metrics.k8s.io read Narrow"]),
        ("patch pods", &["!pods write Own mutable /metadata/annotations"]),
        ("patch,delete pods", &["!pods write Cluster"]),
        (
            "create pods jobs/; patch pods",
            &["!pods in jobs write Cluster", "!pods write Own mutable /metadata/annotations"],
        ),
        ("get configmaps ops/mounted,other", &["!configmaps in ops named other read Cluster"]),
        ("watch configmaps a/; watch configmaps b/", &["!configmaps in a,b read Cluster"]),
        ("list configmaps a/; list configmaps", &["!configmaps read Cluster"]),
        (
            "list secrets,configmaps ops/",
            &["!configmaps in ops read Cluster", "!secrets in ops read Cluster"],
        ),
        // Joined, these would allow each name in both namespaces.
        (
            "get secrets a/x; get secrets b/y",
            &["!secrets in a named x read Cluster", "!secrets in b named y read Cluster"],
        ),
        (
            "create leases.coordination.k8s.io ops/; get,update leases.coordination.k8s.io ops/lock",
            &["!leases.coordination.k8s.io in ops named lock read Cluster write Cluster"],
        ),
        ("get /metrics", &["!/metrics read Cluster"]),
        ("* *.example.com; get things.example.com", &["!*.example.com read Cluster write Cluster"]),
        (
            "create serviceaccounts/token ops/cni",
            &["serviceaccounts/token in ops named cni write Own"],
        ),
    ];
    for (grants, expected) in table {
        let suggestion = granted(grants);
        assert_eq!(rules(&suggestion), *expected, "{grants}");
        assert!(!suggestion.gaps().concat().contains("refused"), "{:?}", suggestion.gaps());
    }
}

#[test]
fn what_gets_no_rule_is_told() {
    for (grants, told) in [
        ("* *.*", "left to the defaults; suggest from an audit log: * *.*"),
        ("list *", "left to the defaults"),
        ("get /*", "left to the defaults"),
        ("get /**", "left to the defaults"),
        ("get secrets ops/ANY_NAME", "will be refused: get secrets"),
        ("impersonate users", "will be refused: impersonate users"),
        ("create serviceaccounts/token", "will be refused: create serviceaccounts/token"),
        ("list Pods", "will be refused: list Pods"),
        ("patch nodes", "Which fields these change is not known: patch nodes"),
    ] {
        let suggestion = granted(grants);
        assert_eq!(rules(&suggestion), [""; 0], "{grants}");
        assert_tells(&suggestion, told);
    }
    let overlong = granted(&format!("get,list secrets ops/{}", "x".repeat(3000)));
    assert_tells(&overlong, "2 grants with an overlong name");
    assert_eq!(granted("get nodes").gaps(), [""; 0]);

    let (agent, unknown) = (workload("DaemonSet"), binding("ClusterRoleBinding", "absent"));
    let shared = suggest(vec![agent.clone(), workload("Deployment"), unknown]).unwrap();
    assert_tells(&shared, "also that of Deployment \"agent\"");
    assert_tells(&shared, "not in the manifests: ClusterRoleBinding \"absent\"");
    let bare = suggest(vec![agent]).unwrap();
    assert_tells(&bare, "Nothing in the manifests binds");
    assert_tells(&bare, "taken to be in default");
    assert!(matches!(suggest(vec![workload("Deployment")]), Err(Error::NoDaemonSet)));
}

#[test]
fn roles_are_read_as_a_server_reads_them() {
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"for": "agent"}}]});
    let rule = json!({"verbs": ["list"], "apiGroups": [null], "resources": ["pods"], "resourceNames": null});
    let part = json!({"metadata": {"labels": {"for": "agent"}}, "rules": [rule]});
    let mut objects = vec![
        workload("DaemonSet"),
        binding("ClusterRoleBinding", "whole"),
        object("ClusterRole", "whole", json!({"aggregationRule": selectors})),
        object("ClusterRole", "part", part),
    ];
    let suggestion = suggest(objects.clone()).unwrap();
    assert_eq!(rules(&suggestion), ["pods read Narrow"]);
    assert_eq!(scope(&suggestion)["metadata"]["name"], "ops.agent");

    objects.push(binding("ClusterRoleBinding", "other"));
    objects[4]["subjects"][0]["namespace"] = "dev".into();
    assert!(matches!(suggest(objects), Err(Error::SeveralNamespaces(all)) if all == "dev, ops"));
    for rule in [json!({"verbs": "get"}), json!({"verbs": ["get"], "resource": ["pods"]})] {
        Manifests::default().add(object("Role", "bad", json!({"rules": [rule]}))).unwrap_err();
    }
}

#[test]
fn what_names_no_namespace_goes_where_the_other_objects_expect_it() {
    let rule = json!({"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"]});
    for (of_workload, of_binding, of_subject, is_a_guess) in
        [("", "", "ops", false), ("", "ops", "", false), ("ops", "", "", true)]
    {
        let (mut agent, mut binding) = (workload("DaemonSet"), binding("RoleBinding", "reader"));
        agent.set("/metadata/namespace", of_workload);
        binding.set("/metadata/namespace", of_binding);
        binding["subjects"][0]["namespace"] = of_subject.into();
        let role = object("ClusterRole", "reader", json!({"rules": [rule]}));
        let suggestion = suggest(vec![agent, binding, role]).unwrap();
        assert_eq!(suggestion.account().to_string(), "ops/agent");
        let guess = "Objects that name no namespace are taken to be in ops; see --namespace.";
        assert_eq!(suggestion.gaps(), Vec::from_iter(is_a_guess.then_some(guess)));
    }
}

#[test]
fn detail_is_given_up_only_when_a_scope_cannot_hold_it() {
    let each = |count: usize, grant: fn(usize) -> String| {
        granted(&Vec::from_iter((0..count).map(grant)).join("; "))
    };
    let apart = |index| format!("get secrets n{index}/s{index}");
    assert_eq!(rules(&each(64, apart)).len(), 64);
    let widened = each(65, apart);
    let namespaces = rules(&widened).iter().map(|rule| rule.split(',').count()).collect::<Vec<_>>();
    assert_eq!(namespaces, [64, 1]);
    assert_tells(&widened, "for all names");
    let together = each(65, |index| format!("get secrets ops/s{index}"));
    assert_eq!(rules(&together), ["!secrets in ops read Cluster"]);
    assert_tells(&together, "for all names");
}

#[test]
fn names_stay_text() {
    for name in
        ["x\"],read:Deny}#", "x\nkind:Secret\n---\n", "\u{2028}\u{85}\x1b[2J\\", "船🚢", "no"]
    {
        let suggestion = granted(&format!("get configmaps ops/{name}; {name} {name}"));
        let found = scope(&suggestion);
        assert_eq!(found["kind"], "NodeScope");
        let mut listed = found["spec"]["rules"].as_array().unwrap().iter();
        let rule = listed.find(|rule| rule["resources"][0] == "configmaps").unwrap();
        let mut names = Vec::from_iter(name.split(','));
        names.sort_unstable();
        assert_eq!(rule["names"], json!(names));
    }
}
