//! `bulkhead store serve`. The flags that etcd has keep its names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use gate::{Config, Gate, Limits, Storage, Tls, Url};
use store::{Embedded, Store};
use tracing::level_filters::LevelFilter;

use super::retention;
use crate::client::Outcome;
use crate::up::{Signals, refuse_strangers, serve_secrets};
use crate::{etcd, logging, period, terminal};

const DEFAULT_QUOTA_BYTES: u64 = 2 << 30;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of the embedded store
    #[arg(long, value_name = "FOLDER", required_unless_present = "etcd_endpoints")]
    data_dir: Option<PathBuf>,
    /// Where to serve clients; port 0 takes any free port
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    #[arg(default_value = "http://127.0.0.1:2379")]
    listen_client_urls: Vec<Url>,
    /// The gate's URLs in the list of members [default: those that it listens on]
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    advertise_client_urls: Option<Vec<String>>,
    /// Where else to serve /health and /metrics
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    listen_metrics_urls: Vec<Url>,
    /// The embedded store's name in the list of members
    #[arg(long, default_value = "default")]
    name: String,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    retention: retention::Flags,
    /// Defragment a member once this much of it is free, and half; 0 is never
    #[arg(long, value_name = "MIB", default_value_t = 32)]
    auto_defrag_threshold_megabytes: u32,
    /// Refuse puts once the embedded store uses this much; negative is never [default: 2 GiB]
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true)]
    #[arg(conflicts_with = "etcd_endpoints")]
    quota_backend_bytes: Option<i64>,
    /// The largest write
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().request_bytes as u32)]
    #[arg(value_parser = value_parser!(u32).range(1024..=32 << 20))]
    max_request_bytes: u32,
    /// The most steps in a transaction
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().txn_operations)]
    max_txn_ops: usize,
    /// How often the embedded store tells a quiet watch where it is, if the watch asked
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = interval)]
    #[arg(alias = "experimental-watch-progress-notify-interval")]
    watch_progress_notify_interval: Duration,
    #[command(flatten)]
    etcd: etcd::Connection,
}

#[derive(clap::Args)]
struct Security {
    /// The gate's certificate, for https:// URLs
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// Demand of every https:// client a certificate from these authorities
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    trusted_ca_file: Option<PathBuf>,
    /// Take that certificate's common name for the user
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", requires_if("true", "trusted_ca_file"))]
    client_cert_auth: Option<bool>,
    /// Listen beyond loopback even without TLS and authentication
    #[arg(long)]
    allow_insecure: bool,
    /// The work to hash a new password; each step doubles it
    #[arg(long, value_name = "COST", default_value_t = Limits::default().bcrypt_cost)]
    #[arg(value_parser = value_parser!(u32).range(4..=31))]
    bcrypt_cost: u32,
    /// How long a login lasts before the client must renew it
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=1 << 32))]
    #[arg(default_value_t = Limits::default().token_life.as_secs())]
    auth_token_ttl: u64,
}

pub(super) fn run(arguments: Arguments, log: LevelFilter) -> Result<Outcome> {
    logging::start(log);
    serve_secrets(serve(arguments)).map(|()| Outcome::Yes)
}

async fn serve(arguments: Arguments) -> Result<()> {
    let mut signals = Signals::new()?;
    let upstream = arguments.etcd.connection()?;
    let config = arguments.config(upstream.is_none())?;
    // Whatever can be refused is, before a folder is made.
    let bound = Gate::bind(config)?;
    let mut store = None;
    let storage = if let Some(connection) = upstream {
        if arguments.data_dir.is_some() {
            terminal::warning("--data-dir is not used: in front of etcd, everything is kept there");
        }
        Storage::Etcd(connection)
    } else {
        let folder = arguments.data_dir.as_deref().context("give --data-dir")?;
        let quota_bytes = match arguments.quota_backend_bytes {
            None | Some(0) => DEFAULT_QUOTA_BYTES,
            Some(bytes) => bytes.try_into().unwrap_or(u64::MAX),
        };
        let engine = store.insert(open(folder)?).engine();
        Storage::Embedded { engine, name: arguments.name, quota_bytes }
    };
    let gate = bound.serve(storage).await?;
    gate.urls().iter().for_each(|url| terminal::say(format_args!("Serving etcd's API on {url}")));
    signals.next().await;
    gate.stop().await;
    if let Some(store) = store {
        store.close().await?;
    }
    Ok(())
}

fn open(folder: &Path) -> Result<Embedded> {
    ensure!(
        !folder.join("member").exists(),
        "{} holds etcd's data, which the embedded store cannot read; run etcd on it and give \
         --etcd-endpoints, or choose another --data-dir",
        folder.display()
    );
    refuse_strangers(folder)?;
    Ok(Embedded::open(folder.join("store"), store::Options::keeping_history())?)
}

impl Arguments {
    fn config(&self, embedded: bool) -> Result<Config> {
        let security = &self.security;
        let tls = security.cert_file.clone().zip(security.key_file.clone());
        let megabytes = Some(self.auto_defrag_threshold_megabytes).filter(|least| *least > 0);
        Ok(Config {
            listen: self.listen_client_urls.clone(),
            listen_metrics: self.listen_metrics_urls.clone(),
            advertised: self.advertise_client_urls.clone(),
            tls: tls.map(|(cert_file, key_file)| Tls {
                cert_file,
                key_file,
                trusted_ca_file: security.trusted_ca_file.clone(),
                names_user: security.client_cert_auth == Some(true),
            }),
            allow_insecure: security.allow_insecure,
            retention: self.retention.retention(embedded)?,
            defragment_bytes: megabytes.map(|least| u64::from(least) << 20),
            limits: Limits {
                request_bytes: self.max_request_bytes as usize,
                txn_operations: self.max_txn_ops,
                bcrypt_cost: security.bcrypt_cost,
                token_life: Duration::from_secs(security.auth_token_ttl),
                progress_interval: self.watch_progress_notify_interval,
            },
        })
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_hours(24);
    period::within(text, allowed).ok_or("give a time from 100ms to 24h, such as 30s or 5m")
}
