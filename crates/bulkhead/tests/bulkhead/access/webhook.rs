//! The authorization webhook, over a real connection.

use serde_json::json;
use testkit::cluster::Cluster;
use testkit::process::Signal;
use testkit::{isolation, need};

use super::explanations::shop;
use super::{edit_kubeconfig, run};
use crate::BULKHEAD;
use crate::fixtures::{assert_says, refusal};

const FLAG: &str = "--authorization-webhook-config-file";

/// A cluster's own access reviews speak the protocol, and want a client certificate.
#[test]
fn one_cluster_can_be_anothers_webhook_and_grants_nothing_once_it_is_gone() {
    let (mut authorizer, _) = need!(shop());
    let file = authorizer.scratch().join("webhook.kubeconfig");
    let address = authorizer.admin().address().to_owned();
    edit_kubeconfig(&authorizer.kubeconfig(), &file, |config| {
        let url = format!("https://{address}/apis/authorization.k8s.io/v1/subjectaccessreviews");
        config["clusters"][0]["cluster"]["server"] = url.into();
    });
    let flags = ["--no-node", "--no-controllers", "--authorization-webhook-cache=0"];
    let mut cluster =
        Cluster::start(BULKHEAD, &[&flags[..], &[FLAG, file.to_str().unwrap()]].concat());
    let admin = cluster.admin();
    let pods = "/api/v1/namespaces/shop/pods";
    let list = |user| admin.request("GET", pods).header("impersonate-user", user).send().status;
    assert_eq!((list("ann"), list("bob")), (200, 403));
    let explained = run(&cluster.kubeconfig(), "can-i list pods -n shop --as ann").stdout;
    assert_says(&explained, &["yes - ", "granted by the webhook", "readers"]);
    assert_says(
        &run(&cluster.kubeconfig(), "who-can list pods").stdout,
        &["webhook may allow others"],
    );

    authorizer.stop(Signal::TERM);
    assert_eq!(list("ann"), 403);
    assert_says(&cluster.stop(Signal::TERM).stderr, &["the authorization webhook fails"]);
}

#[test]
fn a_webhook_that_could_be_impersonated_is_refused_before_anything_is_written() {
    need!(isolation::enter());
    let cluster = Cluster::new(BULKHEAD, &["--no-node"]);
    let file = cluster.scratch().join("webhook.kubeconfig");
    assert_says(&refusal(cluster.command().arg(FLAG).arg(&file)), &["cannot read the kubeconfig"]);
    for server in [
        json!({"server": "http://authorizer.test/"}),
        json!({"server": "https://authorizer.test/", "insecure-skip-tls-verify": true}),
    ] {
        let config = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": server}],
        });
        std::fs::write(&file, config.to_string()).unwrap();
        assert_says(&refusal(cluster.command().arg(FLAG).arg(&file)), &["give an https address"]);
    }
    assert!(!cluster.data_dir().exists());
}
