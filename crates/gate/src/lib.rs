//! The store as an etcd v3 endpoint, with users and roles. Internal to Bulkhead.
//!
//! ```text
//! transport → service → caller ──permit──▶ backend: the embedded store, or an etcd cluster
//!                         │                   ▲
//!                       access ───────────────┤ users and roles, in a reserved key
//!                                  upkeep ────┘ compaction, defragmentation, recovery
//! ```
//!
//! [`transport`] accepts connections, and [`service`] has a handler for each [`call`]. A handler
//! says which keys it needs, and reaches the [`backend`] only through the permit that the
//! [`caller`] gets for them from [`access`]. The gate's own keys are [`reserved`]. Clients are
//! refused in etcd's words, which are in [`status`], and [`metrics`] counts that. [`admin`] adds
//! the calls that etcd lacks. What a caller can take without a credential is bounded for each
//! [`origin`].

mod access;
pub mod admin;
mod backend;
mod call;
mod caller;
mod config;
mod metrics;
mod origin;
mod reserved;
mod service;
mod status;
mod transport;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use ring::rand::{self, RandomlyConstructable, SystemRandom};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::access::Access;
use self::backend::Backend;
pub use self::config::{Config, Limits, Retention, StartError, Storage, Tls};
use self::metrics::Metrics;
use self::origin::Origins;
use self::transport::Listener;
pub use self::transport::Url;

/// How long requests may take to finish once the gate stops.
const GRACE: Duration = Duration::from_secs(3);

/// A gate that is serving.
pub struct Gate {
    shared: Arc<Shared>,
    urls: Vec<Url>,
}

struct Shared {
    backend: Arc<dyn Backend>,
    access: Access,
    metrics: Metrics,
    limits: Limits,
    advertised: Vec<String>,
    /// Whether some listener has nothing but users and roles to keep the network out.
    exposed: bool,
    /// Held to attach keys to a lease, and alone to revoke one, so none slips in after the check.
    attaching: RwLock<()>,
    origins: Origins,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

/// A gate that has its ports, but no store yet.
pub struct Bound {
    config: Config,
    listeners: Vec<Listener>,
}

impl Bound {
    /// Reads the users and roles, and starts to serve.
    pub async fn serve(self, storage: Storage) -> Result<Gate, StartError> {
        let Self { config, listeners } = self;
        let urls = Vec::from_iter(listeners.iter().filter_map(Listener::client_url));
        let backend = backend::open(storage, config.limits)?;
        let access = Access::load(Arc::clone(&backend)).await;
        let access = access.map_err(|status| StartError::Store(status.message().into()))?;
        let exposed = listeners.iter().find_map(Listener::exposed_url);
        if !access.is_enabled() {
            if let Some(url) = exposed {
                return Err(StartError::Unauthenticated(url));
            }
            tracing::warn!("authentication is off, so every client may do everything");
        }
        let advertised =
            config.advertised.unwrap_or_else(|| urls.iter().map(ToString::to_string).collect());
        let shared = Arc::new(Shared {
            backend,
            access,
            metrics: Metrics::default(),
            limits: config.limits,
            advertised,
            exposed: exposed.is_some(),
            attaching: RwLock::default(),
            origins: Origins::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        upkeep::start(&shared, config.retention, config.defragment_bytes).await;
        for listener in listeners {
            shared.tasks.spawn(listener.run(Arc::clone(&shared)));
        }
        Ok(Gate { shared, urls })
    }
}

impl Gate {
    /// Reads the certificates and takes the ports. It needs a Tokio runtime.
    pub fn bind(config: Config) -> Result<Bound, StartError> {
        Ok(Bound { listeners: Listener::bind_all(&config)?, config })
    }

    /// Where it serves clients, with the ports that it got.
    pub fn urls(&self) -> &[Url] {
        &self.urls
    }

    /// Ends the streams, lets requests finish, and leaves upkeep to the other gates.
    pub async fn stop(self) {
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        let _ = tokio::time::timeout(GRACE, self.shared.tasks.wait()).await;
    }
}

fn random<T: RandomlyConstructable>() -> T {
    rand::generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}

/// Positive, and unlike etcd's not to be guessed from the last.
fn new_lease_id() -> i64 {
    (i64::from_be_bytes(random()) & i64::MAX).max(1)
}
