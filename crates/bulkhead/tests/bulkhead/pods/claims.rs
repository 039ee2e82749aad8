//! Data that outlives its pod.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use objects::meta::Meta;
use rustix::process::kill_process;
use serde_json::{Value, json};
use testkit::cluster::NODE;
use testkit::process::Signal;
use testkit::{need, wait};

use super::{DEFAULT, IDLE, Node};
use crate::fixtures::{PODS, assert_says, client_command, succeed};

const VOLUMES: &str = "/api/v1/persistentvolumes";
const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";

fn claim(name: &str, mode: &str) -> Value {
    let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn claim_path(name: &str) -> String {
    format!("{DEFAULT}/persistentvolumeclaims/{name}")
}

/// The spec of a pod that has the claim at `/data`.
fn using(claim: &str) -> Value {
    json!({
        "restartPolicy": "Never",
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        "app": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
    })
}

fn wait_for_starts(folder: &Path, count: usize) {
    let starts = || fs::read_to_string(folder.join("starts")).unwrap_or_default().lines().count();
    wait::until(&format!("start {count} to be noted"), || starts() == count);
}

impl Node {
    fn create_claim(&self, claim: &Value) {
        self.admin.post(&format!("{DEFAULT}/persistentvolumeclaims"), claim).ok();
    }

    /// The volume of a claim of the default class, and the folder that has its data.
    fn folder_of(&self, claim: &str) -> (String, PathBuf) {
        let claim =
            self.admin.wait_for(&claim_path(claim), "bound", |it| it.has("/spec/volumeName"));
        let name = claim.text("/spec/volumeName");
        let folder = self.cluster.data_dir().join("node/volumes").join(name).join("data");
        (format!("{VOLUMES}/{name}"), folder)
    }

    /// The StatefulSet `db`, whose one pod adds a line to `starts` in its volume.
    fn run_database(&self) -> (String, PathBuf) {
        let mounts = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let container = self.container("app", &format!("echo >>/data/starts; {IDLE}"), mounts);
        let labels = json!({"app": "db"});
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": [claim("data", "ReadWriteOnce")],
        });
        self.admin.post(SETS, &json!({"metadata": {"name": "db"}, "spec": spec})).ok();
        self.folder_of("data-db-0")
    }
}

#[test]
fn a_stateful_sets_data_stays_until_its_claim_is_deleted() {
    let mut node = need!(Node::start());
    let (volume, folder) = node.run_database();
    wait_for_starts(&folder, 1);
    node.pod("db-0").delete(1);
    wait_for_starts(&folder, 2);
    node.restart(Signal::INT, &[]);
    wait_for_starts(&folder, 3);

    // After a reboot, the pod needs no server to find its volume.
    node.pod("db-0").wait_for("/containerStatuses/0/ready", true);
    node.cluster.stop(Signal::INT);
    let (mut agent, orders) = node.separate_agent();
    wait_for_starts(&folder, 4);
    drop(orders);
    agent.finish();
    node.up(&[]);

    // A restore makes the server forget a claim, but the node keeps its data.
    succeed(&mut client_command(&node.cluster, &["backup", "earlier"]));
    node.create_claim(&claim("later", "ReadWriteOnce"));
    node.run("later", "echo >>/data/starts", using("later")).output();
    let (_, forgotten) = node.folder_of("later");
    node.cluster.stop(Signal::TERM);
    let data_dir = node.cluster.data_dir();
    let restore = ["restore", "earlier", "--data-dir", data_dir.to_str().unwrap()];
    succeed(&mut client_command(&node.cluster, &restore));
    node.up(&[]);
    assert_eq!(node.admin.get(&claim_path("later")).status, 404);

    node.admin.delete(&format!("{SETS}/db")).ok();
    wait::until("the pod to go", || node.admin.get(&format!("{PODS}/db-0")).status == 404);
    wait_for_starts(&folder, 4);
    node.admin.delete(&claim_path("data-db-0")).ok();
    wait::until("the volume to go", || node.admin.get(&volume).status == 404);
    assert!(!folder.parent().unwrap().exists());
    wait_for_starts(&forgotten, 1);
    assert_says(&fs::read_to_string(forgotten.with_file_name("claim.json")).unwrap(), &["later"]);
}

#[test]
fn a_revoked_nodes_claim_waits_for_its_folder_and_takes_no_empty_one_for_it() {
    let mut node = need!(Node::start());
    let (volume, folder) = node.run_database();
    wait_for_starts(&folder, 1);
    succeed(&mut client_command(&node.cluster, &["revoke", NODE]));
    let is_waiting = |pod: &Value| pod.text("/status/conditions/0/reason") == "Unschedulable";
    node.admin.wait_for(&format!("{PODS}/db-0"), "waiting for the node", is_waiting);

    // The name returns, first with another disk and then with its own.
    let store = node.cluster.data_dir().join("node/volumes");
    let [own, other] = ["own", "other"].map(|name| node.cluster.scratch().join(name));
    node.cluster.stop(Signal::INT);
    fs::rename(&store, &own).unwrap();
    node.up(&[]);
    node.pod("db-0").wait_for_message("FailedMount", "on another machine of this name");
    assert!(!folder.exists());
    node.cluster.stop(Signal::INT);
    fs::rename(&store, other).unwrap();
    fs::rename(&own, &store).unwrap();
    node.up(&[]);
    wait_for_starts(&folder, 2);

    // Deleting the claim and the pod is the way to move on without it.
    node.admin.merge(&volume, &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    node.admin.delete(&claim_path("data-db-0")).ok();
    node.pod("db-0").delete(1);
    node.admin.wait_for(&volume, "Released", |it| it["status"]["phase"] == "Released");
    wait_for_starts(&node.folder_of("data-db-0").1, 1);
    wait_for_starts(&folder, 2);
}

#[test]
fn a_released_volume_that_is_retained_while_its_node_is_away_keeps_its_data() {
    let node = need!(Node::start());
    let names = ["saved", "spent"];
    let pods = names.map(|name| {
        node.create_claim(&claim(name, "ReadWriteOnce"));
        node.run(name, "echo >>/data/starts", using(name))
    });
    for pod in pods {
        pod.output();
        pod.delete(1);
        pod.wait_until_gone();
    }
    let [(saved, kept), (spent, gone)] = names.map(|name| node.folder_of(name));
    let release = |claim: &str, volume: &str| {
        node.admin.delete(&claim_path(claim)).ok();
        node.admin.wait_for(volume, "Released", |it| it["status"]["phase"] == "Released");
    };

    // The agent hears of all this in order, and so of the second volume last.
    let agents = node.cluster.agents();
    agents.iter().for_each(|agent| kill_process(*agent, Signal::STOP).unwrap());
    release("saved", &saved);
    node.admin.merge(&saved, &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    release("spent", &spent);
    agents.iter().for_each(|agent| kill_process(*agent, Signal::CONT).unwrap());
    wait::until("the other volume to go", || node.admin.get(&spent).status == 404);
    assert!(kept.join("starts").exists() && !gone.exists());

    // Set aside for a name, it goes to that claim alone.
    let heir = json!({"name": "heir", "uid": null});
    node.admin.merge(&saved, &json!({"spec": {"claimRef": heir}})).ok();
    node.create_claim(&claim("heir", "ReadWriteOnce"));
    node.run("heir", "echo >>/data/starts", using("heir")).output();
    wait_for_starts(&kept, 2);
}

#[test]
fn claims_are_mounted_as_their_pods_ask() {
    let node = need!(Node::start());
    for source in ["local", "hostPath"] {
        let (name, path) = (source.to_lowercase(), node.cluster.scratch().join(source));
        fs::create_dir_all(path.join("part")).unwrap();
        fs::write(path.join("part/file"), "given\n").unwrap();
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]});
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, source: {"path": path},
            "claimRef": {"namespace": "default", "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        node.admin.post(VOLUMES, &json!({"metadata": {"name": name}, "spec": spec})).ok();
        node.create_claim(&claim(&name, "ReadWriteOnce"));
        let mut spec = using(&name);
        spec["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 2000});
        spec["app"]["volumeMounts"][0]["subPath"] = "part".into();
        let output = node.run(&name, "echo more >>/data/file; cat /data/file", spec).output();
        let is_shared = source == "local";
        assert_eq!(output.contains("given\nmore"), is_shared, "{output}");
        assert_eq!(path.metadata().unwrap().gid() == 2000, is_shared);
    }
    let mut spec = using("local");
    spec["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into();
    let output = node.run("reader", "touch /data/new; cat /data/part/file", spec).output();
    assert_says(&output, &["Read-only file system", "given"]);

    let mut spec = using("");
    let template = json!({"spec": claim("", "ReadWriteOnce")["spec"]});
    spec["volumes"] = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]);
    let brief = node.run("brief", "echo >/data/starts", spec);
    let (_, folder) = node.folder_of("brief-data");
    wait_for_starts(&folder, 1);
    brief.delete(1);
    wait::until("the folder to go", || !folder.exists());

    // The node holds to ReadWriteOncePod also for a pod that no scheduler has seen.
    node.create_claim(&claim("single", "ReadWriteOncePod"));
    let first = node.run("first", IDLE, using("single"));
    first.wait_for("/phase", "Running");
    let mut spec = using("single");
    spec["nodeName"] = NODE.into();
    let second = node.run("second", "true", spec);
    second.wait_for_message("FailedMount", "another pod has it");
    first.delete(1);
    second.output();
}

testkit::also_on_containerd!(
    a_stateful_sets_data_stays_until_its_claim_is_deleted,
    a_revoked_nodes_claim_waits_for_its_folder_and_takes_no_empty_one_for_it,
    a_released_volume_that_is_retained_while_its_node_is_away_keeps_its_data,
    claims_are_mounted_as_their_pods_ask,
);
