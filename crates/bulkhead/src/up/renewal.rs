//! Replaces the server's certificate and the administrator's while the server runs.
//!
//! The local node renews its own, as every node does. Nothing renews the authority that signs them.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use apiserver::ServingCertificate;
use authority::Authority;
use jiff::{SignedDuration, Timestamp};

use super::endpoint::{CLIENT_LIFETIME, Endpoint};

/// How long before its end the authority is warned of, and what there is to do about it.
pub(crate) const AUTHORITY_NOTICE: SignedDuration = SignedDuration::from_hours(365 * 24);
pub(crate) const NEW_CLUSTER: &str = "it cannot be renewed: start a new cluster, apply your manifests there, and move the nodes over";

/// The clock is read this often, since it may be set, and the machine suspended, meanwhile.
pub(super) const INTERVAL: Duration = Duration::from_mins(1);

/// Its key is only in memory and nobody keeps a copy, so a new one costs nothing. It also takes up
/// the addresses that the machine has been given since.
const SERVING_AGE: Duration = Duration::from_hours(24);
/// Copies of the old one stay good, so this comes no sooner than it must.
const ADMINISTRATOR_AGE: Duration = Duration::from_secs(CLIENT_LIFETIME.as_secs() / 2);
/// Less than certificates are backdated by.
const HARMLESS_SETBACK: SignedDuration = SignedDuration::from_mins(2);

pub(super) struct Renewal {
    issuer: Issuer,
    serving: Arc<ServingCertificate>,
    serving_due: Schedule,
    administrator_due: Schedule,
}

/// All that the two certificates are made from.
struct Issuer {
    authority: Arc<Authority>,
    endpoint: Endpoint,
    more_names: Vec<String>,
    admin_kubeconfig: PathBuf,
}

struct Schedule {
    what: &'static str,
    longest_age: Duration,
    issued: Timestamp,
    is_failing: bool,
}

impl Renewal {
    /// Issues the first of each.
    pub(super) fn begin(
        authority: &Arc<Authority>,
        endpoint: &Endpoint,
        more_names: &[String],
        admin_kubeconfig: &Path,
    ) -> Result<Self> {
        let issuer = Issuer {
            authority: Arc::clone(authority),
            endpoint: endpoint.clone(),
            more_names: more_names.to_vec(),
            admin_kubeconfig: admin_kubeconfig.to_owned(),
        };
        let issued = Timestamp::now();
        let serving = ServingCertificate::new(&issuer.serving(issued)?)?;
        issuer.admit_administrator()?;
        let due = |what, longest_age| Schedule { what, longest_age, issued, is_failing: false };
        Ok(Self {
            issuer,
            serving,
            serving_due: due("the server's certificate", SERVING_AGE),
            administrator_due: due("admin.kubeconfig", ADMINISTRATOR_AGE),
        })
    }

    pub(super) fn serving(&self) -> Arc<ServingCertificate> {
        Arc::clone(&self.serving)
    }

    pub(super) async fn keep_fresh(mut self, clock: impl Fn() -> Timestamp, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let now = clock();
            // Writing the kubeconfig waits for the disk.
            let renewing = tokio::task::spawn_blocking(move || {
                self.renew_what_is_due(now);
                self
            });
            let Ok(renewed) = renewing.await else { return };
            self = renewed;
        }
    }

    fn renew_what_is_due(&mut self, now: Timestamp) {
        let Self { issuer, serving, serving_due, administrator_due } = self;
        serving_due.keep(now, || Ok(serving.replace(&issuer.serving(now)?)?));
        administrator_due.keep(now, || issuer.admit_administrator());
    }
}

impl Issuer {
    fn serving(&self, now: Timestamp) -> Result<authority::Credential> {
        let credential = self.endpoint.serving_certificate(&self.authority, &self.more_names)?;
        let expiry = self.authority.expiry();
        if now.duration_until(expiry) < AUTHORITY_NOTICE {
            tracing::warn!(
                "the cluster's certificate authority expires at {expiry}; {NEW_CLUSTER}"
            );
        }
        Ok(credential)
    }

    fn admit_administrator(&self) -> Result<()> {
        self.endpoint.admit_administrator(&self.authority, &self.admin_kubeconfig)
    }
}

impl Schedule {
    /// One that was issued under a clock that ran ahead is not valid yet, and so is due too.
    fn keep(&mut self, now: Timestamp, renew: impl FnOnce() -> Result<()>) {
        let age = now.duration_since(self.issued);
        if age >= -HARMLESS_SETBACK && age.unsigned_abs() < self.longest_age {
            return;
        }
        let outcome = renew();
        match &outcome {
            Ok(()) => self.issued = now,
            Err(_) if self.is_failing => {}
            Err(error) => {
                tracing::warn!("cannot renew {}, and will keep trying: {error}", self.what)
            }
        }
        self.is_failing = outcome.is_err();
    }
}
