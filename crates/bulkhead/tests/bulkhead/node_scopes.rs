//! Stock's own programs, unmodified, with a DaemonSet's token.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::fleet::Fleet;
use testkit::kubectl::Kubectl;
use testkit::process::Process;
use testkit::{isolation, need, needs};

const PODS: &str = "/api/v1/namespaces/kube-system/pods";

/// Simulated nodes `a` and `b`, with a pod each of a DaemonSet whose account has a ClusterRole.
struct Daemons {
    _fleet: Fleet,
    cluster: Cluster,
    admin: Kubectl,
    /// With the token of the pod on `a`.
    kubeconfig: PathBuf,
}

impl Daemons {
    fn start(name: &str, role: &str) -> Option<Self> {
        isolation::enter()?;
        let cluster = Cluster::start(crate::BULKHEAD, &["--no-node"]);
        let (admin, client) = (cluster.kubectl()?, cluster.admin());
        let fleet = Fleet::start(&client, std::time::Duration::from_secs(10));
        ["a", "b"].iter().for_each(|node| fleet.add(node, &[], &[]));
        let metadata = json!({"namespace": "kube-system", "name": name});
        client
            .post("/api/v1/namespaces/kube-system/serviceaccounts", &json!({"metadata": metadata}))
            .ok();
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}],
        });
        client.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).ok();
        let mut template = pod(name, "");
        template["spec"]["serviceAccountName"] = name.into();
        template["metadata"] = json!({"labels": {"app": name}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        let daemon_sets = "/apis/apps/v1/namespaces/kube-system/daemonsets";
        client.post(daemon_sets, &json!({"metadata": metadata, "spec": spec})).ok();
        let on = |node| {
            let path = format!("{PODS}?fieldSelector=spec.nodeName={node}");
            client.wait_for(&path, "placed", |pods| pods.has("/items/0"))["items"][0].take()
        };
        let [own, _] = ["a", "b"].map(on);

        let request = json!({"spec": {"boundObjectRef": {"kind": "Pod", "name": own.name()}}});
        let path = format!("/api/v1/namespaces/kube-system/serviceaccounts/{name}/token");
        let user = json!({"token": client.post(&path, &request).ok()["status"]["token"]});
        let kubeconfig = crate::credentials::kubeconfig(&cluster, name, user);
        Some(Self { _fleet: fleet, cluster, admin, kubeconfig })
    }
}

fn pod(name: &str, node: &str) -> Value {
    let containers = json!([{"name": "main", "image": "registry.invalid/app"}]);
    json!({"metadata": {"name": name}, "spec": {"nodeName": node, "containers": containers}})
}

fn ready_scope(name: &str) -> String {
    fs::read_to_string(format!("{}/../../scopes/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn kubectl_drains_its_own_node_and_no_other() {
    let Daemons { _fleet, cluster, admin, kubeconfig } =
        need!(Daemons::start("kured", "cluster-admin"));
    let (client, daemon) = (cluster.admin(), need!(Kubectl::new(&kubeconfig)));
    for (name, node) in [("web", "a"), ("db", "b")] {
        client.post(PODS, &pod(name, node)).ok();
    }
    let drain = |node| daemon.run(&["drain", node, "--ignore-daemonsets", "--force"]);
    assert!(drain("b").stderr.contains("NotFound"));
    let drained = drain("a");
    assert_eq!(drained.code, Some(0), "{drained:?}");
    assert_eq!(["web", "db"].map(|name| client.get(&format!("{PODS}/{name}")).status), [404, 200]);
    let cordons = || {
        ["a", "b"]
            .map(|it| client.get(&format!("/api/v1/nodes/{it}")).ok().flag("/spec/unschedulable"))
    };
    assert_eq!(cordons(), [true, false]);

    assert!(daemon.run(&["uncordon", "a"]).stderr.contains("the default NodeScope"));
    admin.apply(&ready_scope("kured"));
    daemon.ok(&["uncordon", "a"]);
    let annotate = |note| daemon.run(&["-n=kube-system", "annotate", "daemonset/kured", note]).code;
    assert_eq!(["weave.works/kured-node-lock=a", "other=a"].map(annotate), [Some(0), Some(1)]);
    assert_eq!(cordons(), [false, false]);
}

#[test]
fn under_narrow_kubectl_lists_and_watches_all_pods_and_sees_its_nodes() {
    let Daemons { _fleet, cluster, admin, kubeconfig } =
        need!(Daemons::start("agent", "cluster-admin"));
    let daemon = need!(Kubectl::new(&kubeconfig));
    let all = [
        "get",
        "pods",
        "-A",
        "--chunk-size=1",
        "--no-headers",
        "-o=custom-columns=:spec.nodeName,:metadata.name",
    ];
    assert!(daemon.run(&all).stderr.contains("resources: [pods], read: Narrow"));
    let spec = json!({
        "serviceAccounts": [{"namespace": "kube-system", "name": "agent"}],
        "rules": [{"apiGroups": [""], "resources": ["pods"], "read": "Narrow"}],
    });
    let scope = json!({"apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": "agent"}, "spec": spec});
    admin.apply(&scope.to_string());
    let mut watch = daemon.spawn(&[&all[..], &["--watch"]].concat());
    watch.wait_for_line("agent-");
    for (name, node) in [("db", "b"), ("web", "a")] {
        cluster.admin().post(PODS, &pod(name, node)).ok();
    }
    watch.wait_for_line("web");
    assert!(watch.stdout().lines().all(|line| line.starts_with("a ")), "{}", watch.stdout());

    assert!(admin.ok(&["get", "nodescopes"]).contains("Enforce   kube-system/agent"));
    assert!(admin.ok(&["explain", "nodescope.spec.rules.nodeIs"]).contains("Labels whose value"));
}

#[test]
fn stock_kube_proxy_programs_a_service_with_a_scoped_token() {
    let (program, nft) = (need!(needs::program("kube-proxy")), need!(needs::program("nft")));
    let Daemons { _fleet, cluster, admin, kubeconfig } =
        need!(Daemons::start("kube-proxy", "system:node-proxier"));
    let client = cluster.admin();
    let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}});
    client.merge("/api/v1/nodes/a/status", &status).ok();
    // The connection table's size is the machine's, and must be left alone.
    let config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
        "mode": "nftables", "clusterCIDR": "10.244.0.0/16", "oomScoreAdj": 0,
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "clientConnection": {"kubeconfig": kubeconfig},
    });
    let file = cluster.scratch().join("kube-proxy.json");
    fs::write(&file, config.to_string()).unwrap();
    let mut command = Command::new(program);
    command.arg("--config").arg(file).arg("--hostname-override=a").stdin(Stdio::null());
    let mut proxy = Process::spawn(command.env("PATH", nft.parent().unwrap()));

    let mut routes = |name: &str, address: &str| {
        let service = json!({"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
        client.post("/api/v1/namespaces/default/services", &service).ok();
        let slice = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}}, "addressType": "IPv4",
            "ports": [{"port": 8080}], "endpoints": [{"addresses": [address], "nodeName": "b"}],
        });
        client.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", &slice).ok();
        proxy.wait_until("a rule for the endpoint", |_| {
            let rules = Command::new(&nft).args(["list", "ruleset"]).output().unwrap().stdout;
            String::from_utf8_lossy(&rules).contains(&format!("{address}:8080")).then_some(())
        });
    };
    routes("before", "10.244.1.7");
    admin.apply(&ready_scope("kube-proxy"));
    routes("after", "10.244.1.8");

    let events = "/api/v1/events?fieldSelector=reportingComponent=kube-proxy";
    client
        .wait_for(events, "written", |events| events["items"][0]["involvedObject"]["name"] == "a");
    let log = proxy.stderr();
    assert!(log.contains("192.0.2.1") && !log.contains("forbidden"), "{log}");
}
