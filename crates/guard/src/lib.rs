//! Node scoping as webhooks for a stock kube-apiserver. Internal to Bulkhead.
//!
//! The rules are all in `policy`. This crate splits its one decision between the two places where
//! stock asks: [`authorization`] sees every request but no object, and [`admission`] sees the
//! objects of a write. The guard only ever refuses; RBAC still grants.
//!
//! [`cluster`] follows the objects that decisions depend on, [`server`] takes the API server's
//! calls, and [`report`] logs what is refused. [`configuration`] is what the API server is told, so
//! that only the callers of the [`Roster`] depend on the guard being up.

mod admission;
mod authorization;
mod cluster;
pub mod configuration;
mod report;
mod server;
mod settings;

use std::sync::Arc;

use rustls::ServerConfig;
use tokio::net::TcpListener;

use self::cluster::Cluster;
pub use self::cluster::Roster;
use self::report::{Finding, Reporter};
pub use self::settings::{Mode, Settings};

/// A running guard.
pub struct Guard {
    settings: Settings,
    cluster: Cluster,
    reporter: Reporter,
}

/// What becomes of a request that is outside its caller's scope.
#[derive(Debug, PartialEq)]
enum Verdict {
    Pass,
    /// It passes, since the guard or the caller's NodeScope only audits.
    Warn(String),
    Refuse(String),
}

impl Guard {
    /// A guard that reads the cluster through `client`, and goes on from an earlier one's `roster`.
    pub fn new(settings: Settings, client: kube::Client, roster: Roster) -> Arc<Self> {
        let cluster = Cluster::new(client, roster);
        Arc::new(Self { settings, cluster, reporter: Reporter::default() })
    }

    /// Follows the cluster and answers the API server, until it is dropped. `tls` is asked for each
    /// connection, so that a certificate can be replaced.
    pub async fn serve(
        self: &Arc<Self>,
        listener: TcpListener,
        tls: impl FnMut() -> Arc<ServerConfig>,
    ) {
        tokio::join!(self.cluster.follow(), server::listen(self, listener, tls));
    }

    /// Waits until the guard has read the cluster and its roster is another than `last`.
    pub async fn next_roster(&self, last: Option<&Roster>) -> Roster {
        self.cluster.next_roster(last).await
    }

    fn conclude(&self, held: Mode, finding: Option<Finding>) -> Verdict {
        let Some(finding) = finding else { return Verdict::Pass };
        let mode = self.settings.mode.min(held);
        self.reporter.tell(mode, &finding);
        match mode {
            Mode::Audit => {
                Verdict::Warn(format!("bulkhead guard would refuse this: {}", finding.why))
            }
            Mode::Enforce => Verdict::Refuse(finding.why),
        }
    }
}
