//! `bulkhead kubeconfig`: a short-lived credential for a named user.
//!
//! It is an ordinary certificate request for a key that is made here. The server decides every
//! step, and what is checked here is only checked early.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use authority::certificate::OwnKey;
use authority::{Peer, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use controllers::{LONGEST_USER_LIFETIME, USER_SIGNER, check_user};
use jiff::{Span, SpanRelativeTo};
use objects::codec;
use objects::edit::Edit;
use objects::meta::Meta;
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};

use crate::client::{self, Client, Format, Outcome};
use crate::{api, join, terminal};

pub(crate) const AFTER_HELP: &str = "\
The user has only the rights that are bound to their name and groups. To end the credential early,
give its serial number, which is printed with it, to `bulkhead revoke --serial`.

Examples:
  bulkhead kubeconfig ann --group dev --file ann.kubeconfig
  bulkhead kubeconfig ci --ttl 30m --server https://192.0.2.10:6443 | ssh runner 'umask 77; cat >ci.kubeconfig'";

const API_VERSION: &str = "certificates.k8s.io/v1";
const REQUESTS: &str = "certificatesigningrequests";

/// The least that a certificate request may ask for.
const SHORTEST: Duration = Duration::from_mins(10);
/// Long enough for another server to take the controllers over.
const SIGNING_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The user's name, as role bindings and the audit log will have it
    user: String,
    /// A group that the user is in; may be repeated
    #[arg(long, value_name = "GROUP")]
    group: Vec<String>,
    /// How long the credential lasts, from 10m to 7d
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = parse_lifetime)]
    ttl: Duration,
    /// Where the user reaches the cluster [default: where you do]
    #[arg(long, value_name = "URL", value_parser = join::parse_server)]
    server: Option<String>,
    /// Write a new file that only you can read [default: standard output]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    client: client::Options,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    let Arguments { user, group, ttl, server, file, client: options } = arguments;
    check_user(user, group).map_err(|fault| anyhow!(fault))?;
    if let Some(file) = file.as_ref().filter(|file| file.symlink_metadata().is_ok()) {
        bail!("{} is there already; move it away, or choose another --file", file.display());
    }
    let (subject, key) =
        (Subject { name: user.clone(), groups: group.clone() }, OwnKey::generate()?);

    options.run(async |client| {
        let ca_pem = trusted_roots(client)?;
        let request = ask(client, &key.request_for(&subject)?, *ttl).await?;
        let credential = key.certified_by(certificate(client, &request).await?);
        let Peer { serial, not_after, .. } = Peer::from_pem(credential.certificate_pem.as_bytes())?;

        let servers = [server.as_ref().unwrap_or(&client.server).clone()];
        let mut document = super::document(&servers, &ca_pem, user, super::certified(&credential));
        if let (None, Some(name)) = (server, &client.config.tls_server_name) {
            document["clusters"][0]["cluster"]["tls-server-name"] = name.as_str().into();
        }
        let summary = format!(
            "The credential for {user} lasts until {not_after}. To end it sooner: \
             bulkhead revoke --serial {serial}"
        );
        if let Some(file) = file {
            write_new(file, &codec::to_yaml(&document))?;
            let result =
                json!({"user": user, "groups": group, "serial": serial, "expires": not_after});
            client.print(&result, [summary]);
        } else {
            print(&document, options.output)?;
            terminal::log(summary);
        }
        Ok(Outcome::Yes)
    })
}

/// The user is to trust the server as the caller does.
fn trusted_roots(client: &Client) -> Result<String> {
    let roots = client.config.root_cert.iter().flatten();
    let blocks = Vec::from_iter(roots.map(|der| Pem::new("CERTIFICATE", der.clone())));
    ensure!(
        !blocks.is_empty() && !client.config.accept_invalid_certs,
        "your kubeconfig does not check the server against a certificate-authority, so the user's \
         could not either; use one that does"
    );
    Ok(pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF)))
}

/// Files a request and approves it. Returns its path.
async fn ask(client: &Client, request_pem: &str, lifetime: Duration) -> Result<String> {
    let wanted = json!({
        "apiVersion": API_VERSION,
        "kind": "CertificateSigningRequest",
        "metadata": {"generateName": "user-"},
        "spec": {
            "signerName": USER_SIGNER,
            "request": BASE64_STANDARD.encode(request_pem),
            "usages": ["digital signature", "client auth"],
            "expirationSeconds": lifetime.as_secs(),
        },
    });
    let all = format!("{}/{REQUESTS}", api::version_path(API_VERSION));
    let mut request = client.create(&all, &wanted).await?;
    let path = api::object_path(API_VERSION, REQUESTS, "", request.name());
    let approval = json!({"type": "Approved", "status": "True", "reason": "BulkheadKubeconfig"});
    request.set("/status/conditions", json!([approval]));
    client.heard(client.api.replace(&format!("{path}/approval"), &request).await)?.into_object()?;
    Ok(path)
}

async fn certificate(client: &Client, request: &str) -> Result<String> {
    let signing = async {
        loop {
            let found = client.get(request).await?;
            if let Some(failed) = found.condition("Failed") {
                bail!("the cluster refused: {}", failed.text("/message"));
            }
            if found.has("/status/certificate") {
                let pem = BASE64_STANDARD.decode(found.text("/status/certificate"))?;
                return Ok(String::from_utf8(pem)?);
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(SIGNING_TIME, signing).await.ok().context(
        "nobody has signed the request; that takes Bulkhead's controllers, which a stock cluster \
         and `up --no-controllers` lack",
    )?
}

/// Unlike other results, one that is lost on the way must not pass for done.
fn print(document: &Value, format: Format) -> Result<()> {
    let text = match format {
        Format::Text => codec::to_yaml(document),
        Format::Json => format!("{document:#}\n"),
    };
    let mut output = io::stdout().lock();
    let written = output.write_all(text.as_bytes()).and_then(|()| output.flush());
    written.map_err(|error| anyhow!("cannot print the kubeconfig: {error}"))
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let unwritable =
        |error| anyhow!("cannot write {}: {error}; choose another --file", path.display());
    let mut file =
        File::options().write(true).create_new(true).mode(0o600).open(path).map_err(unwritable)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path))).map_err(unwritable)
}

fn parse_lifetime(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().ok();
    let exact = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    exact
        .and_then(|exact| Duration::try_from(exact).ok())
        .filter(|lifetime| (SHORTEST..=LONGEST_USER_LIFETIME).contains(lifetime))
        .ok_or("give a time from 10m to 7d, such as 30m, 8h or 2d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_has_a_unit_and_is_within_bounds() {
        for (text, minutes) in [("10m", 10), ("1h30m", 90), ("168h", 10_080), ("7d", 10_080)] {
            assert_eq!(parse_lifetime(text), Ok(Duration::from_mins(minutes)), "{text}");
        }
        for text in ["9m", "7d1s", "1y", "1mo", "-1h", "3600", ""] {
            assert!(parse_lifetime(text).is_err(), "{text}");
        }
    }
}
