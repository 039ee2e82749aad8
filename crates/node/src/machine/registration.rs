//! Keeps the node's own Node object present and truthful.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use objects::edit::Edit;
use objects::enrolment::OWN_ADDRESSES;
use objects::meta::Meta;
use objects::volumes::local;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use super::Machine;
use crate::api::{self, Change, Client, Path, Watch};
use crate::backoff::Backoff;
use crate::eviction::{Pressure, Pressures};

/// How long a starting agent has to get ready, so that a mere restart never shows as NotReady.
const SETTLING: Duration = Duration::from_secs(2);

/// What must hold before the node takes pods.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Readiness {
    pub(crate) tunnel: Tunnel,
    pub(crate) pods_are_listed: bool,
    pub(crate) runtime_is_down: bool,
    pub(crate) stopping: bool,
    pub(crate) pressures: Pressures,
}

/// How the last attempt to open the tunnel that a server answered has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Tunnel {
    #[default]
    Closed,
    OtherVersion,
    Open,
}

impl Readiness {
    fn is_ready(self) -> bool {
        self.condition()[0] == "True"
    }

    /// The type of each of the node's conditions, with its status, reason and message.
    fn conditions(self) -> Vec<(&'static str, [&'static str; 3])> {
        let pressures = Pressure::ALL.map(|it| (it.condition(), it.report(self.pressures.has(it))));
        [("Ready", self.condition())].into_iter().chain(pressures).collect()
    }

    /// The status, reason and message of the Ready condition.
    fn condition(self) -> [&'static str; 3] {
        let not_ready = |message| ["False", "KubeletNotReady", message];
        match self {
            Self { stopping: true, .. } => not_ready("the agent was stopped, and its pods with it"),
            Self { runtime_is_down: true, .. } => {
                not_ready("the container runtime does not answer")
            }
            Self { tunnel: Tunnel::OtherVersion, .. } => not_ready(
                "the server does not accept the agent's version: upgrade whichever is older",
            ),
            Self { pods_are_listed: false, .. } => not_ready("the agent has not listed its pods"),
            Self { tunnel: Tunnel::Closed, .. } => not_ready("the agent has not opened its tunnel"),
            _ => ["True", "KubeletReady", "the agent is ready for pods"],
        }
    }
}

/// Creates the Node whenever it is missing, and corrects its status whenever that is wrong.
///
/// Publishes the Node's uid on `registered`.
pub(crate) async fn maintain(
    client: &Client,
    machine: &Machine,
    store: &str,
    mut readiness: watch::Receiver<Readiness>,
    registered: watch::Sender<Option<String>>,
) {
    let own = Path::all::<Node>().select("metadata.name", &machine.name);
    let mut watch = Watch::<Value>::new(client.clone(), own);
    let mut registration =
        Registration { client, machine, store, described: false, has_address: true };
    // The outer `None` stands for not knowing yet.
    let mut seen: Option<Option<Value>> = None;
    let mut backoff = Backoff::default();
    let settled_at = Instant::now() + SETTLING;
    loop {
        tokio::select! {
            change = watch.next() => match change {
                Ok(Change::Listed(mut nodes)) => seen = Some(nodes.pop()),
                Ok(Change::Applied(node)) => seen = Some(Some(node)),
                Ok(Change::Deleted(_)) => seen = Some(None),
                // The watch of pods reports a lost server.
                Err(_) => continue,
            },
            Ok(()) = readiness.changed() => {}
            () = tokio::time::sleep_until(settled_at), if Instant::now() < settled_at => {}
        }
        let Some(node) = &mut seen else { continue };
        let ready = *readiness.borrow_and_update();
        let is_starting = !ready.is_ready() && !ready.stopping && Instant::now() < settled_at;
        let corrected = match node {
            Some(_) if is_starting => Ok(None),
            _ => registration.correct(node.as_ref(), ready).await,
        };
        match corrected {
            Ok(written) => {
                *node = written.or(node.take());
                let uid = node.as_ref().and_then(|node| node["metadata"]["uid"].as_str());
                let uid = uid.map(str::to_owned);
                registered.send_if_modified(|known| std::mem::replace(known, uid.clone()) != uid);
                backoff.clear();
            }
            Err(error) if registration.has_address && error.to_string().contains(OWN_ADDRESSES) => {
                warn!("registering node {} without an IP address: {error}", machine.name);
                registration.has_address = false;
                watch.restart();
            }
            Err(error) => {
                if backoff.is_clear() && !error.is_transient() && !error.is(StatusCode::CONFLICT) {
                    warn!("cannot register node {}, and will keep trying: {error}", machine.name);
                }
                backoff.wait().await;
                seen = None;
                watch.restart();
            }
        }
    }
}

struct Registration<'a> {
    client: &'a Client,
    machine: &'a Machine,
    /// The id of its store of volumes.
    store: &'a str,
    /// Whether this run of the agent has written the machine's facts.
    described: bool,
    /// False once the server has refused the address, as it does for two sites' private networks.
    has_address: bool,
}

impl Registration<'_> {
    /// Returns the Node if it had to be written.
    async fn correct(
        &mut self,
        node: Option<&Value>,
        readiness: Readiness,
    ) -> Result<Option<Value>, api::Error> {
        let nodes = Path::all::<Node>();
        let name = &self.machine.name;
        let reported = node.and_then(|node| node["status"]["conditions"].as_array());
        let now = json!(Time(Timestamp::now()));
        let names_store = node.and_then(|node| node.annotation(local::STORE)) == Some(self.store);
        let mut is_true = self.described && names_store;
        let mut conditions = Vec::new();
        for (kind, [status, reason, message]) in readiness.conditions() {
            let mut reported = reported.into_iter().flatten();
            let unchanged = reported.find(|each| each["type"] == kind && each["status"] == status);
            is_true &= unchanged.is_some_and(|reported| reported["message"] == message);
            conditions.push(json!({
                "type": kind,
                "status": status,
                "reason": reason,
                "message": message,
                "lastHeartbeatTime": now,
                "lastTransitionTime": unchanged.map_or(&now, |same| &same["lastTransitionTime"]),
            }));
        }
        if is_true {
            return Ok(None);
        }

        let mut wanted = self.machine.status();
        wanted["conditions"] = conditions.into();
        wanted.retain("/addresses", |it| self.has_address || it["type"] != "InternalIP");
        let annotations = json!({local::STORE: self.store});
        let written = if node.is_some() {
            if let Some(addresses) = wanted["addresses"].as_array_mut() {
                addresses.push(json!({"$patch": "replace"}));
            }
            let patch = json!({"metadata": {"annotations": annotations}, "status": wanted});
            self.client.patch(&nodes.join(name).join("status"), &patch).await?
        } else {
            let metadata =
                json!({"name": name, "labels": self.machine.labels(), "annotations": annotations});
            let node =
                json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": wanted});
            let created = self.client.create(&nodes, &node).await?;
            info!("registered node {name}");
            created
        };
        self.described = true;
        Ok(Some(written))
    }
}
