//! The example chart on three machines, through a partition, a crash of the server and a revocation.
//!
//! Nodes `a` and `c` share the server's subnet, and `b` is across the router. All that goes wrong
//! happens to `c` or to the server.

mod witness;

use std::collections::BTreeSet;

use objects::meta::Meta;
use serde_json::Value;
use testkit::client::{Client, Protocol};
use testkit::cluster::Cluster;
use testkit::kubectl::Kubectl;
use testkit::machines::{Machine, Network, Subnet};
use testkit::process::Signal;
use testkit::registry::Image;
use testkit::{need, needs, wait};

use self::witness::Witness;
use crate::BULKHEAD;
use crate::fixtures::{
    Busybox, EXAMPLES, assert_says, client_command, helm, succeed, wait_for_log_in,
};

const PASSWORD: &str = "open-sesame";
const PODS: &str = "/api/v1/namespaces/shop/pods";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices";

/// So many pages in a row do not come by chance while one of three backends is dead.
const STREAK: usize = 35;

#[test]
fn an_application_on_three_nodes_serves_through_a_partition_a_server_crash_and_a_revocation() {
    let network = need!(Network::new(BULKHEAD));
    let (busybox, program) = (need!(Busybox::on(&network)), need!(needs::program("helm")));
    let tools = need!(need!(Image::busybox()).with_program("kubectl"));
    let tools = network.registry().push("kubectl:1", &tools);
    let cluster = network.up(&["--no-node", "--node-grace=30"]);
    let mut machines = [("a", Subnet::Near), ("b", Subnet::Far), ("c", Subnet::Near)]
        .map(|(name, subnet)| network.machine(name, subnet));
    machines.iter_mut().for_each(|machine| machine.join(&cluster, &[]));
    let [a, b, c] = &mut machines;
    let (admin, kubectl) = (cluster.admin(), need!(cluster.kubectl()));
    let mut shop = Shop { cluster, admin, kubectl, busybox };

    let values = format!(
        "--set-string=password={PASSWORD},images.busybox={},images.kubectl={tools},\
         store.nodeSelector.kubernetes\\.io/hostname=b",
        shop.busybox.image
    );
    let chart = format!("{EXAMPLES}/shop");
    shop.wait_until_schedulable();
    helm(&program, &shop.cluster, &["install", "shop", &chart, &values, "--create-namespace"]);
    shop.converges(&["a", "b", "c"], 3);
    let first = shop.containers();
    let web_on = |node| shop.pod("web", node);
    let direct = |node| format!("{}:8080", web_on(node).text("/status/podIP"));

    // These must never fail: none of them depends on a packet that crosses the cut.
    let mut steady = vec![
        Witness::start(&shop, "to-store", a, "store-0.store.shop.svc.cluster.local:8080"),
        Witness::start(&shop, "to-a", b, &direct("a")),
        Witness::start(&shop, "within-c", c, &direct("c")),
    ];
    let number = steady[0].always_served(1).remove(0);
    // This one may, but only from when `c` is lost until its pod is out of the Service.
    let mut service = Witness::start(&shop, "to-web", a, "web");
    let replicas = BTreeSet::from(["a", "b", "c"].map(|node| web_on(node).name().to_owned()));
    service.reaches(&replicas);
    let all_serve =
        |steady: &mut [Witness]| steady.iter_mut().for_each(|it| _ = it.always_served(5));
    shop.lookouts_see_their_own_nodes_alone(&["a", "b", "c"]);
    shop.asks_for_the_secrets_password();
    assert_eq!(
        shop.kubectl.ok(&["top", "pods", "-n=shop", "-l=app=web", "--no-headers"]).lines().count(),
        3
    );

    service.always_served(1);
    c.partition();
    shop.admin.wait_for("/api/v1/nodes/c", "unreachable", |node| !node.condition_holds("Ready"));
    shop.wait_for_backends(2);
    service.recovers(STREAK);
    all_serve(&mut steady);

    shop.cluster.stop(Signal::KILL);
    all_serve(&mut steady);
    service.always_served(10);
    shop.cluster.up();
    shop.admin = shop.cluster.admin();
    all_serve(&mut steady);

    c.heal();
    shop.converges(&["a", "b", "c"], 3);
    service.reaches(&replicas);
    assert_eq!(shop.containers(), first, "a container has been replaced");
    all_serve(&mut steady);

    // Its own pods end with it.
    steady.pop();
    service.always_served(1);
    revoke(&shop, c, [a, b]);
    service.recovers(STREAK);
    shop.converges(&["a", "b"], 3);
    service.reaches(&shop.pods("web").iter().map(|pod| pod.name().to_owned()).collect());
    shop.lookouts_see_their_own_nodes_alone(&["a", "b"]);
    all_serve(&mut steady);
    assert!(shop.containers().is_superset(&first.into_iter().filter(|it| it.0 != "c").collect()));

    // The store's next pod finds its data.
    shop.kubectl.ok(&["delete", "pod", "store-0", "-n=shop"]);
    steady[0].recovers(3);
    assert_eq!(steady[0].always_served(1)[0], number);
}

fn revoke(shop: &Shop, lost: &mut Machine, peers: [&Machine; 2]) {
    let node = shop.admin.get("/api/v1/nodes/c").ok();
    let range = node.text("/spec/podCIDR");
    let knows_it = |peer: &&Machine| {
        let tables = peer.ip("route show table all") + &peer.ip("neighbour show nud permanent");
        tables.contains(range.split('/').next().unwrap())
    };
    assert!(peers.iter().all(knows_it));

    // What a thief would find there.
    let lookout = shop.pod("lookout", "c");
    let path = "/var/run/secrets/kubernetes.io/serviceaccount/token";
    let token = shop.kubectl.ok(&["exec", "-n=shop", lookout.name(), "--", "cat", path]);
    let stolen = [Client::from_kubeconfig(&lost.kubeconfig()), shop.admin.with_token(&token)];
    let answers = || {
        let own = format!("{PODS}?fieldSelector=spec.nodeName=c");
        stolen.each_ref().map(|thief| thief.with_protocol(Protocol::Http2).get(&own).status)
    };
    assert_eq!(answers(), [200; 2]);

    let report = succeed(&mut client_command(&shop.cluster, &["revoke", "c"]));
    assert_eq!(answers(), [401; 2]);
    assert!(report.ends_with("since:\n  shop/login\n"), "{report}");
    wait::until("its peers to forget it", || !peers.iter().any(knows_it));
    assert_says(&lost.agent().finish().stderr, &["has been revoked"]);
}

/// The cluster, with the chart in the namespace `shop`.
struct Shop {
    cluster: Cluster,
    admin: Client,
    kubectl: Kubectl,
    busybox: Busybox,
}

impl Shop {
    fn pods(&self, app: &str) -> Vec<Value> {
        self.admin.get(&format!("{PODS}?labelSelector=app={app}")).ok().items("/items").to_vec()
    }

    fn pod(&self, app: &str, node: &str) -> Value {
        self.pods(app).into_iter().find(|pod| pod.text("/spec/nodeName") == node).unwrap()
    }

    /// The node and the id of each container of the chart.
    fn containers(&self) -> BTreeSet<(String, String)> {
        let pods = ["web", "store", "lookout"].into_iter().flat_map(|app| self.pods(app));
        let fields = ["/spec/nodeName", "/status/containerStatuses/0/containerID"];
        pods.map(|pod| fields.map(|field| pod.text(field).to_owned()).into()).collect()
    }

    fn wait_until_schedulable(&self) {
        self.admin.wait_for("/api/v1/nodes", "untainted", |nodes| {
            nodes.items("/items").iter().all(|node| !node.has("/spec/taints/0"))
        });
    }

    /// Waits until exactly these nodes are Ready, and each workload has its pods on them.
    fn converges(&self, nodes: &[&str], replicas: usize) {
        self.admin.wait_for("/api/v1/nodes", "Ready", |all| {
            let all = all.items("/items");
            all.iter().all(|node| node.condition_holds("Ready"))
                && all.iter().map(Meta::name).eq(nodes.iter().copied())
        });
        for (app, count, homes) in
            [("web", replicas, nodes), ("store", 1, &["b"]), ("lookout", nodes.len(), nodes)]
        {
            self.admin.wait_for(&format!("{PODS}?labelSelector=app={app}"), "Ready", |pods| {
                let pods = pods.items("/items");
                let found = BTreeSet::from_iter(pods.iter().map(|pod| pod.text("/spec/nodeName")));
                pods.len() == count
                    && pods.iter().all(|pod| pod.condition_holds("Ready"))
                    && found.iter().eq(homes)
            });
        }
        self.wait_for_backends(replicas);
    }

    fn wait_for_backends(&self, count: usize) {
        let web = format!("{SLICES}?labelSelector=kubernetes.io/service-name=web");
        self.admin.wait_for(&web, &format!("{count} ready"), |slices| {
            let all = slices.items("/items").iter().flat_map(|slice| slice.items("/endpoints"));
            all.filter(|endpoint| endpoint.flag("/conditions/ready")).count() == count
        });
    }

    /// The witnesses have it, so their pages show that it has reached the servers.
    fn asks_for_the_secrets_password(&self) {
        for url in ["http://shop:guess@web", "http://store-0.store:8080"] {
            let fetch = ["exec", "-n=shop", "store-0", "--", "wget", "-qO-", url];
            assert_says(&self.kubectl.run(&fetch).stderr, &["401"]);
        }
    }

    /// Each has found the API by itself, and has been told of the web pods that are there now.
    fn lookouts_see_their_own_nodes_alone(&self, nodes: &[&str]) {
        for node in nodes {
            let lookout = self.pod("lookout", node);
            let (near, far): (Vec<_>, Vec<_>) =
                self.pods("web").into_iter().partition(|pod| pod.text("/spec/nodeName") == *node);
            for pod in near {
                let log = wait_for_log_in(&self.admin, "shop", lookout.name(), pod.name());
                assert!(!far.iter().any(|pod| log.contains(pod.name())), "{log}");
            }
            let all = self.kubectl.run(&[
                "exec",
                "-n=shop",
                lookout.name(),
                "--",
                "kubectl",
                "get",
                "pods",
            ]);
            assert_says(&all.stderr, &["Forbidden", "NodeScope"]);
        }
    }
}
