//! Secrets that ask for a service account's token.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::Stage;
use super::{Scenario, scenarios};

const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    token_lasts_as_long_as_its_secret_and_the_secret_as_its_account,
    controllers_account_gets_no_token,
];

fn secret(name: &str, account: &str) -> Value {
    let metadata =
        json!({"name": name, "annotations": {"kubernetes.io/service-account.name": account}});
    json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"})
}

fn token_lasts_as_long_as_its_secret_and_the_secret_as_its_account(stage: &Stage<'_>) {
    let account = stage.create("serviceaccounts", &json!({"metadata": {"name": "robot"}}));
    let [first, _] = ["first", "second"].map(|name| {
        stage.create("secrets", &secret(name, "robot"));
        stage.wait_for(&format!("secrets/{name}"), "filled", |it| it.has("/data/token"))
    });
    let data = |key| {
        String::from_utf8(BASE64_STANDARD.decode(first["data"][key].text("")).unwrap()).unwrap()
    };
    assert_eq!(first.annotation("kubernetes.io/service-account.uid"), Some(account.uid()));
    assert_eq!(data("namespace"), stage.namespace);
    assert!(data("ca.crt").starts_with("-----BEGIN CERTIFICATE-----"));

    let robot = stage.admin.with_token(&data("token"));
    assert_eq!(robot.post(WHO_AM_I, &json!({})).ok().text("/status/userInfo/uid"), account.uid());
    stage.delete("secrets/first");
    assert_eq!(robot.post(WHO_AM_I, &json!({})).status, 401);

    stage.delete("serviceaccounts/robot");
    stage.wait_until_gone("secrets/second");
}

fn controllers_account_gets_no_token(stage: &Stage<'_>) {
    const SYSTEM: &str = "/api/v1/namespaces/kube-system";
    let name = &stage.namespace;
    stage.admin.post(&format!("{SYSTEM}/secrets"), &secret(name, "namespace-controller")).ok();
    let events =
        format!("{SYSTEM}/events?fieldSelector=involvedObject.name={name},reason=TokenNotIssued");
    stage.admin.wait_for(&events, "not empty", |list| list.has("/items/0"));
    assert!(!stage.admin.get(&format!("{SYSTEM}/secrets/{name}")).ok().has("/data"));
}
