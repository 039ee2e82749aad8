//! `up --apply`.

use std::fs;

use objects::meta::Meta;
use serde_json::json;
use testkit::cluster::Cluster;
use testkit::process::Signal;
use testkit::{isolation, need};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, assert_says, refusal};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: b}\n";

/// A cluster, not yet started, that applies a folder with these files.
fn applying(files: &[(&str, &str)], flags: &[&str]) -> (Cluster, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let flags = [&["--apply", folder.path().to_str().unwrap()], flags].concat();
    (Cluster::new(BULKHEAD, &flags), folder)
}

#[test]
fn broken_manifest_is_named_with_its_line_before_anything_starts() {
    need!(isolation::enter());
    let second = |document: &str| format!("{MAP}---\n{document}\n");
    let pod = |rest: &str| second(&format!("apiVersion: v1\nkind: Pod\n{rest}"));
    for (text, expected) in [
        (second("kind: Pod\nname: a: b"), &["b.yaml:7: "][..]),
        (second("kind:\u{a0}Pod\nname: a"), &["b.yaml:7: ", "line 6 has a no-break space"]),
        (second("just words"), &["b.yaml:6: ", "expected an object"]),
        (second("kind: Pod"), &["b.yaml:6: ", "has no apiVersion"]),
        (pod("metadata: {generateName: a-}"), &["b.yaml:6: ", "has no metadata.name"]),
        (pod("metadata: {name: 123}"), &["b.yaml:6: ", "in quotes"]),
        (pod("metadata: {name: a}\nspec: {containerz: []}"), &["b.yaml:6: ", "spec.containerz"]),
        (pod("metadata: {name: a}\nspec: {containers: 3}"), &["b.yaml:6: ", "spec.containers"]),
        (pod("metadata: {name: a}\nspec: {}"), &["b.yaml:6: Pod a: spec.containers: Required"]),
        (MAP.replace("ConfigMap", "Deployment"), &["b.yaml:1: ", "write apiVersion: apps/v1"]),
        (MAP.replace("a: b", "a: c"), &["b.yaml:1: ", "differs from its copy in", "a.yaml:1"]),
    ] {
        let (cluster, _folder) = applying(&[("a.yaml", MAP), ("b.yaml", &text)], &["--no-node"]);
        assert_says(&refusal(&mut cluster.command()), expected);
        assert!(!cluster.data_dir().exists());
    }
}

#[test]
fn path_with_nothing_to_apply_is_refused() {
    need!(isolation::enter());
    for (name, expected) in [("notes.txt", "holds no .yaml"), ("a.yaml", "holds no object")] {
        let (cluster, folder) = applying(&[(name, "# nothing\n")], &["--no-node"]);
        assert_says(&refusal(&mut cluster.command()), &[expected]);
        drop(folder);
        assert_says(&refusal(&mut cluster.command()), &["cannot read", "No such file"]);
    }
}

#[test]
fn control_characters_in_a_manifest_do_not_reach_the_terminal() {
    need!(isolation::enter());
    let text = MAP.replace("settings", r#""evil\e[2J\nerror: forged""#);
    let (cluster, _folder) = applying(&[("a\x1b[31m.yaml", &text)], &["--no-node"]);
    let line = refusal(&mut cluster.command());
    assert_says(&line, &["a[31m.yaml:1", "evil[2J error: forged"]);
    assert!(!line.trim_end().contains(char::is_control));
}

#[test]
fn namespaces_and_definitions_go_first_and_a_second_run_changes_nothing() {
    need!(isolation::enter());
    let users = "
apiVersion: shop.example/v1
kind: Basket
metadata: {name: mine, namespace: shop}
apples: 3
---
apiVersion: v1
kind: Service
metadata: {name: till, namespace: shop}
spec: {ports: [{port: 80}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: 'odd name?#', namespace: ignored}
";
    let definition = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baskets.shop.example}
spec:
  group: shop.example
  scope: Namespaced
  names: {kind: Basket, plural: baskets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {apples: {type: integer}}}}
";
    let namespace = r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}"#;
    let files = [
        ("a.yaml", users),
        ("b.YML", definition),
        ("c.json", namespace),
        ("d.json", namespace),
        ("._a.yaml", "\0"),
        ("README.md", "words"),
    ];
    let (mut cluster, _folder) = applying(&files, &["--no-node"]);
    let [first, second] = [(); 2].map(|()| {
        cluster.up();
        assert_eq!(cluster.process().wait_for_line("Applied"), "Applied 6 objects.");
        let objects = [
            "/apis/shop.example/v1/namespaces/shop/baskets/mine",
            "/api/v1/namespaces/shop/services/till",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/odd%20name%3F%23",
        ];
        let objects = objects.map(|path| cluster.admin().get(path).ok());
        cluster.stop(Signal::TERM);
        objects
    });
    assert_eq!(first[0]["apples"], 3);
    assert_eq!(first, second);
}

#[test]
fn edited_file_wins_and_what_others_added_stays() {
    need!(isolation::enter());
    let (mut cluster, folder) = applying(&[("a.yaml", MAP)], &["--no-node"]);
    let path = "/api/v1/namespaces/default/configmaps/settings";
    cluster.up();
    cluster.process().wait_for_line("Applied 1 object.");
    cluster.admin().merge(path, &json!({"data": {"a": "theirs", "added": "theirs"}})).ok();
    cluster.stop(Signal::TERM);
    fs::write(folder.path().join("a.yaml"), MAP.replace("a: b", "a: edited")).unwrap();
    cluster.up();
    cluster.process().wait_for_line("Applied 1 object.");
    assert_eq!(cluster.admin().get(path).ok()["data"], json!({"a": "edited", "added": "theirs"}));
}

#[test]
fn object_that_the_server_refuses_is_named_and_the_rest_goes_on() {
    need!(isolation::enter());
    let homeless = MAP.replace("name: settings", "name: lost, namespace: absent");
    let text = format!("{homeless}---\n{MAP}");
    let (mut cluster, _folder) = applying(&[("a.yaml", &text)], &["--no-node"]);
    cluster.up();
    cluster.process().wait_for_line("Applied only 1 of 2 objects.");
    assert_says(&cluster.process().stderr(), &["a.yaml:1: not applied", "absent"]);
    let stored = cluster.admin().get("/api/v1/namespaces/default/configmaps/settings").ok();
    assert_eq!(stored.text("/data/a"), "b");
}

#[test]
fn each_pod_that_does_not_run_is_told_with_the_reason() {
    let busybox = need!(Busybox::in_isolation());
    let pod = |name: &str, pointer: &str, value| {
        let container = json!({"name": "main", "image": busybox.image, "command": ["true"]});
        let spec = json!({"containers": [container], "restartPolicy": "Never", "nodeSelector": {}, "volumes": []});
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        *pod.pointer_mut(pointer).unwrap() = value;
        pod.to_string()
    };
    let pods = [
        pod("failing", "/spec/containers/0/command", json!(["no-such-program"])),
        pod("imageless", "/spec/containers/0/image", json!(format!("{}-absent", busybox.image))),
        pod("picky", "/spec/nodeSelector", json!({"disk": "fast"})),
        busybox.pod("secretless", "absent", "true").to_string(),
    ];
    let (mut cluster, _folder) = applying(&[("pods.json", &pods.join("\n"))], &[]);
    cluster.up();
    for (name, expected) in [
        ("failing", ["is not running", "no-such-program"]),
        ("imageless", ["is not running", "1-absent"]),
        ("picky", ["is not running", "Unschedulable"]),
        ("secretless", ["is not running", "absent"]),
    ] {
        assert_says(&cluster.process().wait_for_line(&format!("Pod default/{name} ")), &expected);
    }
}
