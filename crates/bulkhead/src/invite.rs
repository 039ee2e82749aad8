//! `bulkhead invite`: a token that lets one machine join as one node.

use anyhow::{Result, ensure};
use authority::invitation::Invitation;
use http::StatusCode;
use objects::enrolment::{Revoked, invitation_deadline, object};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::client::{self, Client, Outcome};
use crate::up::parse_node_name;
use crate::{enrolment, revoke, terminal};

pub(crate) const AFTER_HELP: &str = "\
Inviting a name again withdraws its unspent token.

Examples:
  bulkhead invite edge-1
  bulkhead invite edge-1 --label site=oslo --taint trust=low:NoSchedule";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The name that the node will have
    #[arg(value_parser = parse_node_name)]
    node: String,
    /// A label for the node, which cannot label itself; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// A taint that the node cannot remove; may be repeated
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT", value_parser = parse_taint)]
    taint: Vec<Value>,
    /// How long the token can be spent; 30 days at most
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    expires_in: u32,
    #[command(flatten)]
    client: client::Options,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    let Arguments { node, label, taint, expires_in, client } = arguments;
    let labels = Value::from_iter(label.iter().cloned());
    ensure!(
        labels.entries("").count() == label.len(),
        "one label is given twice; give each key once"
    );
    let secret = Invitation::new_secret()?;
    let invitation =
        json!({"digest": authority::digest(secret.expose()), "expirationSeconds": expires_in});
    let wanted = object(node, json!({"invitation": invitation, "labels": labels, "taints": taint}));

    client.run(async |client| {
        let stored = enrol(client, &wanted).await?;
        let described = client.get(&enrolment::certificate(node)).await?;
        let ca_pem = described.text("/status/authority").to_owned();
        let invitation =
            Invitation { node: node.clone(), enrolment: stored.uid().to_owned(), secret, ca_pem };
        let (token, expires) = (invitation.to_token(), invitation_deadline(&stored));
        let result = json!({"node": node, "token": token.expose(), "expires": expires});
        client.print(&result, [token.expose().clone()]);
        terminal::log(format_args!(
            "On {node}, as root, before {}: bulkhead join --server URL --token TOKEN",
            result.text("/expires")
        ));
        Ok(Outcome::Yes)
    })
}

async fn enrol(client: &Client, wanted: &Value) -> Result<Value> {
    let (node, all) = (wanted.name(), enrolment::enrolments());
    let answer = client.heard(client.api.create(&all, wanted).await)?;
    if answer.status != StatusCode::CONFLICT {
        return answer.into_object();
    }
    let old = client.get(&enrolment::enrolment(node)).await?;
    ensure!(
        withdraw(client, &old).await?,
        "node {node} has joined already; to replace it, first run `bulkhead revoke {node}`"
    );
    revoke::end(client, &old).await?;
    terminal::warning(format_args!("the earlier invitation for {node} is withdrawn"));
    client.create(&all, wanted).await
}

/// Whether the Enrolment's invitation was unspent, and now never will be spent. Spending and
/// withdrawing write the same record, so a node that joins at this moment is not cut off.
async fn withdraw(client: &Client, old: &Value) -> Result<bool> {
    if !old.has("/spec/invitation") {
        return Ok(false);
    }
    let invitation = Revoked::Invitation(old.uid());
    revoke::record(client, invitation, Some(old.name())).await?;
    Ok(!client.get(&enrolment::revocation(invitation)).await?.has("/spec/spentBy"))
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give a key and a value, such as site=oslo")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_taint(text: &str) -> Result<Value, &'static str> {
    let (pair, effect) =
        text.rsplit_once(':').ok_or("give an effect too, such as trust=low:NoSchedule")?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Ok(json!({"key": key, "value": value, "effect": effect}))
}
