//! Secrets that ask for their values.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use objects::generated::{STATUS, Status};
use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::Stage;
use super::{Scenario, scenarios};

const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    password_outlasts_its_manifest_and_changes_when_asked_to,
    key_pair_is_renewed_after_its_lifetime,
    kubeconfig_waits_for_its_account_is_renewed_early_and_ends_with_its_secret,
];

fn asking(name: &str, annotations: &[(&str, &str)]) -> Value {
    let prefixed =
        annotations.iter().map(|(key, text)| (format!("secrets.bulkhead.dev/{key}"), *text));
    let metadata = json!({"name": name, "annotations": Value::from_iter(prefixed)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
}

fn text(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].text("")).unwrap()).unwrap()
}

fn password_outlasts_its_manifest_and_changes_when_asked_to(stage: &Stage<'_>) {
    let mut manifest = asking("db", &[("generate", "random"), ("keys", "password")]);
    manifest["type"] = "kubernetes.io/basic-auth".into();
    manifest["stringData"] = json!({"username": "shop"});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest.to_string()).unwrap();
    let file = file.path().to_str().unwrap();
    stage.kubectl(&["apply", "-f", file]);
    let first = stage.wait_for("secrets/db", "filled", |it| it.has("/data/password"));
    assert_eq!((text(&first, "password").len(), &*text(&first, "username")), (32, "shop"));
    for command in [&["apply"][..], &["apply", "--server-side"], &["replace"]] {
        stage.kubectl(&[command, &["-f", file]].concat());
        let again = stage.get("secrets/db");
        assert_eq!((&again["data"], Status::of(&again)), (&first["data"], Status::of(&first)));
    }

    stage.patch("secrets/db", &asking("db", &[("revision", "1")]));
    let second = stage.wait_for("secrets/db", "renewed", |it| it["data"] != first["data"]);
    assert_eq!(text(&second, "username"), "shop");
    assert_eq!(stage.wait_for_event("db", "Renewed")["message"], "Replaced password");
}

fn key_pair_is_renewed_after_its_lifetime(stage: &Stage<'_>) {
    let mut manifest = asking("deploy", &[("generate", "ssh-key"), ("lifetime", "10s")]);
    manifest["type"] = "kubernetes.io/ssh-auth".into();
    stage.create("secrets", &manifest);
    let first = stage.wait_for("secrets/deploy", "filled", |it| it.has("/data"));
    assert!(text(&first, "ssh-publickey").starts_with("ssh-ed25519 "));
    let second = stage.wait_for("secrets/deploy", "renewed", |it| it["data"] != first["data"]);
    let [before, after] = [&first, &second].map(|it| Status::of(it).unwrap().generated_at);
    assert!(after.duration_since(before) >= SignedDuration::from_secs(10));
}

fn kubeconfig_waits_for_its_account_is_renewed_early_and_ends_with_its_secret(stage: &Stage<'_>) {
    let server = format!("https://{}", stage.admin.address());
    let asked = [
        ("generate", "kubeconfig"),
        ("service-account", "robot"),
        ("lifetime", "1h"),
        ("server", &server),
    ];
    stage.create("secrets", &asking("robot", &asked));
    stage.wait_for_event("robot", "NotGenerated");
    stage.create("serviceaccounts", &json!({"metadata": {"name": "robot"}}));
    let first = stage.wait_for("secrets/robot", "filled", |it| it.has("/data"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text(&first, "kubeconfig")).unwrap();
    let kubectl = testkit::kubectl::Kubectl::new(file.path()).unwrap();
    let who = format!("system:serviceaccount:{}:robot", stage.namespace);
    assert!(kubectl.ok(&["auth", "whoami"]).contains(&who));

    let generated_at = Timestamp::now() - SignedDuration::from_mins(31);
    let aged = json!(Status { generated_at, ..Status::of(&first).unwrap() }).to_string();
    stage.patch("secrets/robot", &json!({"metadata": {"annotations": {STATUS: aged}}}));
    let second = stage.wait_for("secrets/robot", "renewed", |it| it["data"] != first["data"]);
    let holders = [&first, &second].map(|secret| {
        let kubeconfig = kube::config::Kubeconfig::from_yaml(&text(secret, "kubeconfig")).unwrap();
        stage.admin.with_token(json!(kubeconfig).text("/users/0/user/token"))
    });
    let answers = || holders.each_ref().map(|holder| holder.post(WHO_AM_I, &json!({})).status);
    assert_eq!(answers(), [201, 201]);
    stage.delete("secrets/robot");
    assert_eq!(answers(), [401, 401]);
}
