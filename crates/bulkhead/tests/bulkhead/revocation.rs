//! Every way to lose a right ends the watches and log streams that rested on it, and no others.

use std::collections::VecDeque;
use std::time::Duration;

use authority::token::{Bound, Claims, ISSUER, Reference};
use authority::{Authority, Credential, Subject};
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::{Client, Watch};
use testkit::cluster::{Cluster, NODE};
use testkit::{need, wait};

use crate::BULKHEAD;
use crate::credentials::{self, ENROLMENTS};
use crate::fixtures::{
    Busybox, PODS, SECRETS, client_command, create_secret, succeed, wait_for_log,
};

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";

/// What one caller has open: a watch of the Secret `shared`, and the log of a pod that counts.
struct Streams {
    watch: Watch,
    log: Option<Watch>,
}

impl Streams {
    fn open(client: &Client, follows_log: bool) -> Option<Self> {
        let open = |path: String| client.request("GET", &path).watch().ok();
        let mut watch = open(format!("{SECRETS}?watch=true&fieldSelector=metadata.name=shared"))?;
        watch.next().filter(|first| first["type"] == "ADDED")?;
        let log =
            if follows_log { Some(open(format!("{PODS}/counter/log?follow=true"))?) } else { None };
        Some(Self { watch, log })
    }
}

struct Scene {
    cluster: Cluster,
    admin: Client,
    authority: Authority,
    busybox: Busybox,
}

impl Scene {
    fn new(busybox: Busybox) -> Self {
        let cluster = Cluster::start(BULKHEAD, &["--no-controllers"]);
        let authority = Authority::open(cluster.data_dir().join("keys")).unwrap();
        let scene = Self { admin: cluster.admin(), authority, cluster, busybox };
        // No controller gives the node a range for its pods.
        let (node, range) = (format!("/api/v1/nodes/{NODE}"), json!({"podCIDR": "10.244.0.0/24"}));
        scene.admin.wait_for(&node, "registered", Value::is_object);
        scene.admin.merge(&node, &json!({"spec": range})).ok();
        create_secret(&scene.admin, "shared", "value");
        scene.account("default");
        scene.pod("counter", NODE, "default");
        wait_for_log(&scene.admin, "counter", "1\n");
        scene
    }

    /// Lets `user` do what `resources` allow, through a role and a binding that are called `name`.
    fn grant(&self, name: &str, user: &str, resources: &[&str]) {
        let rule = json!({"apiGroups": [""], "verbs": ["get", "watch"], "resources": resources});
        self.admin
            .post(&format!("{RBAC}/roles"), &json!({"metadata": {"name": name}, "rules": [rule]}))
            .ok();
        let (role, subject) =
            (json!({"kind": "Role", "name": name}), json!({"kind": "User", "name": user}));
        let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]});
        self.admin.post(&format!("{RBAC}/rolebindings"), &binding).ok();
    }

    fn user(&self, name: &str) -> Credential {
        self.grant(name, name, &["secrets", "pods/log"]);
        self.certificate(name)
    }

    fn certificate(&self, name: &str) -> Credential {
        let subject = Subject { name: name.into(), groups: Vec::new() };
        self.authority.issue_client(&subject, Duration::from_hours(1)).unwrap()
    }

    fn account(&self, name: &str) -> Value {
        self.grant(
            name,
            &format!("system:serviceaccount:default:{name}"),
            &["secrets", "pods/log"],
        );
        let account = json!({"metadata": {"name": name}, "automountServiceAccountToken": false});
        self.admin.post(ACCOUNTS, &account).ok()
    }

    fn pod(&self, name: &str, node: &str, account: &str) -> Value {
        let mut pod =
            self.busybox.pod(name, "shared", "while :; do echo $((i+=1)); sleep 0.1; done");
        (pod["spec"]["nodeName"], pod["spec"]["serviceAccountName"]) =
            (json!(node), json!(account));
        self.admin.post(PODS, &pod).ok()
    }

    /// An enrolled node with no agent, and a pod of its name that uses the Secret.
    fn node(&self, name: &str) -> Client {
        self.admin.post(ENROLMENTS, &json!({"metadata": {"name": name}})).ok();
        self.pod(name, name, "default");
        self.grant(name, &format!("system:node:{name}"), &["pods/log"]);
        self.holder(&credentials::of_node(&self.admin, name))
    }

    fn holder(&self, credential: &Credential) -> Client {
        credentials::holder(&self.cluster, credential)
    }

    fn token(&self, account: &str, pod: Option<Value>) -> Client {
        let bound = pod.map(|pod| json!({"kind": "Pod", "name": pod.name()}));
        let issued = self.admin.post(
            &format!("{ACCOUNTS}/{account}/token"),
            &json!({"spec": {"boundObjectRef": bound}}),
        );
        self.admin.with_token(issued.ok().text("/status/token"))
    }

    /// Streams under a token that is about to expire. On a slow machine it takes a longer one.
    fn expiring(&self) -> (Streams, Timestamp) {
        let account = Reference { name: "brief".into(), uid: self.account("brief").uid().into() };
        let bound =
            Bound { namespace: "default".into(), serviceaccount: account, ..Bound::default() };
        let attempt = |seconds| {
            let (now, audience) = (Timestamp::now(), vec![ISSUER.into()]);
            let claims = Claims::new(
                bound.clone(),
                audience,
                "id".into(),
                now,
                now + Duration::from_secs(seconds),
            );
            let client = self.admin.with_token(&self.authority.sign_token(&claims).unwrap());
            Some((Streams::open(&client, true)?, claims.exp))
        };
        [2, 8, 32].into_iter().find_map(attempt).unwrap()
    }

    fn last_count(&self) -> u64 {
        let log = self.admin.get(&format!("{PODS}/counter/log?tailLines=1")).text();
        log.lines().next_back().unwrap().parse().unwrap()
    }
}

/// How a right is lost.
enum Loss {
    Expiry(Timestamp),
    Deletion(String),
    /// The argument of `bulkhead revoke`.
    Revocation(String),
}

/// What is lost, the streams that rest on it, the code that ends them, and how it is lost.
fn cases(scene: &Scene) -> VecDeque<(&'static str, Streams, u16, Loss)> {
    let open = |client: Client| Streams::open(&client, true).unwrap();
    let user = |name| open(scene.holder(&scene.user(name)));
    let of_pod = |pod| open(scene.token("default", Some(pod)));
    let delete = |path: &str, name| Loss::Deletion(format!("{path}/{name}?gracePeriodSeconds=0"));
    let revoke = |what: &str| Loss::Revocation(what.to_owned());

    scene.account("removed");
    let certificate = scene.user("certified");
    let serial = format!("--serial={}", credentials::serial(&certificate));
    // The node keeps the Secret when this pod goes, and loses it with its other one.
    let emptied = Streams::open(&scene.node("emptied"), false).unwrap();
    let first = scene.pod("first", "emptied", "default");
    // A finalizer keeps this one, so that its token does not simply end with it.
    scene.node("seized");
    let hold = json!({"metadata": {"finalizers": ["example.test/hold"]}});
    let held = scene.admin.merge(&format!("{PODS}/seized"), &hold).ok();

    let mut cases = VecDeque::from([
        ("a binding", user("unbound"), 403, delete(RBAC, "rolebindings/unbound")),
        ("a role", user("roleless"), 403, delete(RBAC, "roles/roleless")),
        ("an account", open(scene.token("removed", None)), 401, delete(ACCOUNTS, "removed")),
        ("a token's pod", of_pod(first), 401, delete(PODS, "first")),
        ("a Secret's last pod", emptied, 403, delete(PODS, "emptied")),
        ("a certificate", open(scene.holder(&certificate)), 401, revoke(&serial)),
        ("a node", open(scene.node("lost")), 401, revoke("lost")),
        ("a token's node", of_pod(held), 401, revoke("seized")),
    ]);
    let (expiring, expires) = scene.expiring();
    cases.push_front(("a token's time", expiring, 401, Loss::Expiry(expires)));
    cases
}

#[test]
fn every_way_to_lose_a_right_ends_its_streams_before_another_event_or_byte_and_no_others() {
    let scene = Scene::new(need!(Busybox::in_isolation()));
    let Scene { admin, cluster, .. } = &scene;
    let mut cases = cases(&scene);
    let mut bystanders = [
        scene.holder(&scene.certificate("certified")),
        scene.node("spared"),
        scene.token("default", Some(scene.pod("neighbour", "spared", "default"))),
    ]
    .map(|client| Streams::open(&client, true).unwrap());

    while let Some((what, Streams { watch, log }, code, loss)) = cases.pop_front() {
        match loss {
            Loss::Expiry(at) => wait::until("the token to expire", || Timestamp::now() >= at),
            Loss::Deletion(path) => _ = admin.delete(&path).ok(),
            Loss::Revocation(of) => _ = succeed(&mut client_command(cluster, &["revoke", &of])),
        }
        // Whatever is counted past this, and the change to the Secret, come after the loss.
        let last = Some(scene.last_count());
        admin.merge(&format!("{SECRETS}/shared"), &json!({"stringData": {"after": what}})).ok();

        for going_on in cases.iter_mut().map(|case| &mut case.1).chain(&mut bystanders) {
            assert_eq!(going_on.watch.next().unwrap()["type"], "MODIFIED", "after {what}");
            let has_more = |log: &mut Watch| log.any(|count| count.as_u64() > last);
            assert!(going_on.log.as_mut().is_none_or(has_more), "after {what}");
        }
        let rest = watch.take(2).map(|event| json!([event["type"], event["object"]["code"]]));
        assert_eq!(Vec::from_iter(rest), [json!(["ERROR", code])], "{what}");
        assert!(log.into_iter().flatten().all(|count| count.as_u64() <= last), "{what}");
    }
}
