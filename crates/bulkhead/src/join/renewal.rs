//! Replaces a node's key and certificate long before they expire. The agent reads the file again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use authority::certificate::OwnKey;
use jiff::{SignedDuration, Timestamp};

use super::membership::Membership;
use crate::kubeconfig::Kubeconfig;
use crate::terminal;

/// Half a certificate's life, which is thus how long a node may be away at any time.
const MARGIN: SignedDuration = SignedDuration::from_hours(182 * 24);

/// The clock is read this often, since it may be set, and the machine suspended, meanwhile.
const INTERVAL: Duration = Duration::from_hours(1);

pub(crate) async fn keep_fresh(kubeconfig: PathBuf) {
    loop {
        if let Err(error) = renew_if_due(&kubeconfig).await {
            terminal::warning(format_args!("cannot renew the node's certificate: {error}"));
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn renew_if_due(path: &Path) -> Result<()> {
    let found = Membership::read(path)?.with_context(|| format!("{} is gone", path.display()))?;
    if Timestamp::now().duration_until(found.certificate.not_after) > MARGIN {
        return Ok(());
    }
    let credential = found.petition().press(&OwnKey::generate()?).await?;
    Kubeconfig { credential, ..found.kubeconfig }.write(path)
}
