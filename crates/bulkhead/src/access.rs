//! `bulkhead can-i` and `bulkhead who-can`.
//!
//! The server decides and explains. These commands turn what was typed into a [`question`], with
//! [`resources`] named as for kubectl, and put the answer into [`words`], with a [`remedy`] to paste.

pub(crate) mod can_i;
mod question;
mod remedy;
mod resources;
pub(crate) mod who_can;
mod words;

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::client::Client;

/// Posts a question about others' rights.
async fn ask_about_others(client: &Client, route: &str, question: &Value) -> Result<Value> {
    let answer =
        client.heard(client.api.create(&format!("/bulkhead/v1/{route}"), question).await)?;
    let is_about_an_object = answer.body["details"].get("name").is_some();
    ensure!(answer.status != StatusCode::NOT_FOUND || is_about_an_object, not_bulkhead(client));
    answer.into_object()
}

fn understood<T: DeserializeOwned>(client: &Client, answer: &Value) -> Result<T> {
    T::deserialize(answer).map_err(|_| anyhow!(not_bulkhead(client)))
}

fn not_bulkhead(client: &Client) -> String {
    format!(
        "the cluster at {} does not explain its decisions as this release of Bulkhead does; use \
         the cluster's own release, or `kubectl auth can-i`",
        client.server
    )
}
