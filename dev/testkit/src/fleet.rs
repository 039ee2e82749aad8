//! Simulated nodes, which register, heartbeat and report on their pods, but run nothing.
//!
//! A fleet of any size shares one client and a few threads, and outlasts restarts of its server.
//! [`pods`] says how a test steers a pod.

mod nodes;
pub mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::client::Client;

/// How many pods are reported on at once.
const WORKERS: usize = 4;
/// How soon a thread notices that the fleet is stopping, or tries a failed request again.
const MOMENT: Duration = Duration::from_millis(100);

/// Some simulated nodes. Dropping it leaves their Node objects behind, silent.
pub struct Fleet {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    client: Client,
    state: Mutex<State>,
    changed: Condvar,
    stopped: Condvar,
}

#[derive(Default)]
struct State {
    /// The nodes that are not silent.
    live: BTreeSet<String>,
    /// The pods that wait for a report, by uid. Those of silent nodes stay here.
    unreported: BTreeMap<String, Value>,
    /// The nodes whose Ready condition has been taken away.
    doubted: BTreeSet<String>,
    addresses_given: u32,
    is_stopping: bool,
}

impl Fleet {
    /// A fleet with no node yet, whose nodes will renew their Leases once every `heartbeat`.
    pub fn start(admin: &Client, heartbeat: Duration) -> Self {
        let shared = Arc::new(Shared {
            client: admin.clone(),
            state: Mutex::default(),
            changed: Condvar::new(),
            stopped: Condvar::new(),
        });
        let spawn = |work: fn(&Shared, Duration)| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || work(&shared, heartbeat))
        };
        let mut threads = vec![
            spawn(nodes::beat),
            spawn(|shared, _| shared.follow("/api/v1/nodes", nodes::note)),
            spawn(|shared, _| shared.follow("/api/v1/pods", pods::note)),
        ];
        threads.extend((0..WORKERS).map(|_| spawn(|shared, _| pods::work(shared))));
        Self { shared, threads }
    }

    /// Registers a node with 8 cores, 32 GiB and room for 110 pods, and waits until it takes pods.
    /// Its `kubernetes.io/hostname` label is its name.
    #[track_caller]
    pub fn add(&self, name: &str, labels: &[(&str, &str)], taints: &[Value]) {
        self.register(name, labels, taints);
        self.wait_until_ready(name);
    }

    /// As [`add`](Self::add), without waiting.
    #[track_caller]
    pub fn register(&self, name: &str, labels: &[(&str, &str)], taints: &[Value]) {
        self.shared.client.post("/api/v1/nodes", &nodes::manifest(name, labels, taints)).ok();
        self.revive(name);
    }

    /// Waits until the node is Ready, and the control plane has lifted its own taints.
    #[track_caller]
    pub fn wait_until_ready(&self, name: &str) {
        self.shared.client.wait_for(&nodes::path(name), "Ready and untainted", nodes::takes_pods);
    }

    /// Makes a node stop its heartbeats and its reports.
    pub fn silence(&self, name: &str) {
        self.shared.state().live.remove(name);
    }

    /// Makes a silent node catch up and carry on.
    pub fn revive(&self, name: &str) {
        self.shared.state().live.insert(name.to_owned());
        self.shared.changed.notify_all();
    }

    /// Silences a node and deletes its object.
    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.silence(name);
        self.shared.client.delete(&nodes::path(name)).ok();
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.shared.state().is_stopping = true;
        self.shared.changed.notify_all();
        self.shared.stopped.notify_all();
        let is_sound = self.threads.drain(..).all(|thread| thread.join().is_ok());
        assert!(is_sound || thread::panicking(), "a simulated node failed");
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets `time` pass. False means that the fleet is stopping.
    fn pause(&self, time: Duration) -> bool {
        let waited = self.stopped.wait_timeout_while(self.state(), time, |it| !it.is_stopping);
        waited.is_ok_and(|(state, _)| !state.is_stopping)
    }

    /// Passes on each version of each object in a collection, and starts over when the watch ends.
    fn follow(&self, path: &str, note: fn(&mut State, Value)) {
        let path = format!("{path}?watch=true");
        while self.pause(MOMENT) {
            let Ok(Ok(mut watch)) = self.client.request("GET", &path).try_watch() else { continue };
            while !self.state().is_stopping {
                match watch.next_within(MOMENT) {
                    Ok(Some(mut event)) if event["type"] != "DELETED" => {
                        note(&mut self.state(), event["object"].take());
                        self.changed.notify_one();
                    }
                    Ok(Some(_)) | Err(_) => {}
                    Ok(None) => break,
                }
            }
        }
    }

    /// The status of the answer, or `None` while the server is away.
    fn send(&self, method: &str, path: &str, body: &Value) -> Option<u16> {
        let content_type = match method {
            "PATCH" => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request = self.client.request(method, path).body(content_type, body.to_string());
        let reply = request.try_send().ok().filter(|reply| reply.status < 500)?;
        // An object may go or change under a node. Anything else is a fault of the simulation.
        assert!(matches!(reply.status, 200..300 | 404 | 409), "{method} {path}: {}", reply.text());
        Some(reply.status)
    }
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
