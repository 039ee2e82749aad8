//! `bulkhead guard run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use authority::Authority;
use guard::{Guard, Roster, Settings};
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;

use super::folder::{Folder, KEYS};
use crate::client::config;
use crate::up::{Signals, serve_secrets};
use crate::{logging, terminal};

/// The guard's own certificate is never on disk, and is replaced when it is this old.
const RENEWAL: SignedDuration = SignedDuration::from_hours(24);
const LAST_YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
/// The pause after the roster could not be saved.
const PAUSE: Duration = Duration::from_secs(30);
/// The API server compiles each roster anew, and any tenant can keep changing it.
const RESPITE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder that `guard init` wrote
    #[arg(long, value_name = "FOLDER")]
    dir: PathBuf,
    /// How the guard reads the cluster [default: the files in KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub(super) fn run(arguments: &Arguments, log: LevelFilter) -> Result<()> {
    logging::start(log);
    serve_secrets(serve(arguments))
}

async fn serve(arguments: &Arguments) -> Result<()> {
    let mut signals = Signals::new()?;
    let folder = Folder::at(&arguments.dir)?;
    let (settings, roster) = (folder.settings()?, folder.roster()?);
    let tls = renewing(Authority::open(folder.path(KEYS))?, settings.clone(), Timestamp::now)?;
    let cluster =
        config::find(arguments.kubeconfig.as_deref(), arguments.context.as_deref()).await?;
    let Settings { mode, listen, .. } = settings;
    let guard = Guard::new(settings, config::client(cluster)?, roster.unwrap_or_default());
    let listener = TcpListener::bind(listen).await.map_err(|error| {
        anyhow!("cannot listen on {listen}: {error}; stop what is there, or run `guard init` with another --listen")
    })?;
    let keep_roster = async {
        let mut roster = guard.next_roster(None).await;
        let mut is_saved = publish(&folder, &roster).await;
        terminal::say(format_args!("Guarding in {mode} mode on {listen}"));
        loop {
            tokio::time::sleep(if is_saved { RESPITE } else { PAUSE }).await;
            roster = guard.next_roster(is_saved.then_some(&roster)).await;
            is_saved = publish(&folder, &roster).await;
        }
    };
    tokio::select! {
        () = guard.serve(listener, tls) => {}
        () = keep_roster => {}
        _ = signals.next() => {}
    }
    Ok(())
}

async fn publish(folder: &Folder, roster: &Roster) -> bool {
    let (folder, roster) = (folder.clone(), roster.clone());
    let saved = tokio::task::spawn_blocking(move || folder.publish(&roster)).await;
    let warn = |error: &anyhow::Error| {
        tracing::warn!("newly scoped accounts may not fail closed in an outage: {error}");
    };
    saved.unwrap_or_else(|panic| Err(panic.into())).inspect_err(warn).is_ok()
}

/// The TLS configuration for each new connection.
fn renewing(
    authority: Authority,
    settings: Settings,
    now: impl Fn() -> Timestamp,
) -> Result<impl FnMut() -> Arc<ServerConfig>> {
    let (mut current, mut issued) = (tls(&authority, &settings)?, now());
    Ok(move || {
        if now().duration_since(issued).abs() > RENEWAL {
            issued = now();
            match tls(&authority, &settings) {
                Ok(renewed) => current = renewed,
                Err(error) => tracing::warn!("cannot renew the guard's certificate: {error}"),
            }
        }
        Arc::clone(&current)
    })
}

/// The authority certifies no client but the API server. A managed one shows a password instead.
fn tls(authority: &Authority, settings: &Settings) -> Result<Arc<ServerConfig>> {
    warn_of_expiry(authority);
    let host = settings.advertise.rsplit_once(':').map_or("", |(host, _)| host);
    let own = authority.issue_serving([host.trim_matches(['[', ']'])])?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but signs here already")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.ca_pem().as_bytes())?)?;
    let clients = if settings.is_managed() {
        WebPkiClientVerifier::no_client_auth()
    } else {
        WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(own.certificate_pem.as_bytes())?],
            PrivateKeyDer::from_pem_slice(own.key_pem.expose().as_bytes())?,
        )?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn warn_of_expiry(authority: &Authority) {
    let expiry = authority.expiry();
    if Timestamp::now().duration_until(expiry) < LAST_YEAR {
        tracing::warn!(
            "the guard's keys expire at {expiry}; remove its keys folder, run `bulkhead guard init`, \
             and restart the guard and kube-apiserver"
        );
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn certificate_is_replaced_after_a_day_or_when_the_clock_is_set_back() {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::create_without_sealing_key(folder.path().join(KEYS)).unwrap();
        let settings = Settings {
            mode: guard::Mode::Audit,
            listen: "[::1]:7443".parse().unwrap(),
            advertise: "[::1]:7443".to_owned(),
            password: None,
        };
        let clock = Cell::new(Timestamp::now());
        let mut tls = renewing(authority, settings, || clock.get()).unwrap();
        let is_replaced = [23, 2, 23, -72].map(|hours| {
            let before = tls();
            clock.set(clock.get() + SignedDuration::from_hours(hours));
            !Arc::ptr_eq(&before, &tls())
        });
        assert_eq!(is_replaced, [false, true, false, true]);
    }
}
