//! What a lost node reaches. The node is `a`, and `agent` runs there.

use objects::codec;
use objects::edit::Edit;
use policy::Rules;
use policy::reach::Level::{self, Admin, Contained, OtherNodes, Secrets};
use policy::reach::{self, Origin, Report, Snapshot, StepKind};
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A cluster, in which `boss` of namespace `top` is an administrator.
#[derive(Clone)]
struct World(Vec<Value>);

fn yaml(text: &str) -> Value {
    codec::decode(text.as_bytes(), codec::Format::Yaml).unwrap().value
}

impl World {
    fn new() -> Self {
        let world = Self(Vec::new()).with("v1", "Node", "/a", "{}").with("v1", "Node", "/b", "{}");
        let everything = "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]";
        let world = world.with(RBAC, "ClusterRole", "/cluster-admin", everything);
        world.bind("top/boss", "", "cluster-admin").pod("ops/agent", "a", "DaemonSet", "{}")
    }

    fn with(mut self, version: &str, kind: &str, path: &str, rest: &str) -> Self {
        let (mut object, (namespace, name)) = (yaml(rest), path.split_once('/').unwrap());
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        object.set("/metadata/namespace", namespace);
        object.set("/metadata/name", name);
        self.0.push(object);
        self
    }

    /// A pod that runs as the account of its own name.
    fn pod(self, path: &str, node: &str, owner: &str, spec: &str) -> Self {
        let (mut spec, name) = (yaml(spec), path.split_once('/').unwrap().1);
        (spec["nodeName"], spec["serviceAccountName"]) = (node.into(), name.into());
        let owners = json!([{"kind": owner, "name": name, "controller": !owner.is_empty()}]);
        let pod = json!({"metadata": {"ownerReferences": owners}, "spec": spec});
        self.with("v1", "Pod", path, &pod.to_string())
    }

    fn bind(self, account: &str, place: &str, role: &str) -> Self {
        let (namespace, name) = account.split_once('/').unwrap();
        let subject = format!("{{kind: ServiceAccount, namespace: {namespace}, name: {name}}}");
        let rest =
            format!("{{roleRef: {{kind: ClusterRole, name: {role}}}, subjects: [{subject}]}}");
        let kind = if place.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        self.with(RBAC, kind, &format!("{place}/{name}-{role}"), &rest)
    }

    /// Grants `VERB,… RESOURCE [NAME…]` in any group.
    fn grant(self, account: &str, place: &str, rule: &str) -> Self {
        let (words, role) = (Vec::from_iter(rule.split(' ')), format!("role{}", self.0.len()));
        let verbs = Vec::from_iter(words[0].split(','));
        let rule = json!({"apiGroups": ["*"], "verbs": verbs, "resources": [words[1]], "resourceNames": words[2..]});
        let rest = json!({"rules": [rule]}).to_string();
        self.with(RBAC, "ClusterRole", &format!("/{role}"), &rest).bind(account, place, &role)
    }

    fn may(&self, place: &str, rule: &str) -> Self {
        self.clone().grant("ops/agent", place, rule)
    }

    fn scope(&self, rule: &str) -> Self {
        let spec = format!(
            "spec: {{serviceAccounts: [{{namespace: ops, name: agent}}], rules: [{rule}]}}"
        );
        self.clone().with("bulkhead.dev/v1", "NodeScope", "/agent", &spec)
    }

    fn judge_as(&self, minor: u32) -> Report {
        let mut snapshot = Snapshot::new(Origin::Stock { minor });
        self.0.iter().for_each(|object| snapshot.add(object.clone()));
        let report = reach::judge(snapshot, Some("a"), Rules::Stock, |_, _| {}).unwrap();
        assert_eq!(report.gaps, [""; 0]);
        report
    }

    fn judge(&self) -> Report {
        self.judge_as(34)
    }

    #[track_caller]
    fn expect(&self, stock: Level, scoped: Level) {
        let report = self.judge();
        let findings = [&report.stock.findings, &report.scoped.findings];
        assert_eq!([report.stock.verdict, report.scoped.verdict], [stock, scoped], "{findings:#?}");
    }

    /// The kinds of step on stock's worst path.
    fn path(&self) -> Vec<StepKind> {
        let stock = self.judge().stock;
        stock.findings[stock.nodes[0].findings[0]].path.iter().map(|step| step.kind).collect()
    }
}

const USES_KEY: &str = "volumes: [{secret: {secretName: key}}]";

#[test]
fn what_is_the_nodes_own_is_no_finding() {
    let world = World::new().pod("ops/web", "a", "", USES_KEY).pod("ops/far", "b", "", "{}");
    for (rule, stock) in [
        ("get secrets key", Contained),
        ("get secrets other", Secrets),
        ("update secrets unused", Contained),
        ("update secrets key", OtherNodes),
        ("create pods/exec web", Contained),
        ("create pods/exec far", OtherNodes),
        ("patch pods/ephemeralcontainers web", Secrets),
        ("create,patch pods web", Secrets),
        ("delete secrets other", Secrets),
        ("patch serviceaccounts agent", Secrets),
    ] {
        world.may("ops", rule).expect(stock, Contained);
    }
    world.may("", "get nodes/proxy a").expect(Contained, Contained);
    world.may("", "get nodes/proxy b").expect(OtherNodes, Contained);
    world.may("ops", "patch nodes").expect(Contained, Contained);
}

#[test]
fn the_shortest_path_is_followed_through_any_number_of_accounts() {
    use StepKind::{Administer, Exec, Impersonate, MintToken};
    let far = (World::new().may("one", "create serviceaccounts/token x"))
        .grant("one/x", "two", "impersonate serviceaccounts")
        .grant("two/z", "top", "get pods/exec")
        .grant("two/z", "ops", "create serviceaccounts/token")
        .pod("top/boss", "b", "", "{}");
    assert_eq!(far.path(), [MintToken, Impersonate, Exec, Administer]);
    let near = far.grant("one/x", "top", "create serviceaccounts/token");
    assert_eq!(near.path(), [MintToken, MintToken, Administer]);
}

#[test]
fn a_step_that_takes_two_rights_takes_both() {
    let world = World::new();
    for (first, second) in [
        ("create clusterrolebindings", "bind clusterroles"),
        ("update clusterroles", "escalate clusterroles view"),
        ("impersonate groups", "impersonate users nobody"),
        ("update certificatesigningrequests/approval", "approve signers kubernetes.io/*"),
    ] {
        world.may("", first).expect(Contained, Contained);
        assert!(world.may("", first).judge().stock.nodes[0].unjudged);
        world.may("", first).may("", second).expect(Admin, Contained);
    }
    let reader = world.grant("any/one", "", "get secrets").may("", "create rolebindings");
    let role = reader.0.iter().find(|it| it["rules"][0]["resources"][0] == "secrets").unwrap();
    let bind = format!("bind clusterroles {}", role["metadata"]["name"].as_str().unwrap());
    reader.may("shop", &bind).expect(Secrets, Contained);
}

#[test]
fn a_privileged_pod_leads_to_its_node_unless_pod_security_refuses_it() {
    let world = World::new().pod("top/boss", "b", "", "{}");
    let creator = world.may("ops", "create pods");
    creator.expect(Admin, Contained);
    let baseline = "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}";
    let confined = creator.with("v1", "Namespace", "/ops", baseline);
    confined.expect(Secrets, Contained);
    confined.may("ops", "patch namespaces").expect(Admin, Contained);

    let visitor = world.may("net", "create pods/exec");
    visitor.clone().pod("net/cni", "b", "", "{}").expect(OtherNodes, Contained);
    for spec in [
        "volumes: [{hostPath: {path: /}}]",
        "containers: [{securityContext: {capabilities: {add: [SYS_ADMIN]}}}]",
        "securityContext: {windowsOptions: {hostProcess: true}}",
    ] {
        visitor.clone().pod("net/cni", "b", "", spec).expect(Admin, Contained);
    }

    let role = "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}";
    World::new().may("ops", "create pods").expect(Secrets, Contained);
    World::new().with("v1", "Node", "/c", role).may("ops", "create pods").expect(Admin, Contained);
}

#[test]
fn a_pod_is_steered_only_where_it_fits_and_is_otherwise_listed_apart() {
    let boss = |spec| World::new().pod("top/boss", "b", "ReplicaSet", spec);
    let report = boss("{}").judge();
    assert_eq!((report.verdict, report.stock.schedulable[0].level), (Contained, Admin));
    assert_eq!(
        boss("{}").may("top", "delete pods").path(),
        [StepKind::Evict, StepKind::Administer]
    );
    boss("{}").may("ops", "delete pods").expect(OtherNodes, Contained);

    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}";
    for (spec, stock) in [
        ("nodeSelector: {pool: safe}", Admin),
        (affinity, Admin),
        ("nodeSelector: {node-restriction.kubernetes.io/pool: safe}", OtherNodes),
    ] {
        boss(spec).may("top", "delete pods").expect(stock, Contained);
        assert!(boss(spec).judge().scoped.schedulable.is_empty());
    }

    let taint = "spec: {taints: [{key: edge, effect: NoSchedule}]}";
    let tainted = boss("{}").with("v1", "Node", "/a", taint).may("top", "delete pods");
    tainted.expect(OtherNodes, Contained);
    // One token makes room, and another evicts.
    let both = tainted.pod("ops/csi", "a", "", "{}").grant("ops/csi", "", "patch nodes a");
    assert_eq!(both.judge().stock.verdict, Admin);

    let relay = boss("{}").pod("mid/drain", "b", "ReplicaSet", "{}").grant(
        "mid/drain",
        "top",
        "delete pods",
    );
    let evictions = [StepKind::Evict, StepKind::Evict, StepKind::Administer];
    assert_eq!(relay.may("mid", "delete pods").path(), evictions);
}

#[test]
fn a_scope_leaves_what_its_rules_allow_and_no_more() {
    let world = World::new().bind("ops/agent", "", "cluster-admin").pod("top/boss", "b", "", "{}");
    world.expect(Admin, Contained);
    assert!(world.judge().stock.findings[0].stopped_by_scoping);
    let core = |rest| format!("{{apiGroups: [''], {rest}}}");
    let sets = |field| {
        format!(
            "{{apiGroups: [apps], resources: [deployments], write: Cluster, mutable: [{field}]}}"
        )
    };
    for (rule, scoped) in [
        (core("resources: [secrets], namespaces: [shop], names: [key], read: Cluster"), Secrets),
        (core("resources: [pods, nodes], read: Cluster"), Contained),
        (core("resources: [nodes], write: Own, mutable: [/spec/taints]"), Contained),
        (core("resources: [nodes], write: Cluster, mutable: [/metadata/annotations]"), OtherNodes),
        (core("resources: [pods/exec], namespaces: [top], write: Cluster"), Admin),
        // The token inherits the scope.
        (core("resources: [serviceaccounts/token], namespaces: [top], names: [boss], write: Own"), Contained),
        (sets("/spec/replicas"), Contained),
        (sets("/spec/template/spec/containers"), Admin),
        // It may bind what its roles give, to someone whom no scope holds.
        ("{apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], write: Cluster}".into(), Admin),
    ] {
        world.scope(&rule).expect(Admin, scoped);
    }
    let minting =
        core("resources: [serviceaccounts/token], namespaces: [top], names: [boss], write: Own");
    let reading = core("resources: [secrets], read: Cluster");
    let minter = World::new().may("top", "create serviceaccounts/token");
    minter.scope(&reading).expect(Admin, Contained);
    minter.scope(&format!("{minting}, {reading}")).expect(Admin, Secrets);
    assert!(world.scope(&sets("/spec/replicas")).judge().scoped.nodes[0].unjudged);
}

#[test]
fn tokens_that_no_scope_holds_count_under_both_rules() {
    let secret = "{type: kubernetes.io/service-account-token, \
        metadata: {annotations: {kubernetes.io/service-account.name: boss}}}";
    let world = World::new().with("v1", "Secret", "top/key", secret);
    world.clone().pod("top/agent", "a", "DaemonSet", USES_KEY).expect(Admin, Admin);
    world.clone().pod("top/boss", "a", "ReplicaSet", "{}").expect(Admin, Admin);
    world.clone().pod("top/boss", "a", "DaemonSet", "{}").expect(Admin, Contained);

    let tokenless = world.clone().pod("top/boss", "a", "", "automountServiceAccountToken: false");
    tokenless.expect(Contained, Contained);
    assert_eq!(tokenless.judge_as(32).verdict, Admin);
    let audiences = tokenless.grant("any/one", "", "request-serviceaccounts-token-audience *");
    assert_eq!(audiences.judge().verdict, Admin);

    for (subject, level) in [("a", Admin), ("b", Contained)] {
        let subjects = format!("subjects: [{{kind: User, name: 'system:node:{subject}'}}]");
        let binding =
            format!("{{roleRef: {{kind: ClusterRole, name: cluster-admin}}, {subjects}}}");
        world.clone().with(RBAC, "ClusterRoleBinding", "/node", &binding).expect(level, level);
    }
}

#[test]
fn a_daemon_set_counts_on_every_node_that_it_suits_before_its_pod_is_there() {
    let boss = |selector| {
        let spec =
            format!("{{serviceAccountName: boss, containers: [], nodeSelector: {selector}}}");
        let rest = format!("spec: {{template: {{spec: {spec}}}}}");
        World::new().with("apps/v1", "DaemonSet", "top/boss", &rest)
    };
    assert_eq!(boss("{}").path(), [StepKind::Administer]);
    assert_eq!(boss("{pool: safe}").path(), [StepKind::Attract, StepKind::Administer]);
    boss("{node-restriction.kubernetes.io/pool: safe}").expect(Contained, Contained);
}

#[test]
fn what_is_bound_to_anonymous_callers_or_all_nodes_is_every_nodes() {
    let give = |world: World, role: &str, kind, name| {
        let subjects = format!("subjects: [{{kind: {kind}, name: '{name}'}}]");
        let binding = format!("{{roleRef: {{kind: ClusterRole, name: {role}}}, {subjects}}}");
        world.with(RBAC, "ClusterRoleBinding", "/all", &binding)
    };
    give(World::new(), "cluster-admin", "User", "system:anonymous").expect(Admin, Contained);
    give(World::new(), "cluster-admin", "Group", "system:unauthenticated").expect(Admin, Contained);
    give(World::new(), "cluster-admin", "Group", "system:nodes").expect(Admin, Admin);

    // kubeadm binds the first to every node.
    for (subresource, level) in [("selfnodeclient", Contained), ("nodeclient", OtherNodes)] {
        let rule = format!(
            "rules: [{{apiGroups: [certificates.k8s.io], verbs: [create], \
             resources: [certificatesigningrequests/{subresource}]}}]"
        );
        let world = World::new().with(RBAC, "ClusterRole", "/renew", &rule);
        let stock = give(world, "renew", "Group", "system:nodes").judge().stock;
        assert_eq!((stock.verdict, stock.nodes[0].unjudged), (level, false));
    }
}
