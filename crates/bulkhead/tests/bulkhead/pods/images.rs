use std::fs;
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::registry::{Access, Image, Layer, PASSWORD, Registry, USERNAME};
use testkit::{need, wait};

use super::{DEFAULT, Node, files_holding};
use crate::fixtures::SECRETS;

fn docker_config(registry: &Registry, password: &str) -> String {
    let login = json!({"username": USERNAME, "password": password});
    json!({"auths": {registry.address().to_string(): login}}).to_string()
}

#[test]
fn a_pull_secret_serves_its_own_pod_and_no_other() {
    let node = need!(Node::start());
    let registry = Registry::start(Access::Token);
    let mut private = need!(Image::busybox());
    private.config["Env"] = json!(["PATH=/bin", "EDITION=private"]);
    let image = registry.push("private:1", &private);
    for (name, password) in [("stale", "wrong"), ("login", PASSWORD)] {
        let secret = json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": docker_config(&registry, password)},
        });
        node.admin.post(SECRETS, &secret).ok();
    }
    let spec = |secrets: Value| json!({"restartPolicy": "Never", "imagePullSecrets": secrets, "app": {"image": image}});

    let secrets = json!([{"name": "absent"}, {"name": "stale"}, {"name": "login"}]);
    assert_eq!(node.run("entitled", "echo $EDITION", spec(secrets)).output(), "private\n");

    let account = json!({"metadata": {"name": "puller"}, "imagePullSecrets": [{"name": "login"}]});
    node.admin.post(&format!("{DEFAULT}/serviceaccounts"), &account).ok();
    let app = json!({"image": image, "imagePullPolicy": "Never"});
    let by_account = json!({"restartPolicy": "Never", "serviceAccountName": "puller", "app": app});
    assert_eq!(node.run("by-account", "echo $EDITION", by_account).output(), "private\n");

    let by_digest = format!("{}/private@{}", registry.address(), private.manifest().digest);
    let strangers = [
        ("same-tag", &image, "IfNotPresent", "refused access"),
        ("by-digest", &by_digest, "IfNotPresent", "refused access"),
        ("other-tag", &registry.push("private:2", &private), "IfNotPresent", "refused access"),
        ("never", &image, "Never", "not on the node for this pod"),
        ("never-by-digest", &by_digest, "Never", "not on the node for this pod"),
    ]
    .map(|(name, image, policy, reason)| {
        let mut spec = spec(json!([{"name": "stale"}]));
        spec["app"] = json!({"image": image, "imagePullPolicy": policy});
        (node.run(name, "true", spec), reason)
    });
    let bare = node.run("bare", "true", spec(json!([])));
    bare.wait_until_waiting("ImagePullBackOff");
    for (pod, reason) in strangers {
        assert!(pod.wait_for_event("Failed", 1).contains(reason), "{}", pod.name);
    }
    for login in [PASSWORD.to_owned(), BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}"))] {
        let of_runtime = node.cluster.containerd().map(|it| [it.root(), it.state()]);
        for folder in of_runtime.into_iter().flatten().chain([node.cluster.scratch().into()]) {
            assert_eq!(files_holding(&folder, &login), [] as [std::path::PathBuf; 0]);
        }
        assert!(!node.cluster.containerd().is_some_and(|it| it.log().contains(&login)));
    }
}

#[test]
fn the_nodes_own_login_serves_every_pod_and_images_go_when_none_uses_them() {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, r#"{"auths": {}}"#).unwrap();
    let flags = ["--image-maximum-gc-age=2", "--docker-config", config.path().to_str().unwrap()];
    let node = need!(Node::start_with(&flags));
    let registry = Registry::start(Access::Basic);
    fs::write(&config, docker_config(&registry, PASSWORD)).unwrap();
    let run = |name, image: &Image| {
        let app = json!({"image": registry.push(name, image)});
        node.run(name, "echo pulled", json!({"restartPolicy": "Never", "app": app}))
    };
    let (silent, slow) = (TcpListener::bind("127.0.0.1:0").unwrap(), Layer::files(&[("a", "")]));
    let path = format!("/v2/slow/blobs/{}", slow.blob.digest);
    registry.redirect(&path, &format!("http://{}/", silent.local_addr().unwrap()));
    let stalled = run("slow", &Image::new(vec![slow.clone()]));

    assert_eq!(run("private", &need!(Image::busybox())).output(), "pulled\n");
    if let Some(containerd) = node.cluster.containerd() {
        // CRI tells nothing of a pull's progress.
        let has_image = || containerd.ctr(&["images", "list", "--quiet"]).contains("/private");
        return wait::until("the image to go", || !has_image());
    }
    let progress = format!(": 0 of {} bytes (0%)", slow.blob.bytes.len());
    assert!(stalled.wait_for_event("PullProgress", 1).ends_with(&progress));
    let layers = node.cluster.data_dir().join("node/runtime/layers");
    wait::until("the image to go", || fs::read_dir(&layers).unwrap().next().is_none());
}

#[test]
fn the_pull_policy_decides_whether_the_registry_is_asked() {
    let node = need!(Node::start());
    let run = |name, policy| {
        node.run(
            name,
            "true",
            json!({"restartPolicy": "Never", "app": {"imagePullPolicy": policy}}),
        )
    };
    run("too-early", "Never").wait_until_waiting("ErrImageNeverPull");
    for (name, policy, message) in [
        ("first", "IfNotPresent", "Pulled image"),
        ("second", "IfNotPresent", "already on the node"),
        ("never", "Never", "already on the node"),
        ("always", "Always", "Pulled image"),
    ] {
        assert!(run(name, policy).wait_for_event("Pulled", 1).contains(message), "{name}");
    }
}

#[test]
fn a_mistyped_image_can_be_corrected_in_place() {
    let node = need!(Node::start());
    let spec =
        json!({"restartPolicy": "Never", "app": {"image": format!("{}-typo", node.busybox.image)}});
    let pod = node.run("typo", "echo mended", spec);
    pod.wait_until_waiting("ImagePullBackOff");
    let patch = json!({"spec": {"containers": [{"name": "app", "image": node.busybox.image}]}});
    let request = node.admin.request("PATCH", &pod.path);
    request.body("application/strategic-merge-patch+json", patch.to_string()).send().ok();
    assert_eq!(pod.output(), "mended\n");
}

testkit::also_on_containerd!(
    a_pull_secret_serves_its_own_pod_and_no_other,
    the_nodes_own_login_serves_every_pod_and_images_go_when_none_uses_them,
    the_pull_policy_decides_whether_the_registry_is_asked,
    a_mistyped_image_can_be_corrected_in_place,
);
