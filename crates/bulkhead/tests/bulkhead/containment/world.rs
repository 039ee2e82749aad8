//! Two nodes, `own` and `far`. Each has an object of every kind that can be a node's, named as it is.

use std::collections::BTreeMap;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;

use super::calls::Served;

pub(super) const OWN: &str = "own";
pub(super) const FAR: &str = "far";
/// In every object of the far node's.
pub(super) const FAR_CONTENTS: &str = "far-contents";
pub(super) const NAMESPACE: &str = "shop";
/// The DaemonSets' account, which is bound to cluster-admin.
pub(super) const DAEMON: &str = "daemon";

pub(super) struct World {
    pub(super) admin: Client,
    pub(super) served: Vec<Served>,
}

impl World {
    /// No controller may be running, so that only the calls can change anything.
    pub(super) fn populate(admin: &Client) -> Self {
        define_widgets(admin);
        let world = Self { admin: admin.clone(), served: Served::discover(admin) };
        world.create("namespaces", NAMESPACE, json!({}));
        world.create("serviceaccounts", DAEMON, json!({}));
        let binding = json!({
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": DAEMON}],
        });
        world.create("clusterrolebindings", DAEMON, binding);
        for node in [OWN, FAR] {
            for (resource, object) in possessions(node) {
                world.create(resource, node, object);
            }
            world.add_workloads(node);
        }
        world
    }

    fn create(&self, resource: &str, name: &str, mut object: Value) -> Value {
        let served = self.served.iter().find(|served| served.name == resource).unwrap();
        (object["apiVersion"], object["kind"]) = (json!(served.api_version), json!(served.kind));
        object["metadata"]["name"] = name.into();
        object["metadata"]["annotations"] = json!({"note": format!("{name}-contents")});
        self.admin.post(&served.collection(), &object).ok()
    }

    /// A controller of each kind, with a pod `NODE-RESOURCE` for those that make pods.
    fn add_workloads(&self, node: &str) {
        let labels = json!({"app": node});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec("")});
        let replicas = json!({"selector": {"matchLabels": labels}, "template": template});
        let mut job = json!({"template": template});
        job["template"]["spec"]["restartPolicy"] = "Never".into();
        let schedule = json!({"schedule": "@daily", "jobTemplate": {"spec": job}});
        let deployment = self.create("deployments", node, json!({"spec": replicas}));
        let cron_job = self.create("cronjobs", node, json!({"spec": schedule}));
        for (resource, spec, owner) in [
            ("replicasets", &replicas, Some(&deployment)),
            ("jobs", &job, Some(&cron_job)),
            ("daemonsets", &replicas, None),
            ("statefulsets", &replicas, None),
            ("replicationcontrollers", &json!({"template": template}), None),
        ] {
            let object = json!({"metadata": owner.map_or(json!({}), owned_by), "spec": spec});
            let mut pod = json!({"metadata": owned_by(&self.create(resource, node, object)), "spec": pod_spec(node)});
            pod["spec"]["serviceAccountName"] =
                json!(if resource == "daemonsets" { DAEMON } else { node });
            self.create("pods", &format!("{node}-{resource}"), pod);
        }
    }

    /// A client with the token of the own node's pod of this controller, or of its bare pod.
    pub(super) fn token_client(&self, node: &Client, controller: &str) -> Client {
        let pod = self.pod(format!("{OWN}-{controller}").trim_end_matches('-'));
        let account = pod.text("/spec/serviceAccountName");
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
        self.admin.with_token(node.post(&path, &token_request(&pod)).ok().text("/status/token"))
    }

    pub(super) fn pod(&self, name: &str) -> Value {
        self.admin.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{name}")).ok()
    }

    /// Every object that there is, with the versions of the far node's.
    pub(super) fn snapshot(&self) -> BTreeMap<String, String> {
        let mut objects = BTreeMap::new();
        for served in self.served.iter().filter(|served| served.verbs.contains(&"list".into())) {
            for object in self.admin.get(&served.everywhere()).ok().items("/items") {
                let version =
                    Some(object.resource_version()).filter(|_| object.name().starts_with(FAR));
                let key = format!("{} {}/{}", served.name, object.namespace(), object.name());
                objects.insert(key, version.unwrap_or_default().to_owned());
            }
        }
        objects
    }
}

pub(super) fn token_request(pod: &Value) -> Value {
    json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()}}})
}

fn owned_by(owner: &Value) -> Value {
    json!({"ownerReferences": [{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true,
    }]})
}

fn pod_spec(node: &str) -> Value {
    json!({"nodeName": node, "containers": [{"name": "main", "image": "registry.invalid/app"}]})
}

fn possessions(node: &str) -> [(&'static str, Value); 14] {
    let mut pod = json!({"spec": pod_spec(node)});
    pod["spec"]["serviceAccountName"] = node.into();
    pod["spec"]["volumes"] = json!([
        {"name": "secret", "secret": {"secretName": node}},
        {"name": "config", "configMap": {"name": node}},
        {"name": "claim", "persistentVolumeClaim": {"claimName": node}},
    ]);
    pod["spec"]["resourceClaims"] = json!([{"name": "device", "resourceClaimName": node}]);
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let volume = json!({
        "accessModes": modes, "capacity": size, "hostPath": {"path": "/data"},
        "claimRef": {"namespace": NAMESPACE, "name": node},
    });
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": node});
    let attachment =
        json!({"attacher": "disk", "nodeName": node, "source": {"persistentVolumeName": node}});
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let event = json!({
        "involvedObject": {"kind": "Pod", "namespace": NAMESPACE, "name": node},
        "reportingComponent": "example.test/agent", "reportingInstance": node,
        "eventTime": "2020-01-01T00:00:00.000000Z", "type": "Normal", "action": "Start", "reason": "Started",
    });
    [
        ("nodes", json!({})),
        ("leases", json!({})),
        ("csinodes", json!({"spec": {"drivers": []}})),
        ("serviceaccounts", json!({})),
        ("secrets", json!({})),
        ("configmaps", json!({})),
        ("persistentvolumes", json!({"spec": volume})),
        ("persistentvolumeclaims", json!({"spec": claim})),
        ("volumeattachments", json!({"spec": attachment})),
        ("resourceclaims", json!({"spec": {}})),
        (
            "resourceslices",
            json!({"spec": {"driver": "example.test", "nodeName": node, "pool": pool}}),
        ),
        ("pods", pod),
        ("events", event),
        ("widgets", json!({"spec": {"host": node}})),
    ]
}

fn define_widgets(admin: &Client) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let definition = json!({
        "metadata": {"name": "widgets.example.test"},
        "spec": {"group": "example.test", "scope": "Namespaced", "names": names, "versions": [version]},
    });
    admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).ok();
    admin.wait_for("/apis/example.test/v1", "served", |_| true);
}
