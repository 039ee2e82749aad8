//! The flags of `up` for the audit log and the authorization webhook.

mod webhook;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use apiserver::{AuditConfig, WebhookConfig};
use clap::value_parser;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// The folder of the audit log [default: audit, in the data folder]
    #[arg(long, value_name = "FOLDER")]
    audit_dir: Option<PathBuf>,
    /// Log every request, not only denials, findings and what nodes and scoped pods do with Secrets
    #[arg(long)]
    audit_all: bool,
    /// The size at which a file of the audit log is rotated
    #[arg(long, value_name = "MIB", default_value_t = 32)]
    #[arg(value_parser = value_parser!(u64).range(1..=1 << 20))]
    audit_log_maxsize: u64,
    /// How many rotated files of the audit log are kept
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    audit_log_maxbackup: u16,
    /// A kubeconfig that names a webhook, which is asked about requests that no role allows
    #[arg(long, value_name = "FILE")]
    authorization_webhook_config_file: Option<PathBuf>,
    /// How long the webhook may take to answer
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u64).range(1..=30))]
    #[arg(requires = "authorization_webhook_config_file")]
    authorization_webhook_timeout: u64,
    /// How long the webhook's answers are remembered, and so how often it is asked about a watch
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(0..=300))]
    #[arg(requires = "authorization_webhook_config_file")]
    authorization_webhook_cache: u64,
}

impl Arguments {
    pub(super) fn audit(&self, usual_folder: PathBuf) -> AuditConfig {
        AuditConfig {
            folder: self.audit_dir.clone().unwrap_or(usual_folder),
            file_bytes: self.audit_log_maxsize << 20,
            old_files: self.audit_log_maxbackup.into(),
            everything: self.audit_all,
        }
    }

    pub(super) async fn webhook(&self) -> Result<Option<WebhookConfig>> {
        let Some(file) = &self.authorization_webhook_config_file else { return Ok(None) };
        let transport = webhook::transport(file).await;
        Ok(Some(WebhookConfig {
            transport: transport.map_err(|error| anyhow!("the authorization webhook: {error}"))?,
            timeout: Duration::from_secs(self.authorization_webhook_timeout),
            cache_time: Duration::from_secs(self.authorization_webhook_cache),
        }))
    }
}
