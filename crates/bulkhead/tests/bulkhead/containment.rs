//! Everything that one node holds is tried on every served resource and verb, against a second
//! node's objects and against its own.
//!
//! [`world`] makes the objects, [`calls`] are generated from discovery, and [`trial`] holds the
//! answers to a credential's [`Reach`]. They need only clients, so they fit any API server.

mod calls;
mod stock;
mod trial;
mod world;

use authority::certificate::OwnKey;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::need;

use self::trial::{Reach, Trial};
use self::world::{FAR, OWN, World};
use crate::credentials;

/// What anyone may ask.
const ABOUT_ONESELF: &str = "
    selfsubjectreviews selfsubjectaccessreviews selfsubjectrulesreviews: create";

const NODE_OWN: &str = "
    nodes: get list watch create update patch
    nodes/status pods/status: update patch
    pods: get list watch delete
    pods/eviction serviceaccounts/token enrolments/certificate: create
    secrets configmaps enrolments certificatesigningrequests: get list watch
    serviceaccounts persistentvolumeclaims persistentvolumes resourceclaims volumeattachments: get
    persistentvolumeclaims/status: get update patch
    leases csinodes: get create update patch delete
    resourceslices: *
    events: create update patch";

const NODE_SHARED: &str = "
    services endpointslices nodepeers csidrivers runtimeclasses: get list watch
    endpoints: get
    tokenreviews subjectaccessreviews localsubjectaccessreviews certificatesigningrequests: create";

const DAEMON_OWN: &str = "
    nodes: get list watch update patch
    nodes/status pods/status: get update patch
    pods: get list watch delete deletecollection
    pods/log pods/ephemeralcontainers pods/resize: get
    pods/eviction: create
    nodes.metrics.k8s.io pods.metrics.k8s.io: get list
    pods/exec pods/attach pods/portforward: *
    leases csinodes resourceslices events events.events.k8s.io: *
    volumeattachments: get list watch update patch delete
    volumeattachments/status: *
    secrets configmaps serviceaccounts persistentvolumeclaims persistentvolumes: get list watch
    daemonsets deployments replicasets statefulsets replicationcontrollers: get list watch
    jobs cronjobs resourceclaims: get list watch";

const DAEMON_SHARED: &str = "
    services endpoints endpointslices namespaces networkpolicies servicecidrs: get list watch
    csidrivers customresourcedefinitions: get list watch
    tokenreviews subjectaccessreviews localsubjectaccessreviews: create";

/// What [`narrowing_scope`] adds.
const NARROWED_OWN: &str = "
    volumeattachments: deletecollection
    widgets widgets/status: *";

fn narrowing_scope() -> serde_json::Value {
    let rule = |group, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "read": "Narrow", "write": "Narrow"});
    let mut widgets = rule("example.test", &["widgets", "widgets/status"]);
    widgets["nodeIs"] = json!({"fields": ["spec.host"]});
    let storage = rule("storage.k8s.io", &["volumeattachments", "csinodes"]);
    json!({
        "apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": "narrowing"},
        "spec": {
            "serviceAccounts": [{"namespace": world::NAMESPACE, "name": world::DAEMON}],
            "rules": [rule("", &["pods", "nodes"]), storage, widgets],
        },
    })
}

/// A client with the certificate of a new node, which has also asked for another.
fn enrol(cluster: &Cluster, node: &str) -> Client {
    let admin = cluster.admin();
    admin.post(credentials::ENROLMENTS, &objects::enrolment::object(node, json!({}))).ok();
    let client = credentials::holder(cluster, &credentials::of_node(&admin, node));
    let pem = OwnKey::generate().unwrap().request().unwrap();
    let spec = json!({"request": BASE64_STANDARD.encode(pem), "signerName": "example.test/other", "usages": ["client auth"]});
    let request = json!({"metadata": {"name": node}, "spec": spec});
    client.post("/apis/certificates.k8s.io/v1/certificatesigningrequests", &request).ok();
    client
}

/// The DaemonSet's half, under the default scope. `node` fetches the token, as it does for real.
fn daemon_faults(world: &World, node: &Client) -> Vec<String> {
    let daemon = world.token_client(node, "daemonsets");
    let reach = Reach::new(&[DAEMON_OWN], &[ABOUT_ONESELF, DAEMON_SHARED]);
    Trial { world, caller: &daemon, reach }.faults(|_| true)
}

/// The same under [`narrowing_scope`].
fn narrowed_faults(world: &World, node: &Client) -> Vec<String> {
    let (daemon, scopes) =
        (world.token_client(node, "daemonsets"), "/apis/bulkhead.dev/v1/nodescopes");
    world.admin.post(scopes, &narrowing_scope()).ok();
    let widget = format!("/apis/example.test/v1/namespaces/{}/widgets/{OWN}", world::NAMESPACE);
    daemon.wait_for(&widget, "within the scope", |_| true);
    let narrowed = ["pods", "nodes", "volumeattachments", "csinodes", "widgets"];
    let reach = Reach::new(&[DAEMON_OWN, NARROWED_OWN], &[]);
    let faults = Trial { world, caller: &daemon, reach }.faults(|it| narrowed.contains(&it));
    world.admin.delete(&format!("{scopes}/narrowing")).ok();
    faults
}

#[test]
fn all_that_a_node_holds_reaches_its_own_objects_and_none_of_anothers() {
    let cluster = need!(crate::compatibility::bare_cluster());
    let admin = cluster.admin();
    let [node, _] = [OWN, FAR].map(|name| enrol(&cluster, name));
    let world = World::populate(&admin);
    let before = world.snapshot();
    let check = |who: &str, faults: Vec<String>| {
        assert!(faults.is_empty(), "{who}:\n{}", faults.join("\n"));
        assert_eq!(world.snapshot(), before, "{who} changed something that is not {OWN}'s");
    };
    let faults = |caller, own: &[&'static str], shared: &[&'static str], only: &[&str]| {
        let trial = Trial { world: &world, caller, reach: Reach::new(own, shared) };
        trial.faults(|resource| only.is_empty() || only.contains(&resource))
    };

    check("the node's certificate", faults(&node, &[NODE_OWN], &[ABOUT_ONESELF, NODE_SHARED], &[]));
    check("the DaemonSet's token", daemon_faults(&world, &node));
    let plain = world.token_client(&node, "");
    check("an ordinary pod's token", faults(&plain, &[], &[ABOUT_ONESELF], &[]));

    check("the DaemonSet's token under Narrow", narrowed_faults(&world, &node));

    // The suite can fail: with too few rights, and with too many.
    let found = faults(&plain, &[DAEMON_OWN], &[], &["secrets"]);
    assert!(found.iter().any(|fault| fault.starts_with("fails on its own")), "{found:?}");
    let found = faults(&admin, &[DAEMON_OWN], &[], &["configmaps"]);
    assert!(found.iter().any(|fault| fault.starts_with("leaks")), "{found:?}");
    assert_ne!(world.snapshot(), before);
}
