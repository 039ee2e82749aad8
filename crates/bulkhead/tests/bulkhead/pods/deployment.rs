//! A Deployment's whole life, with kubectl.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::NODE;
use testkit::{need, wait};

use super::{Node, STAY};

const PODS: &str = "/api/v1/namespaces/shop/pods";
const WEB: &str = "deployment/web";

#[test]
fn deployment_is_rolled_out_restarted_undone_scaled_drained_and_deleted() {
    let node = need!(Node::start());
    let (admin, kubectl) = (&node.admin, need!(node.cluster.kubectl()));
    let run = |arguments: &[&str]| kubectl.ok(&[&["--namespace=shop"], arguments].concat());
    let pods = || admin.get(PODS).ok().items("/items").to_vec();
    // The pods that stay once the rollout is over, each of which has greeted in this way.
    let settled = |count: usize, greeting: &str| {
        run(&["rollout", "status", WEB]);
        let staying = Vec::from_iter(pods().into_iter().filter(|pod| !pod.is_terminating()));
        assert_eq!(staying.len(), count);
        for pod in &staying {
            let log = format!("{PODS}/{}/log", pod.name());
            wait::until("a greeting", || admin.get(&log).text().trim() == greeting);
        }
        Vec::from_iter(staying.iter().map(|pod| pod.uid().to_owned()))
    };

    run(&["create", "namespace", "shop"]);
    let env = json!({"env": [{"name": "GREETING", "value": "hello"}]});
    let container = node.container("main", &format!("echo $GREETING; {STAY}"), env);
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"metadata": {"name": "web"}, "spec": spec});
    admin.post("/apis/apps/v1/namespaces/shop/deployments", &deployment).ok();
    let first = settled(2, "hello");

    run(&["rollout", "restart", WEB]);
    assert!(settled(2, "hello").iter().all(|uid| !first.contains(uid)));
    run(&["set", "env", WEB, "GREETING=goodbye"]);
    settled(2, "goodbye");
    run(&["rollout", "undo", WEB]);
    settled(2, "hello");
    run(&["scale", WEB, "--replicas=3"]);
    settled(3, "hello");

    run(&["drain", NODE]);
    let is_waiting = |pod: &Value| !pod.has("/spec/nodeName");
    wait::until("replacements", || Vec::from_iter(pods().iter().map(is_waiting)) == [true; 3]);
    run(&["uncordon", NODE]);
    wait::until("readiness", || pods().iter().all(|pod| pod.condition_holds("Ready")));

    run(&["delete", "namespace", "shop"]);
    assert_eq!((pods().len(), admin.get("/api/v1/namespaces/shop").status), (0, 404));
}

testkit::also_on_containerd!(deployment_is_rolled_out_restarted_undone_scaled_drained_and_deleted,);
