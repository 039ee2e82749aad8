//! The only module that touches the store, and it demands a permit.
//!
//! The [`feed`] copies the store into the [`world`]: every object's encoded [`text`] on its [`shelf`],
//! the policy index and the catalog, all at one revision. An [`Access`] pairs a permit with a kind,
//! and is how the rest of the server reads, lists, watches and writes. Secrets that reach a node
//! leave [`receipts`]. An [`Operation`] is a permit for the whole store: a [`backup`] of it, or a
//! [`rotation`] of the keys in [`sealing`].

mod access;
mod alarms;
pub mod backup;
mod claims;
mod codec;
mod feed;
mod filter;
mod findings;
mod freshness;
mod guard;
mod history;
mod key;
mod list;
mod object;
mod operation;
mod receipts;
mod rotation;
mod sealing;
mod shelf;
mod skim;
mod text;
mod turn;
mod watch;
mod world;
mod write;

use std::sync::Arc;

use authority::{Authority, Keeper};
use bytes::Bytes;
use parking_lot::RwLock;
use policy::{Denial, Identity, Permit, Request};
use store::{Revision, Store};

pub(crate) use self::access::{Access, Current, Seen};
pub(crate) use self::claims::Claim;
pub(crate) use self::codec::check_readable;
pub(crate) use self::feed::Feed;
pub use self::feed::FeedError;
pub(crate) use self::guard::Guard;
pub use self::history::HistoryLimits;
pub(crate) use self::key::Key;
pub(crate) use self::list::{Cursor, Page};
pub(crate) use self::object::Object;
pub(crate) use self::operation::Operation;
pub(crate) use self::watch::{Event, Start, Watch};
pub(crate) use self::write::Approved;
use self::{alarms::Alarms, codec::Codec, freshness::Freshness, sealing::Sealing, world::World};
use crate::authentication::Caller;
use crate::catalog::Catalog;
use crate::error::{ApiError, Result};
use crate::webhooks::Configured;

pub(crate) struct Storage {
    store: Arc<dyn Store>,
    /// The mark of the last restore, as it was at the start.
    restored: Option<Bytes>,
    codec: Codec,
    world: RwLock<World>,
    /// Locked after `world`, never before.
    alarms: Arc<Alarms>,
    /// The revision of `world`, for those who wait on it.
    applied: tokio::sync::watch::Sender<Revision>,
    freshness: Freshness,
    /// The server itself, for what it reads and writes on its own account.
    own: Arc<Caller>,
}

impl Storage {
    /// Loads the store. Nothing changes from then on unless the feed is run.
    pub(crate) async fn load(
        store: Arc<dyn Store>,
        authority: &Authority,
        sealing_keys: Vec<Keeper>,
        limits: HistoryLimits,
        policy: policy::State,
    ) -> Result<(Arc<Self>, Feed), FeedError> {
        let (store, restored) = backup::mark::honour(store).await?;
        let sealing = Sealing::load(&*store, authority, authority.keepers(sealing_keys)).await?;
        let catalog = Catalog::builtin();
        let storage = Arc::new(Self {
            store,
            restored,
            codec: Codec::new(sealing, &catalog),
            world: RwLock::new(World::new(catalog, limits, policy)),
            alarms: Arc::default(),
            applied: tokio::sync::watch::Sender::default(),
            freshness: Freshness::default(),
            own: Arc::new(Caller::server()),
        });
        let feed = Feed::load(Arc::clone(&storage)).await?;
        Ok((storage, feed))
    }

    /// Waits until the feed has applied every write that has been acknowledged, by any server.
    pub(crate) async fn barrier(&self) -> Result<Revision> {
        let began = tokio::time::Instant::now();
        let revision = self.store.barrier().await?;
        self.reach(revision).await?;
        self.freshness.confirm(began);
        Ok(revision)
    }

    /// Waits until the feed has applied `revision`.
    pub(crate) async fn reach(&self, revision: Revision) -> Result<()> {
        if *self.applied.borrow() < revision {
            let mut applied = self.applied.subscribe();
            applied.wait_for(|applied| *applied >= revision).await.map_err(ApiError::internal)?;
        }
        Ok(())
    }

    pub(crate) fn revision(&self) -> Revision {
        *self.applied.borrow()
    }

    pub(crate) async fn vitals(&self) -> store::Vitals {
        self.store.vitals().await
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.world.read().catalog)
    }

    /// The admission webhooks, if there are any.
    pub(crate) fn webhooks(&self) -> Option<Arc<Configured>> {
        self.world.read().webhooks.clone()
    }

    pub(crate) fn decide(
        &self,
        identity: &Arc<Identity>,
        request: Request,
    ) -> Result<Permit, Denial> {
        self.with_policy(|state| policy::decide(state, Arc::clone(identity), request))
    }

    pub(crate) fn with_policy<T>(&self, read: impl FnOnce(&policy::State) -> T) -> T {
        read(&self.world.read().policy)
    }

    /// Checks the credential and the permit against the present. Call it after any wait.
    pub(crate) fn confirm(&self, caller: &Caller, permit: &Permit) -> Result<()> {
        self.world.read().confirm(caller, permit)
    }

    /// Checks that the caller's credential has not expired or lost what it is bound to.
    pub(crate) fn vouch_for(&self, caller: &Caller) -> Result<()> {
        self.world.read().vouch_for(caller)
    }
}
