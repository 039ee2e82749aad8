//! What every namespace is given: a service account and the root certificate.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::Stage;
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] =
    scenarios![default_account_returns_when_deleted, root_certificate_is_published_and_repaired];

fn default_account_returns_when_deleted(stage: &Stage<'_>) {
    let first = stage.get("serviceaccounts/default");
    stage.delete("serviceaccounts/default");
    stage.wait_for("serviceaccounts/default", "made again", |account| account.uid() != first.uid());
}

fn root_certificate_is_published_and_repaired(stage: &Stage<'_>) {
    const MAP: &str = "configmaps/kube-root-ca.crt";
    let published = stage.wait_for(MAP, "there", |_| true);
    assert!(published.text("/data/ca.crt").starts_with("-----BEGIN CERTIFICATE-----"));
    let is_sound = |map: &Value| map["data"] == published["data"];

    stage.patch(MAP, &json!({"data": {"ca.crt": "damaged"}}));
    stage.wait_for(MAP, "repaired", is_sound);
    stage.patch(MAP, &json!({"data": {"ca.crt": "damaged"}, "immutable": true}));
    stage.wait_for(MAP, "replaced", |map| is_sound(map) && map.uid() != published.uid());
}
