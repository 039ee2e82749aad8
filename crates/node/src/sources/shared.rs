//! One watch per Secret or ConfigMap, for as long as a pod uses it.
//!
//! A watch may lag behind the watch of pods. So each new subscriber takes a numbered ticket, which
//! makes the watch list anew, and sees nothing older than that list. A pod created after an update
//! therefore never gets the old value.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use futures::future::{join_all, select_all};
use http::StatusCode;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::budget::{Budget, Share};
use super::{Contents, Data, Key, Reading, bytes_in};
use crate::api::{self, Change, Client, Path, Watch};
use crate::pod::Pod;

/// A Secret must be read before it is known not to fit the node's budget. Those that do not fit may
/// come to this much, past which the agent lets go of what it reads.
const SLACK: u64 = 64 << 20;

/// The node's watches of sources.
pub(crate) struct Watches {
    client: Client,
    secret_memory: Budget,
    open: Mutex<HashMap<(String, Key), Weak<Shared>>>,
}

struct Shared {
    tickets: watch::Sender<u64>,
    known: watch::Receiver<Known>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Known {
    /// The last ticket for which a list was tried, and the last for which one arrived.
    tried: u64,
    listed: u64,
    data: Option<Arc<Data>>,
    failure: Option<api::Error>,
}

impl Known {
    fn reading(&self, ticket: u64) -> Reading {
        match &self.failure {
            // Pods keep what they were given while the server is away, but not once it says no.
            Some(error) if self.listed < ticket || !error.is_transient() => Err(error.to_string()),
            _ if self.listed < ticket => Err("the server has not answered".into()),
            _ => Ok(self.data.clone()),
        }
    }
}

impl Watches {
    pub(crate) fn new(client: Client, secret_memory: u64) -> Self {
        Self { client, secret_memory: Budget::new(secret_memory + SLACK), open: Mutex::default() }
    }

    pub(crate) fn subscribe(&self, pod: &Pod) -> Subscriptions {
        let mut open = self.open.lock();
        open.retain(|_, shared| shared.strong_count() > 0);
        let subscribe = |key: Key| {
            let slot = open.entry((pod.namespace().to_owned(), key.clone())).or_default();
            let shared = slot.upgrade().unwrap_or_else(|| self.open(pod, &key));
            *slot = Arc::downgrade(&shared);
            shared.tickets.send_modify(|ticket| *ticket += 1);
            let ticket = *shared.tickets.borrow();
            (key, Subscription { shared, ticket })
        };
        Subscriptions(Arc::new(pod.sources().map(subscribe).collect()))
    }

    fn open(&self, pod: &Pod, key: &Key) -> Arc<Shared> {
        let (tickets, asked) = watch::channel(0);
        let (publish, known) = watch::channel(Known::default());
        let (client, namespace) = (self.client.clone(), pod.namespace());
        let task = match key {
            Key::Secret(name) => {
                let path = Path::within::<Secret>(namespace).select("metadata.name", name);
                let watch = Watch::new(client, path).not_before(pod.revision());
                tokio::spawn(follow(
                    watch,
                    secret_data,
                    Some(self.secret_memory.share(0)),
                    asked,
                    publish,
                ))
            }
            Key::ConfigMap(name) => {
                let path = Path::within::<ConfigMap>(namespace).select("metadata.name", name);
                let watch = Watch::new(client, path).not_before(pod.revision());
                tokio::spawn(follow(watch, config_map_data, None, asked, publish))
            }
        };
        Arc::new(Shared { tickets, known, _task: AbortOnDropHandle::new(task) })
    }
}

async fn follow<K: DeserializeOwned>(
    mut watch: Watch<K>,
    data: fn(K) -> Data,
    mut share: Option<Share>,
    mut tickets: watch::Receiver<u64>,
    known: watch::Sender<Known>,
) {
    let mut serving = 0;
    loop {
        // A list under way is left to finish, or a run of new pods could keep any from arriving.
        let is_listing = known.borrow().tried < serving;
        let change = tokio::select! {
            biased;
            Ok(()) = tickets.changed(), if !is_listing => {
                serving = *tickets.borrow_and_update();
                watch.restart();
                continue;
            }
            change = watch.next(), if serving > 0 => change,
            else => return,
        };
        let object = match change {
            Ok(Change::Listed(mut objects)) => Ok(objects.pop()),
            Ok(Change::Applied(object)) => Ok(Some(object)),
            Ok(Change::Deleted(_)) => Ok(None),
            Err(error) if error.is(StatusCode::GONE) => continue,
            Err(error) => Err(error),
        };
        let object = object.and_then(|object| {
            let data = object.map(data);
            let bytes = data.as_ref().map_or(0, bytes_in) as u64;
            if share.as_mut().is_none_or(|share| share.resize(bytes)) {
                return Ok(data);
            }
            watch.restart_later();
            Err(api::Error::NoRoom)
        });
        known.send_modify(|known| {
            known.tried = serving;
            match object {
                Ok(object) => {
                    known.data = object.map(Arc::new);
                    (known.listed, known.failure) = (serving, None);
                }
                Err(error) => {
                    if !error.is_transient() {
                        (known.listed, known.data) = (0, None);
                    }
                    known.failure = Some(error);
                }
            }
        });
    }
}

fn secret_data(secret: Secret) -> Data {
    secret.data.into_iter().flatten().map(|(key, value)| (key, value.0.into())).collect()
}

fn config_map_data(map: ConfigMap) -> Data {
    let text = map.data.into_iter().flatten().map(|(key, value)| (key, value.into()));
    let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0.into()));
    text.chain(binary).collect()
}

/// One pod's hold on its sources. A watch ends when the last hold on it is dropped.
#[derive(Clone, Default)]
pub(crate) struct Subscriptions(Arc<BTreeMap<Key, Subscription>>);

struct Subscription {
    shared: Arc<Shared>,
    ticket: u64,
}

impl Subscriptions {
    /// What the sources hold, once each has been asked for.
    pub(crate) async fn contents(&self) -> Contents {
        let readings = self.0.iter().map(|(key, Subscription { shared, ticket })| async {
            let mut known = shared.known.clone();
            let known = known.wait_for(|known| known.tried >= *ticket).await;
            let reading = known.map_err(|_| "its watch has ended".to_owned());
            (key.clone(), reading.and_then(|known| known.reading(*ticket)))
        });
        Contents(join_all(readings).await.into_iter().collect())
    }

    /// Waits until the sources hold something other than `seen`, and returns that.
    pub(crate) async fn other_than(&self, seen: Option<&Contents>) -> Contents {
        let mut receivers: Vec<_> = self.0.values().map(|each| each.shared.known.clone()).collect();
        loop {
            receivers.iter_mut().for_each(watch::Receiver::mark_unchanged);
            let contents = self.contents().await;
            if seen != Some(&contents) {
                return contents;
            }
            let changes = receivers.iter_mut().map(|receiver| Box::pin(receiver.changed()));
            if self.0.is_empty() || select_all(changes).await.0.is_err() {
                return std::future::pending().await;
            }
        }
    }
}
