//! A pod has its Secret, its node has no other, and no disk has either.

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use serde_json::json;
use testkit::client::Client;
use testkit::cluster::{Cluster, NODE};
use testkit::process::Signal;
use testkit::{need, wait};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, PODS, SECRETS, create_secret, files_on_disk, wait_for_log};

#[test]
fn container_reads_its_secret_from_a_read_only_tmpfs() {
    let busybox = need!(Busybox::in_isolation());
    let cluster = Cluster::start(BULKHEAD, &[]);
    let admin = cluster.admin();
    create_secret(&admin, "own", "hunter2");
    let script = "cat /secret/key; echo; grep ' /secret ' /proc/mounts | cut -d' ' -f3,4 | \
        cut -d, -f1; touch /secret/new 2>&1; echo done";
    admin.post(PODS, &busybox.pod("reader", "own", script)).ok();
    let log = wait_for_log(&admin, "reader", "done");
    assert_eq!(log, "hunter2\ntmpfs ro\ntouch: /secret/new: Read-only file system\ndone\n");
}

#[test]
fn agents_certificate_reads_its_own_pods_and_their_secret_only_while_they_run() {
    let busybox = need!(Busybox::in_isolation());
    let cluster = Cluster::start(BULKHEAD, &[]);
    let (admin, node) = (cluster.admin(), Client::from_kubeconfig(&cluster.node_kubeconfig()));
    let review = node.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &json!({})).ok();
    assert_eq!(review.text("/status/userInfo/username"), format!("system:node:{NODE}"));
    assert!(review.texts("/status/userInfo/groups").eq(["system:nodes", "system:authenticated"]));

    let (own, other) = (format!("{SECRETS}/own"), format!("{SECRETS}/other"));
    create_secret(&admin, "own", "value");
    create_secret(&admin, "other", "value");
    let mut elsewhere = busybox.pod("elsewhere", "other", "true");
    elsewhere["spec"]["nodeName"] = json!("another-node");
    admin.post(PODS, &elsewhere).ok();
    assert_eq!(node.get(&own).status, 403);

    admin.post(PODS, &busybox.pod("here", "own", "true")).ok();
    cluster.wait_for_pod("default", "here");
    assert_eq!(node.get(&own).ok()["data"]["key"], "dmFsdWU=");
    let pods = node.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName={NODE}")).ok();
    assert!(pods.items("/items").iter().map(Meta::name).eq(["here"]));
    let foreign =
        [&*other, SECRETS, "/api/v1/pods", "/api/v1/pods?watch=1", &format!("{PODS}/elsewhere")];
    for path in foreign {
        assert_eq!(node.get(path).status, 403, "{path}");
    }

    admin.delete(&format!("{PODS}/here")).ok();
    wait::until("the pod to go", || admin.get(&format!("{PODS}/here")).status == 404);
    assert_eq!(node.get(&own).status, 403);
}

#[test]
fn secrets_value_is_in_no_file_on_the_disk_and_in_no_log() {
    const HIDDEN: &str = "a-value-that-must-stay-off-the-disk!";
    const PLAIN: &str = "a-value-that-is-stored-as-it-is";
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &["--log=trace"]);
    let (admin, kubectl) = (cluster.admin(), need!(cluster.kubectl()));
    // kubectl apply also copies the value into an annotation.
    for (kind, field, value) in [("Secret", "stringData", HIDDEN), ("ConfigMap", "data", PLAIN)] {
        let metadata = json!({"name": "own"});
        let object =
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {"key": value}});
        kubectl.apply(&object.to_string());
    }
    let mut pod =
        busybox.pod("reader", "own", r#"[ "$key" = "$(cat /secret/key)" ] && echo ${#key}"#);
    pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "own"}}]);
    admin.post(PODS, &pod).ok();
    wait_for_log(&admin, "reader", &HIDDEN.len().to_string());

    let assert_hidden = |cluster: &mut Cluster| {
        let mut files = files_on_disk(&cluster.data_dir());
        files.insert("the log".into(), cluster.process().stderr().into());
        let holders = |value: &str| {
            let holds = |contents: &[u8]| String::from_utf8_lossy(contents).contains(value);
            Vec::from_iter(files.iter().filter(|file| holds(file.1)).map(|file| file.0.clone()))
        };
        assert_ne!(holders(PLAIN).len(), 0, "the search finds what is there");
        for form in [HIDDEN, &BASE64_STANDARD.encode(HIDDEN)] {
            assert_eq!(holders(form), Vec::<std::path::PathBuf>::new());
        }
    };
    assert_hidden(&mut cluster);
    cluster.stop(Signal::INT);
    assert_hidden(&mut cluster);
}

// containerd writes variables to its disk, which `pods::containerd` shows.
testkit::also_on_containerd!(container_reads_its_secret_from_a_read_only_tmpfs);
