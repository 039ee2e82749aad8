//! `bulkhead revoke`: cuts off a node, or one client certificate.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use objects::enrolment::Revoked;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::client::{self, Client, Outcome};
use crate::enrolment;
use crate::up::parse_node_name;

pub(crate) const AFTER_HELP: &str = "\
A revocation cannot be undone.

Examples:
  bulkhead revoke edge-1
  bulkhead revoke edge-1 --list
  bulkhead revoke --serial \"$(openssl x509 -in ann.crt -noout -serial)\"";

const REMOVAL_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The node to cut off
    #[arg(value_parser = parse_node_name, required_unless_present = "serial")]
    node: Option<String>,
    /// Revoke nothing: list what is left to rotate after the node's revocation, and exit with 1 if
    /// there is any
    #[arg(long)]
    list: bool,
    /// Revoke the client certificate with this serial number, in hexadecimal
    #[arg(long, value_name = "HEX", value_parser = parse_serial, conflicts_with_all = ["node", "list"])]
    serial: Option<String>,
    #[command(flatten)]
    client: client::Options,
}

pub(crate) fn run(Arguments { node, list, serial, client }: &Arguments) -> Result<Outcome> {
    client.run(async |client| match node {
        Some(node) if *list => {
            let is_clear = report(client, node, None).await?;
            Ok(if is_clear { Outcome::Yes } else { Outcome::No })
        }
        Some(node) => revoke_node(client, node).await.map(|()| Outcome::Yes),
        None => {
            let serial = serial.as_deref().unwrap_or_default();
            record(client, Revoked::Certificate(serial), None).await?;
            let line = format!("The certificate with serial number {serial} is revoked.");
            client.print(&json!({"serial": serial}), [line]);
            Ok(Outcome::Yes)
        }
    })
}

async fn revoke_node(client: &Client, node: &str) -> Result<()> {
    let found = client.heard(client.api.get(&enrolment::enrolment(node)).await)?;
    let headline = if found.status == StatusCode::NOT_FOUND {
        format!("Node {node} was revoked already.")
    } else {
        end(client, &found.into_object()?).await?;
        format!(
            "Node {node} is revoked: its certificates and tokens are void, and its pods are deleted."
        )
    };
    report(client, node, Some(headline)).await.map(drop)
}

/// Stores a Revocation, unless it is there.
pub(crate) async fn record(
    client: &Client,
    revoked: Revoked<'_>,
    node: Option<&str>,
) -> Result<()> {
    let answer = client.api.create(&enrolment::revocations(), &revoked.to_object(node)).await;
    let answer = client.heard(answer)?;
    if answer.status == StatusCode::CONFLICT { Ok(()) } else { answer.into_object().map(drop) }
}

/// Revokes an Enrolment, and waits until the server has removed what the node leaves.
pub(crate) async fn end(client: &Client, stored: &Value) -> Result<()> {
    let (node, uid) = (stored.name(), stored.uid());
    record(client, Revoked::Enrolment(uid), Some(node)).await?;
    let removal = async {
        loop {
            let now = client.heard(client.api.get(&enrolment::enrolment(node)).await)?;
            if now.status == StatusCode::NOT_FOUND || now.into_object()?.uid() != uid {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(REMOVAL_TIME, removal).await.unwrap_or_else(|_| {
        Err(anyhow!(
            "node {node} is cut off, but its Node and pods are not all removed yet; see the \
             server's log, and run this again"
        ))
    })
}

/// Prints the Secrets that any revoked life of the node still holds, and says if there are none.
async fn report(client: &Client, node: &str, headline: Option<String>) -> Result<bool> {
    let of_node = format!("{}?fieldSelector=spec.node%3D{node}", enrolment::revocations());
    let of_node = client.get(&of_node).await?;
    let lives = of_node.items("/items").iter().filter_map(|it| Revoked::parse(it.name()));
    let lives = Vec::from_iter(lives.filter(|it| matches!(it, Revoked::Enrolment(_))));
    ensure!(
        !lives.is_empty(),
        "no node {node} has been revoked; `kubectl get enrolments` lists those that can be"
    );
    let mut secrets = BTreeSet::new();
    for life in lives {
        let exposure = client.get(&format!("{}/secrets", enrolment::revocation(life))).await?;
        let paths = exposure.items("/secrets").iter();
        secrets.extend(paths.map(|it| ["/namespace", "/name"].map(|at| it.text(at).to_owned())));
    }

    let listed =
        secrets.iter().map(|[namespace, name]| json!({"namespace": namespace, "name": name}));
    let advice = if secrets.is_empty() {
        format!("No Secret that {node} was sent is still unchanged.")
    } else {
        format!("Rotate these Secrets, which {node} was sent and which have not changed since:")
    };
    let lines = secrets.iter().map(|[namespace, name]| format!("  {namespace}/{name}"));
    let document = json!({"node": node, "secrets": Value::from_iter(listed)});
    client.print(&document, headline.into_iter().chain([advice]).chain(lines));
    Ok(secrets.is_empty())
}

/// Takes a serial number as OpenSSL prints it, in either of its forms.
fn parse_serial(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().trim_start_matches("serial=").replace(':', "").to_ascii_lowercase();
    let serial = digits.trim_start_matches("0x").trim_start_matches('0');
    match Revoked::parse(&Revoked::Certificate(serial).to_string()) {
        Some(_) => Ok(serial.to_owned()),
        None => {
            Err("give up to 40 hexadecimal digits, as `openssl x509 -noout -serial` prints them")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_serial_names_the_same_certificate() {
        for text in ["a1b", "serial=0A1B\n", "00:0a:1b", "0xA1B"] {
            assert_eq!(parse_serial(text).as_deref(), Ok("a1b"), "{text}");
        }
        for text in ["", "0", "ann", "-1", "a/b", &"f".repeat(41)] {
            assert!(parse_serial(text).is_err(), "{text}");
        }
    }
}
