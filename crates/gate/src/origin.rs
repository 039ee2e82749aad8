//! What the connections from one address share, so that it takes no credential to be bounded.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::status::{Fault, Result};

/// How many calls one address may have open without a valid credential.
const MOST_STRANGERS: usize = 256;

/// The addresses that are connected.
pub(crate) struct Origins {
    connected: parking_lot::Mutex<HashMap<IpAddr, Weak<Origin>>>,
    hashing: Arc<Semaphore>,
}

pub(crate) struct Origin {
    pub(crate) address: IpAddr,
    strangers: Arc<Semaphore>,
    /// Passwords are slow to hash, and anyone may ask: one at a time leaves the other cores free.
    hashing: Arc<Semaphore>,
    /// An address has one place in that queue, so its flood delays the others by one hash.
    place: Mutex<()>,
}

impl Origins {
    pub(crate) fn new() -> Self {
        Self { connected: parking_lot::Mutex::default(), hashing: Arc::new(Semaphore::new(1)) }
    }

    pub(crate) fn of(&self, address: IpAddr) -> Arc<Origin> {
        let mut connected = self.connected.lock();
        connected.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let origin = Arc::new(Origin {
                address,
                strangers: Arc::new(Semaphore::new(MOST_STRANGERS)),
                hashing: Arc::clone(&self.hashing),
                place: Mutex::default(),
            });
            connected.retain(|_, other| other.strong_count() > 0);
            connected.insert(address, Arc::downgrade(&origin));
            origin
        })
    }
}

impl Origin {
    /// Room for one more call without a valid credential, if there is any.
    pub(crate) fn seat_stranger(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.strangers).try_acquire_owned().ok()
    }

    pub(crate) async fn hash<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _place = self.place.lock().await;
        // The work keeps the turn, since it goes on even if the client hangs up.
        let turn = Arc::clone(&self.hashing).acquire_owned().await;
        let hashed = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        Ok(hashed.map_err(|_| Fault::Stopped)?)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_flood_of_logins_delays_another_address_by_one_hash() {
        let (origins, order) = (Origins::new(), Arc::new(parking_lot::Mutex::new(Vec::new())));
        let busy = Arc::clone(&origins.hashing).acquire_owned().await;
        let logins = [1, 1, 1, 1, 2].map(|host: u8| {
            let (origin, order) = (origins.of([192, 0, 2, host].into()), Arc::clone(&order));
            async move { origin.hash(move || order.lock().push(host)).await.unwrap() }
        });
        futures::join!(join_all(logins), async { drop(busy) });
        assert_eq!(*order.lock(), [1, 2, 1, 1, 1]);
    }
}
