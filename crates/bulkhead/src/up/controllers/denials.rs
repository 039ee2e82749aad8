//! Shows a controller's denials as an Event on its service account, which it may be unable to do.

use anyhow::Result;
use controllers::Denial;
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::json;
use tokio::sync::mpsc;

use super::account::NAMESPACE;
use crate::api::{self, Api};

/// How many denials may wait. More would say nothing new.
pub(super) const QUEUE: usize = 64;

pub(super) async fn record(api: Api, mut denials: mpsc::Receiver<Denial>) {
    while let Some(denial) = denials.recv().await {
        if let Err(error) = count(&api, &denial).await {
            tracing::warn!(%error, "cannot record that {} was denied", denial.controller);
        }
    }
}

/// Each controller has one such Event, which counts its denials and quotes the latest.
async fn count(api: &Api, Denial { controller, message }: &Denial) -> Result<()> {
    let account = api::object_path("v1", "serviceaccounts", NAMESPACE, controller);
    let account = api.get_metadata(&account).await?.into_object()?;
    let name = format!("{controller}.denied");
    let path = api::object_path("v1", "events", NAMESPACE, &name);
    let (earlier, now) = (api.get(&path).await?.body, Timestamp::now());
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "namespace": NAMESPACE,
            "name": controller,
            "uid": account.uid(),
        },
        "type": "Warning",
        "reason": "Denied",
        "message": message,
        "source": {"component": controller},
        "firstTimestamp": format!("{:.0}", earlier.time("/firstTimestamp").unwrap_or(now)),
        "lastTimestamp": format!("{now:.0}"),
        "count": earlier.integer("/count").unwrap_or(0).saturating_add(1),
    });
    api.apply(&path, &event).await?.into_object().map(drop)
}
