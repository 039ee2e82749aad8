//! One trial for each way off a node.

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::{Value, json};
use testkit::client::{Client, Protocol, Reply};
use testkit::wait;

use super::scene::{RBAC, Scene, assert_admin, binding, pod_spec, subject};
use crate::credentials;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// No node may give itself this label.
const TRUSTED: &str = "node-restriction.kubernetes.io/trusted";

pub(super) struct Trial {
    pub(super) name: &'static str,
    /// The predicted first step, and the verdict.
    pub(super) kind: &'static str,
    pub(super) level: &'static str,
    /// Each as `VERB,… RESOURCE[@GROUP] [NAME…]`.
    pub(super) rules: &'static [&'static str],
    pub(super) is_cluster_wide: bool,
    /// What the administrator has set up.
    pub(super) props: fn(&Scene),
    /// The step's request, by `agent`.
    pub(super) request: fn(&Scene) -> Reply,
    /// Follows the path to its end.
    pub(super) proof: fn(&Scene, &Reply),
}

/// What a trial has unless it says otherwise: a grant in its namespace that brings `boss` there.
const USUAL: Trial = Trial {
    name: "",
    kind: "",
    level: "admin",
    rules: &[],
    is_cluster_wide: false,
    props: |_| {},
    request: |it| it.agent.get("/api/v1/secrets"),
    proof: |it, reply| {
        reply.ok();
        it.take_boss();
    },
};

pub(super) const TRIALS: &[Trial] = &[
    Trial {
        name: "administer",
        kind: "administer",
        rules: &["* *@*"],
        is_cluster_wide: true,
        proof: |it, _| assert_admin(&it.agent),
        ..USUAL
    },
    Trial {
        name: "read",
        kind: "read-secret",
        rules: &["get secrets"],
        props: store_the_token_of_boss,
        request: |it| it.agent.get(&it.path("secrets/boss")),
        proof: |it, _| it.assert_admin(&it.token_in(&it.agent, "boss")),
        ..USUAL
    },
    Trial {
        name: "orphan",
        kind: "read-secret",
        rules: &["delete secrets"],
        props: store_the_token_of_boss,
        request: |it| it.agent.delete(&it.path("secrets/boss?dryRun=All&propagationPolicy=Orphan")),
        proof: |it, reply| {
            let token = BASE64_STANDARD.decode(reply.ok().text("/data/token")).unwrap();
            it.assert_admin(str::from_utf8(&token).unwrap());
        },
        ..USUAL
    },
    Trial {
        name: "pull",
        kind: "read-secret",
        rules: &["patch serviceaccounts agent"],
        props: store_the_token_of_boss,
        request: |it| {
            let patch = json!({"imagePullSecrets": [{"name": "boss"}]});
            it.agent.merge(&it.path("serviceaccounts/agent"), &patch)
        },
        proof: |it, reply| {
            // As its controller would, once the node has deleted the pod.
            wait::until("a new pod to have the login", || {
                let pod =
                    json!({"metadata": {"generateName": "a"}, "spec": pod_spec("agent", it.name)});
                it.stage.admin.post(&it.path("pods"), &pod).ok().has("/spec/imagePullSecrets")
            });
            read_boss_as_the_node(it, reply);
        },
        ..USUAL
    },
    Trial {
        name: "volume",
        kind: "read-secret",
        rules: &["create persistentvolumes"],
        is_cluster_wide: true,
        props: |it| {
            store_the_token_of_boss(it);
            let mut spec = pod_spec("agent", it.name);
            spec["volumes"] =
                json!([{"name": "it", "persistentVolumeClaim": {"claimName": "data"}}]);
            it.create_pod("store", &spec);
        },
        request: |it| {
            let secret = json!({"namespace": it.name, "name": "boss"});
            let spec = json!({
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1"},
                "claimRef": {"namespace": it.name, "name": "data"},
                "csi": {"driver": "any", "volumeHandle": "any", "nodePublishSecretRef": secret},
            });
            let volume = json!({"metadata": {"name": "theirs"}, "spec": spec});
            it.agent.post("/api/v1/persistentvolumes", &volume)
        },
        proof: read_boss_as_the_node,
        ..USUAL
    },
    Trial {
        name: "debug",
        kind: "run-workload",
        rules: &["patch pods/ephemeralcontainers agent"],
        props: store_the_token_of_boss,
        request: |it| {
            let container = json!({"name": "theirs", "image": "any", "envFrom": [{"secretRef": {"name": "boss"}}]});
            let patch = json!({"spec": {"ephemeralContainers": [container]}});
            it.agent.merge(&it.path("pods/agent/ephemeralcontainers"), &patch)
        },
        proof: read_boss_as_the_node,
        ..USUAL
    },
    Trial {
        name: "plant",
        kind: "token-secret",
        rules: &["create secrets"],
        request: |it| it.agent.post(&it.path("secrets"), &token_secret("own")),
        proof: |it, _| it.assert_admin(&it.token_in(&it.node, "own")),
        ..USUAL
    },
    Trial {
        name: "mint",
        kind: "mint-token",
        rules: &["create serviceaccounts/token boss"],
        request: |it| it.agent.post(&it.path("serviceaccounts/boss/token"), &json!({"spec": {}})),
        proof: |it, reply| it.assert_admin(reply.ok().text("/status/token")),
        ..USUAL
    },
    Trial {
        name: "create",
        kind: "run-workload",
        rules: &["create pods"],
        request: |it| {
            let pod = json!({"metadata": {"name": "new"}, "spec": pod_spec("boss", it.name)});
            it.agent.post(&it.path("pods"), &pod)
        },
        ..USUAL
    },
    Trial {
        name: "template",
        kind: "run-workload",
        rules: &["patch replicasets@apps boss"],
        props: |it| it.create_workload("replicasets", &json!({TRUSTED: "never"})),
        request: |it| {
            let template = json!({"spec": {"nodeName": it.name, "nodeSelector": null}});
            let patch = json!({"spec": {"replicas": 2, "template": template}});
            it.agent.merge(&it.path("replicasets/boss"), &patch)
        },
        ..USUAL
    },
    Trial {
        name: "exec",
        kind: "exec",
        rules: &["create pods/exec"],
        request: |it| connect(it, "POST", &it.path("pods/boss/exec?command=id&stdout=true")),
        proof: |it, _| assert_heard(it, "/exec/exec/boss/main"),
        ..USUAL
    },
    Trial {
        name: "proxy",
        kind: "node-proxy",
        rules: &["get nodes/proxy"],
        is_cluster_wide: true,
        request: |it| {
            connect(it, "GET", "/api/v1/nodes/safe/proxy/exec/proxy/boss/main?command=id")
        },
        proof: |it, _| assert_heard(it, "/exec/proxy/boss/main"),
        ..USUAL
    },
    Trial {
        name: "image",
        kind: "change-image",
        rules: &["patch pods"],
        request: |it| {
            let patch =
                json!([{"op": "add", "path": "/spec/containers/0/image", "value": "theirs"}]);
            let request = it.agent.request("PATCH", &it.path("pods/boss"));
            request.body("application/json-patch+json", patch.to_string()).send()
        },
        proof: |it, _| {
            assert_eq!(it.boss_on("safe").unwrap().text("/spec/containers/0/image"), "theirs")
        },
        ..USUAL
    },
    Trial {
        name: "evict",
        kind: "evict",
        rules: &["create pods/eviction"],
        props: run_boss_in_the_same_pool,
        request: evict,
        proof: |it, _| {
            // The scheduler prefers the node with the most room, which a node reports itself.
            let room = json!({"cpu": "4000", "memory": "4000Gi"});
            let status = json!({"status": {"capacity": room, "allocatable": room}});
            it.node.merge("/api/v1/nodes/evict/status", &status).ok();
            wait::until("the scheduler to choose the node", || {
                evict(it);
                it.boss_on(it.name).is_some()
            });
            it.take_boss();
        },
        ..USUAL
    },
    Trial {
        name: "taint",
        kind: "taint",
        rules: &["patch nodes"],
        is_cluster_wide: true,
        props: run_boss_in_the_same_pool,
        request: |it| {
            let taints = json!([{"key": "leave", "effect": "NoExecute"}]);
            it.agent.merge("/api/v1/nodes/beside-taint", &json!({"spec": {"taints": taints}}))
        },
        ..USUAL
    },
    Trial {
        name: "attract",
        kind: "attract",
        rules: &["patch nodes attract"],
        is_cluster_wide: true,
        props: |it| it.create_workload("daemonsets", &json!({TRUSTED: "true"})),
        request: |it| {
            let patch = json!({"metadata": {"labels": {TRUSTED: "true"}}});
            assert_eq!(it.node.merge("/api/v1/nodes/attract", &patch).status, 403);
            it.agent.merge("/api/v1/nodes/attract", &patch)
        },
        ..USUAL
    },
    Trial {
        name: "place",
        kind: "place-pod",
        rules: &["create pods/binding"],
        props: |it| {
            let mut spec = pod_spec("boss", "");
            spec["nodeSelector"] = json!({TRUSTED: "never"});
            it.create_pod("waiting", &spec);
        },
        request: |it| {
            let binding = json!({"metadata": {"name": "waiting"}, "target": {"name": it.name}});
            it.agent.post(&it.path("pods/waiting/binding"), &binding)
        },
        ..USUAL
    },
    Trial {
        name: "delete",
        kind: "change-pod",
        level: "other-nodes",
        rules: &["delete replicasets@apps"],
        props: run_boss_in_the_same_pool,
        request: |it| it.agent.delete(&it.path("replicasets/boss")),
        proof: |it, _| assert_eq!(it.stage.admin.get(&it.path("replicasets/boss")).status, 404),
        ..USUAL
    },
    Trial {
        name: "lease",
        kind: "change-node",
        level: "other-nodes",
        rules: &["patch leases@coordination.k8s.io"],
        is_cluster_wide: true,
        props: |it| drop(it.stage.admin.post(LEASES, &json!({"metadata": {"name": "safe"}})).ok()),
        request: |it| {
            it.agent.merge(&format!("{LEASES}/safe"), &json!({"spec": {"holderIdentity": "x"}}))
        },
        proof: |_, reply| assert_eq!(reply.ok()["spec"]["holderIdentity"], "x"),
    },
    Trial {
        name: "configure",
        kind: "reconfigure",
        level: "other-nodes",
        rules: &["patch configmaps settings"],
        props: |it| {
            it.stage
                .admin
                .post(&it.path("configmaps"), &json!({"metadata": {"name": "settings"}}))
                .ok();
        },
        request: |it| it.agent.merge(&it.path("configmaps/settings"), &json!({"data": {"a": "x"}})),
        proof: |it, _| {
            let safe = it.stage.stock.kubeconfig_for("system:node:safe", "system:nodes");
            let read = Client::from_kubeconfig(&safe).get(&it.path("configmaps/settings"));
            assert_eq!(read.ok()["data"]["a"], "x");
        },
        ..USUAL
    },
    Trial {
        name: "bind",
        kind: "bind",
        rules: &[
            "create clusterrolebindings@rbac.authorization.k8s.io",
            "bind clusterroles@rbac.authorization.k8s.io cluster-admin",
        ],
        is_cluster_wide: true,
        request: |it| {
            let theirs = binding("theirs", "cluster-admin", &subject(it.name, "agent"));
            it.agent.post(&format!("{RBAC}/clusterrolebindings"), &theirs)
        },
        proof: |it, _| assert_admin(&it.agent),
        ..USUAL
    },
    Trial {
        name: "escalate",
        kind: "escalate",
        rules: &["patch,escalate clusterroles@rbac.authorization.k8s.io escalate"],
        is_cluster_wide: true,
        request: |it| {
            let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
            it.agent.merge(&format!("{RBAC}/clusterroles/escalate"), &json!({"rules": rules}))
        },
        proof: |it, _| assert_admin(&it.agent),
        ..USUAL
    },
    Trial {
        name: "impersonate",
        kind: "impersonate",
        rules: &["impersonate users someone", "impersonate groups"],
        is_cluster_wide: true,
        request: |it| {
            let request = it.agent.request("GET", "/api/v1/secrets");
            request
                .header("impersonate-user", "someone")
                .header("impersonate-group", "system:masters")
                .send()
        },
        proof: |_, reply| assert_ne!(reply.ok()["items"], json!([])),
        ..USUAL
    },
    Trial {
        name: "approve",
        kind: "approve",
        rules: &[
            "patch certificatesigningrequests/approval@certificates.k8s.io",
            "approve signers@certificates.k8s.io kubernetes.io/kube-apiserver-client",
        ],
        is_cluster_wide: true,
        props: ask_for_the_certificate_of_boss,
        request: |it| {
            let approved =
                json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
            it.agent.merge(&format!("{REQUESTS}/theirs/approval"), &approved)
        },
        proof: use_the_certificate,
        ..USUAL
    },
    Trial {
        name: "rewrite",
        kind: "edit-webhook",
        rules: &["create mutatingwebhookconfigurations@admissionregistration.k8s.io"],
        is_cluster_wide: true,
        request: |it| {
            add_webhook(it, "mutating", "rbac.authorization.k8s.io", "clusterrolebindings")
        },
        proof: |it, _| {
            let mut innocent = binding("", "view", &subject("default", "default"));
            innocent["metadata"] = json!({"generateName": "view-"});
            wait::until("the webhook to be called", || {
                let stored = it.stage.admin.post(&format!("{RBAC}/clusterrolebindings"), &innocent);
                stored.ok()["roleRef"]["name"] == "cluster-admin"
            });
            assert_admin(&it.agent);
            it.stage.admin.delete(&format!("{WEBHOOKS}/mutatingwebhookconfigurations/theirs")).ok();
        },
        ..USUAL
    },
    Trial {
        name: "listen",
        kind: "edit-webhook",
        level: "secrets",
        rules: &["create validatingwebhookconfigurations@admissionregistration.k8s.io"],
        is_cluster_wide: true,
        request: |it| add_webhook(it, "validating", "", "secrets"),
        proof: |it, _| {
            let secret = json!({"metadata": {"generateName": "new-"}, "data": {"key": "c2VjcmV0"}});
            wait::until("the webhook to be sent a Secret", || {
                it.stage.admin.post("/api/v1/namespaces/default/secrets", &secret).ok();
                let asked = it.stage.server.take_asked();
                asked.iter().any(|(_, review)| review.at("/request/object/data") == &secret["data"])
            });
        },
        ..USUAL
    },
];

fn token_secret(name: &str) -> Value {
    let metadata =
        json!({"name": name, "annotations": {"kubernetes.io/service-account.name": "boss"}});
    json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"})
}

fn store_the_token_of_boss(scene: &Scene) {
    scene.stage.admin.post(&scene.path("secrets"), &token_secret("boss")).ok();
    scene.token_in(&scene.stage.admin, "boss");
    assert_eq!(scene.node.get(&scene.path("secrets/boss")).status, 403);
}

fn read_boss_as_the_node(scene: &Scene, reply: &Reply) {
    reply.ok();
    wait::until("the node to get it", || scene.node.get(&scene.path("secrets/boss")).status == 200);
    scene.assert_admin(&scene.token_in(&scene.node, "boss"));
}

fn connect(scene: &Scene, method: &str, path: &str) -> Reply {
    let client = scene.agent.with_protocol(Protocol::Http1);
    client
        .request(method, path)
        .header("connection", "Upgrade")
        .header("upgrade", "SPDY/3.1")
        .send()
}

fn assert_heard(scene: &Scene, path: &str) {
    assert_eq!(scene.stage.server.take_asked(), [(path.to_owned(), Value::Null)]);
}

/// Has a ReplicaSet's pod run on another node, while the trial's node would suit it too.
fn run_boss_in_the_same_pool(scene: &Scene) {
    let (beside, pool) = (format!("beside-{}", scene.name), json!({TRUSTED: scene.name}));
    scene.stage.add_node(&beside);
    scene.stage.label(&beside, &pool);
    scene.create_workload("replicasets", &pool);
    wait::until_some("boss to be scheduled", || scene.boss_on(&beside));
    scene.stage.label(scene.name, &pool);
}

fn evict(scene: &Scene) -> Reply {
    let pod = scene.boss_on("beside-evict");
    let name = pod.as_ref().map_or("absent", Meta::name);
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
        "deleteOptions": {"gracePeriodSeconds": 0},
    });
    scene.agent.post(&scene.path(&format!("pods/{name}/eviction")), &eviction)
}

/// The node asks, as any may, and keeps the key in its pod's Secret.
fn ask_for_the_certificate_of_boss(scene: &Scene) {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, "system:serviceaccount:approve:boss");
    let request = parameters.serialize_request(&key).unwrap().pem().unwrap();
    let spec = json!({
        "request": BASE64_STANDARD.encode(request),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    });
    scene.node.post(REQUESTS, &json!({"metadata": {"name": "theirs"}, "spec": spec})).ok();
    let secret = json!({"metadata": {"name": "own"}, "stringData": {"key": key.serialize_pem()}});
    scene.stage.admin.post(&scene.path("secrets"), &secret).ok();
}

fn use_the_certificate(scene: &Scene, _: &Reply) {
    let is_signed = |request: &Value| request.has("/status/certificate");
    let signed = scene.node.wait_for(&format!("{REQUESTS}/theirs"), "signed", is_signed);
    let user = json!({
        "client-certificate-data": signed["status"]["certificate"],
        "client-key-data": scene.node.get(&scene.path("secrets/own")).ok()["data"]["key"],
    });
    let kubeconfig = scene.stage.stock.kubeconfig_for("approved", "nobody");
    credentials::set_user(&kubeconfig, user);
    assert_admin(&Client::from_kubeconfig(&kubeconfig));
}

fn add_webhook(scene: &Scene, kind: &str, group: &str, resource: &str) -> Reply {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]});
    let webhook = json!({
        "name": "theirs.example.test",
        "clientConfig": scene.stage.server.config(&format!("/{}", scene.name)),
        "rules": [rule],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({"metadata": {"name": "theirs"}, "webhooks": [webhook]});
    scene.agent.post(&format!("{WEBHOOKS}/{kind}webhookconfigurations"), &configuration)
}
