//! Starting and stopping the server.

use std::io;
use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use authority::{Authority, Keeper, Peer};
use serde_json::Value;
use store::Store;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::ServiceRanges;
use crate::audit::{AuditConfig, Log};
use crate::authentication::Caller;
use crate::authorization::{Webhook, WebhookConfig};
use crate::documents::{Pending, Readiness};
use crate::flow::{Flow, Shares};
use crate::metrics::Metrics;
use crate::peers::{self, Sharing};
use crate::storage::{FeedError, HistoryLimits, Storage};
use crate::transport::{self, Local, ServingCertificate};
use crate::tunnel::Tunnels;
use crate::usage::Reports;
use crate::{bootstrap, upkeep};

/// How long requests in flight get to finish when the server stops.
const DRAIN_TIME: Duration = Duration::from_secs(2);

pub struct Config {
    pub store: Arc<dyn Store>,
    pub authority: Arc<Authority>,
    /// Where the sealing key is, unless that is the authority's folder.
    pub sealing_keys: Vec<Keeper>,
    /// Objects to create, or to bring up to date, at start-up: the controllers' accounts, roles and
    /// bindings. The server adds the system namespaces and the roles that every cluster has.
    pub install: Vec<Value>,
    /// The controllers' service accounts in `kube-system`, which the policy bounds.
    pub controllers: Vec<String>,
    /// What nodes' pod ranges are cut from, so that no node may claim an address in it.
    pub pod_range: ipnet::Ipv4Net,
    /// Whether to install the roles and bindings that stock's scheduler and controller manager
    /// expect. Those from an earlier start are removed if not, as are any that `install` has lost.
    pub stock_controllers: bool,
    pub history: HistoryLimits,
    pub shares: Shares,
    /// How long an Event is kept after its last write.
    pub event_lifetime: Duration,
    pub audit: Option<AuditConfig>,
    pub webhook: Option<WebhookConfig>,
    /// Set if other servers may use the store too.
    pub sharing: Option<Sharing>,
    /// Where pods reach this server, if they can: its place behind the `kubernetes` Service.
    pub endpoint: Option<SocketAddrV4>,
}

impl Config {
    pub fn new(store: Arc<dyn Store>, authority: Arc<Authority>) -> Self {
        let event_lifetime = Duration::from_secs(60 * 60);
        Self {
            store,
            authority,
            sealing_keys: Vec::new(),
            install: Vec::new(),
            controllers: Vec::new(),
            pod_range: objects::ranges::PODS,
            stock_controllers: false,
            history: HistoryLimits::default(),
            shares: Shares::default(),
            event_lifetime,
            audit: None,
            webhook: None,
            sharing: None,
            endpoint: None,
        }
    }
}

/// Why the server did not start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Feed(#[from] FeedError),
    #[error("cannot install {object}: {reason}")]
    Install { object: String, reason: String },
    #[error(
        "the server at {address:?} differs from this one in --no-controllers; give it to all \
         servers or to none, and stop them all to change it (nothing was changed)"
    )]
    Disagreement { address: String },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot write the audit log in {}: {cause}; choose a folder with --audit-dir", folder.display())]
    Audit { folder: PathBuf, cause: io::Error },
}

/// What every request can reach.
pub(crate) struct Shared {
    pub(crate) storage: Arc<Storage>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) services: ServiceRanges,
    pub(crate) tunnels: Tunnels,
    pub(crate) readiness: Readiness,
    pub(crate) flow: Flow,
    pub(crate) metrics: Metrics,
    pub(crate) audit: Option<Arc<Log>>,
    pub(crate) webhook: Option<Arc<Webhook>>,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) endpoint: Option<SocketAddrV4>,
    pub(crate) usage: Reports,
    pub(crate) stopping: CancellationToken,
    /// The connections that [`Server::stop`] waits for.
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    pub(crate) fn compaction_trouble(&self) -> Option<String> {
        self.sharing.as_ref()?.compaction_trouble.borrow().clone()
    }
}

/// A running API server. Dropping it stops it without waiting.
pub struct Server {
    shared: Arc<Shared>,
    feed: JoinHandle<FeedError>,
}

impl Server {
    /// Loads the store and installs what every cluster has. Nothing listens yet.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let Config {
            store,
            authority,
            sealing_keys,
            install,
            stock_controllers,
            controllers,
            pod_range,
            history,
            shares,
            event_lifetime,
            audit,
            webhook,
            sharing,
            endpoint,
        } = config;
        let metrics = Metrics::default();
        let audit = audit.map(|config| {
            Log::open(&config, &metrics)
                .map_err(|cause| Error::Audit { folder: config.folder, cause })
        });
        let audit = audit.transpose()?.map(Arc::new);
        let mut policy = policy::State::with_controllers(controllers);
        policy.reserve_for_pods(pod_range);
        let (storage, feed) =
            Storage::load(store, &authority, sealing_keys, history, policy).await?;
        let shared = Arc::new(Shared {
            storage,
            authority,
            services: ServiceRanges::default(),
            tunnels: Tunnels::default(),
            readiness: Readiness::default(),
            flow: Flow::new(shares, metrics.flow.clone()),
            metrics,
            audit,
            webhook: webhook.map(Webhook::new).map(Arc::new),
            sharing,
            endpoint,
            usage: Reports::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let mut server = Self { shared: Arc::clone(&shared), feed: tokio::spawn(feed.run()) };
        let join = async {
            peers::check_agreement(&shared, !stock_controllers)?;
            bootstrap::install(&shared, install, stock_controllers).await?;
            peers::announce(&shared, !stock_controllers).await.map_err(|error| Error::Install {
                object: "this server's Lease".into(),
                reason: error.to_string(),
            })?;
            upkeep::endpoints::publish(&shared).await.map_err(|error| Error::Install {
                object: "the endpoints of the Service kubernetes".into(),
                reason: error.to_string(),
            })
        };
        tokio::select! {
            joined = join => joined?,
            error = server.failed() => return Err(error),
        }
        if shared.sharing.is_some() {
            let chores = upkeep::share(Arc::clone(&shared), !stock_controllers);
            tokio::spawn(shared.stopping.clone().run_until_cancelled_owned(chores));
        }
        let tended = Arc::clone(&shared);
        tokio::spawn(async move { tended.stopping.run_until_cancelled(tended.flow.tend()).await });
        tokio::spawn(
            shared.stopping.clone().run_until_cancelled_owned(upkeep::run(shared, event_lifetime)),
        );
        Ok(server)
    }

    /// Serves on `listener`, under the certificate `serving`, until the server stops.
    pub fn listen(
        &self,
        listener: TcpListener,
        serving: Arc<ServingCertificate>,
    ) -> Result<(), Error> {
        let tls = transport::tls_config(self.shared.authority.ca_pem(), serving)
            .map_err(|error| Error::Tls(error.to_string()))?;
        self.shared.tasks.spawn(transport::listen(Arc::clone(&self.shared), listener, tls));
        Ok(())
    }

    /// A connection that proves nothing: its requests are anonymous unless they carry a token.
    pub fn connect(&self) -> Local {
        Local { server: Arc::clone(&self.shared), peer: None }
    }

    /// A connection as the holder of a client certificate, which the caller must have verified.
    pub fn connect_certified(&self, peer: Peer) -> Local {
        Local { peer: Some(Arc::new(Caller::certified(peer))), ..self.connect() }
    }

    /// A connection as the server itself, which may do anything. It is for the wiring alone.
    pub fn connect_as_server(&self) -> Local {
        Local { peer: Some(Arc::new(Caller::server())), ..self.connect() }
    }

    /// Keeps `/readyz` failing until `part` has come up.
    pub fn wait_for(&self, part: &'static str) -> Pending {
        self.shared.readiness.wait_for(part)
    }

    /// Has `/metrics` report the queue of each controller that `depths` names.
    pub fn report_queues(
        &self,
        depths: impl Fn() -> Vec<(&'static str, usize)> + Send + Sync + 'static,
    ) {
        let _ = self.shared.metrics.queues.set(Box::new(depths));
    }

    /// Fails `/readyz` from now on, and serves all else as before.
    pub fn withdraw(&self) {
        self.shared.readiness.withdraw();
    }

    /// Resolves if the server loses its store. It must then be stopped, since its cache goes stale.
    pub async fn failed(&mut self) -> Error {
        (&mut self.feed).await.unwrap_or(FeedError::Panicked).into()
    }

    /// Ends watches, stops listening, and gives requests in flight a moment to finish.
    pub async fn stop(self) {
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        let _ = tokio::time::timeout(DRAIN_TIME, self.shared.tasks.wait()).await;
        let _ = tokio::time::timeout(DRAIN_TIME, peers::leave(&self.shared)).await;
        if let Some(audit) = &self.shared.audit {
            let _ = tokio::time::timeout(DRAIN_TIME, audit.close()).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.cancel();
        self.feed.abort();
    }
}
