//! Enrols the node that runs beside the server.

use anyhow::{Result, ensure};
use authority::Credential;
use authority::certificate::OwnKey;
use http::StatusCode;
use objects::enrolment::{Revoked, object};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::Api;
use crate::enrolment;

/// A new certificate within the node's Enrolment. One that was revoked is followed by a new one,
/// since whoever starts a server owns the cluster; the old one's credentials stay void.
pub(super) async fn certify(api: &Api, node: &str) -> Result<Credential> {
    let stored = standing(api, node).await?;
    ensure!(
        !stored.has("/spec/invitation") && !stored.has("/spec/certificateRequest"),
        "the name {node} belongs to a node on another machine; choose another with --node-name"
    );
    let key = OwnKey::generate()?;
    let request = enrolment::certificate_request(&key)?;
    let issued = api.create(&enrolment::certificate(node), &request).await?.into_object()?;
    Ok(key.certified_by(issued.text("/status/certificate").to_owned()))
}

async fn standing(api: &Api, node: &str) -> Result<Value> {
    loop {
        let found = api.get(&enrolment::enrolment(node)).await?;
        if found.status == StatusCode::NOT_FOUND {
            return api
                .create(&enrolment::enrolments(), &object(node, json!({})))
                .await?
                .into_object();
        }
        let found = found.into_object()?;
        let revocation = api.get(&enrolment::revocation(Revoked::Enrolment(found.uid()))).await?;
        if revocation.status == StatusCode::NOT_FOUND {
            return Ok(found);
        }
        // After a crash or a restore, the server is still removing it.
        revocation.into_object()?;
        tokio::time::sleep(super::report::POLL).await;
    }
}
