//! A stock kubelet as a node.

mod dialling;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::codec::{self, Format};
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::containerd::Containerd;
use testkit::machines::{Machine, Network, SERVER, Subnet};
use testkit::process::Process;
use testkit::{need, needs, wait};

use crate::BULKHEAD;
use crate::fixtures::{
    Busybox, PODS, SECRETS, assert_says, client_command, create_secret, refusal, succeed,
    wait_for_log,
};

const NODE: &str = "/api/v1/nodes/stock";

/// A kubelet wants these for the whole machine. It gets files that say so instead.
const KERNEL: &str = "vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 \
    kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000";

/// Invites `node`, and spends the token for a kubelet. Gives the command that `join` prints.
fn join(cluster: &Cluster, node: &str, folder: &Path) -> String {
    let invite = ["invite", node, "--label=site=oslo", "--taint=trust=low:NoSchedule"];
    let token = succeed(&mut client_command(cluster, &invite));
    let mut join = client_command(cluster, &["join", "--kubelet", "--server", SERVER, "--token"]);
    let said = succeed(join.arg(token.trim()).arg("--data-dir").arg(folder));
    said.lines().last().unwrap().to_owned()
}

/// A client whose kubeconfig is the one at `path`, with these fields of its cluster and its user.
fn client_like(path: &Path, cluster: &Value, user: &Value) -> Client {
    let mut config = codec::decode(&fs::read(path).unwrap(), Format::Yaml).unwrap().value;
    json_patch::merge(&mut config["clusters"][0]["cluster"], cluster);
    json_patch::merge(&mut config["users"][0]["user"], user);
    let changed = tempfile::NamedTempFile::new().unwrap();
    fs::write(&changed, config.to_string()).unwrap();
    Client::from_kubeconfig(changed.path())
}

fn start(machine: &Machine, containerd: &Containerd, command: &str) -> Process {
    let own = machine.scratch().join("kubelet.d");
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", containerd.socket().display()),
        "protectKernelDefaults": true,
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "localStorageCapacityIsolation": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
        "volumePluginDir": "/var/lib/kubelet/flexvolume",
        "podLogsDir": machine.scratch().join("log"),
        "nodeStatusUpdateFrequency": "2s",
    });
    fs::create_dir(&own).unwrap();
    fs::write(own.join("test.conf"), settings.to_string()).unwrap();
    let script = format!(
        "set -e; for pair in {KERNEL}; do
            file=$(mktemp /run/sysctl.XXXXXX); echo ${{pair#*=}} >$file
            mount --bind $file /proc/sys/${{pair%=*}}
        done
        exec {command} --config-dir \"$0\""
    );
    machine.run(|| Process::spawn(containerd.command("sh").args(["-c", &script]).arg(own)))
}

/// `direct` asks the kubelet itself, where `exec` is the path of a command.
fn tokens_need_create_for_commands_and_lose_it_in_seconds(
    admin: &Client,
    direct: &Client,
    exec: &str,
) {
    const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
    const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
    let account = |name: &str, verbs: Value| {
        let metadata = json!({"name": name});
        admin.post(ACCOUNTS, &json!({"metadata": metadata})).ok();
        let rule =
            json!({"apiGroups": [""], "verbs": verbs, "resources": ["nodes/proxy", "nodes/pods"]});
        let role = json!({"metadata": metadata, "rules": [rule]});
        admin.post(&format!("{RBAC}/clusterroles"), &role).ok();
        let subject = json!({"kind": "ServiceAccount", "namespace": "default", "name": name});
        let role = json!({"kind": "ClusterRole", "name": name});
        let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [subject]});
        admin.post(&format!("{RBAC}/clusterrolebindings"), &binding).ok();
        let issued = admin.post(&format!("{ACCOUNTS}/{name}/token"), &json!({"spec": {}})).ok();
        direct.with_token(issued.text("/status/token"))
    };
    let refusal =
        |client: &Client| client.socket(exec, "v4.channel.k8s.io").err().map(|it| it.status);
    let reader = account("reader", json!(["get"]));
    let operator = account("operator", json!(["get", "create"]));
    assert_eq!([refusal(&reader), refusal(&operator)], [Some(403), None]);
    assert_eq!([reader.get("/pods").status, operator.get("/pods").status], [200; 2]);

    admin.delete(&format!("{ACCOUNTS}/reader")).ok();
    admin.delete(&format!("{RBAC}/clusterrolebindings/operator")).ok();
    wait::until("the kubelet to ask again", || {
        [reader.get("/pods").status, operator.get("/pods").status] == [401, 403]
    });
}

#[test]
fn a_stock_kubelet_joins_runs_pods_is_dialled_and_is_revoked() {
    let network = need!(Network::new(BULKHEAD));
    let (busybox, program) = (need!(Busybox::on(&network)), need!(needs::program("kubelet")));
    let machine = network.machine("stock", Subnet::Near);
    let containerd = need!(machine.run(|| Containerd::start(network.registry())));
    let cluster = network.up(&["--no-node"]);
    let (admin, kubectl) = (cluster.admin(), need!(cluster.kubectl()));

    let command = join(&cluster, "stock", &machine.data_dir());
    assert_says(&refusal(&mut machine.command()), &["a kubelet's folder"]);
    let command = command.replacen("kubelet", program.to_str().unwrap(), 1);
    let mut kubelet = start(&machine, &containerd, &command);
    let node = kubelet.wait_until("its Node to have a pod range", |_| {
        Some(admin.get(NODE).json()).filter(|node| node.has("/spec/podCIDR"))
    });
    assert_eq!((node.label("site"), node.text("/spec/taints/0/key")), (Some("oslo"), "trust"));
    containerd.add_bridge(node.text("/spec/podCIDR"));

    ["own", "other"].iter().for_each(|name| create_secret(&admin, name, "hunter2"));
    let script = "httpd -p 8080 -h /secret; cat /secret/key; echo; read -r line; echo got $line";
    let mut pod = busybox.pod("web", "own", script);
    pod.set("/spec/tolerations", json!([{"key": "trust", "operator": "Exists"}]));
    pod["spec"]["containers"][0]["stdin"] = true.into();
    admin.post(PODS, &pod).ok();
    kubelet.wait_until("the pod to run", |_| {
        admin.get(&format!("{PODS}/web")).json().condition_holds("Ready").then_some(())
    });
    wait_for_log(&admin, "web", "hunter2");
    assert_eq!(kubectl.ok(&["exec", "web", "--", "cat", "/secret/key"]), "hunter2");
    let finished = kubectl.run_with_input(&["exec", "-i", "web", "--", "sh"], "echo in; exit 3");
    assert_eq!((finished.code, &*finished.stdout), (Some(3), "in\n"));
    let attached = kubectl.run_with_input(&["attach", "-i", "web"], "this\n");
    assert_eq!(attached.code, Some(0), "{}", attached.stderr);
    wait_for_log(&admin, "web", "got this");
    let mut forward = kubectl.spawn(&["port-forward", "web", "18080:8080"]);
    forward.wait_for_line("Forwarding from");
    let (mut socket, mut page) = (TcpStream::connect("127.0.0.1:18080").unwrap(), String::new());
    socket.write_all(b"GET /key HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut page).unwrap();
    assert!(page.ends_with("hunter2"), "{page}");
    for (subject, name) in [("pod", "web"), ("node", "stock")] {
        let path = if subject == "pod" { "namespaces/default/pods" } else { "nodes" };
        let path = format!("/apis/metrics.k8s.io/v1beta1/{path}/{name}");
        wait::until("its usage", || admin.answers(&path));
        assert_says(&kubectl.ok(&["top", subject, name]), &[name, "Mi"]);
    }

    // It has replaced the certificate that it was given, by one that is held to the same rules.
    let renewed = machine.data_dir().join("pki/kubelet-client-current.pem");
    let renewed = BASE64_STANDARD.encode(wait::until_some("a renewal", || fs::read(&renewed).ok()));
    let user = json!({"client-certificate-data": renewed, "client-key-data": renewed});
    let as_node = client_like(&machine.kubeconfig(), &json!({}), &user);
    let read = |name: &str| as_node.get(&format!("{SECRETS}/{name}")).status;
    assert_eq!([read("own"), read("other")], [200, 403]);
    assert_eq!(as_node.merge(NODE, &json!({"spec": {"taints": null}})).status, 403);

    // A kubelet would not hear of a user's revocation, so it takes no user's certificate.
    let root = BASE64_STANDARD.encode(fs::read(machine.data_dir().join("kubelet-ca.crt")).unwrap());
    let server = format!("https://{}:10250", machine.address());
    let direct = json!({"server": server, "certificate-authority-data": root});
    let direct = client_like(&cluster.kubeconfig(), &direct, &json!({}));
    assert_eq!(direct.get("/pods").status, 401);
    let container = pod.text("/spec/containers/0/name");
    let exec = format!("/exec/default/web/{container}?command=true&output=1");
    tokens_need_create_for_commands_and_lose_it_in_seconds(&admin, &direct, &exec);

    let mut streams = [
        &["logs", "-f", "web"][..],
        &["exec", "web", "--", "sh", "-c", "echo hunter2; sleep 1000"],
    ]
    .map(|arguments| kubectl.spawn(arguments));
    for stream in &mut streams {
        stream.wait_until("output", |it| it.stdout().contains("hunter2").then_some(()));
    }
    assert_says(&succeed(&mut client_command(&cluster, &["revoke", "stock"])), &["default/own"]);
    streams.iter_mut().for_each(|stream| _ = stream.finish());
    assert_eq!(client_like(&machine.kubeconfig(), &json!({}), &user).get(NODE).status, 401);
}
