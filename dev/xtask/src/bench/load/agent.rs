//! The requests of a node's agent, with its pauses and its ways of recovering.
//!
//! They mirror `api/watch.rs`, `machine/lease.rs` and `tunnel.rs` of the node's crate.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::{Ping, RecvStream};
use http::Method;
use objects::enrolment::{API_VERSION, ENROLMENTS};
use objects::meta::Meta;
use objects::volumes::local::DISCARD_FIELD;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use tokio_rustls::client::TlsStream;

use super::backoff::Backoff;
use super::layout::{Layout, Node, app_name};
use super::link::{Failure, in_time, next_chunk};
use super::{manifests, scan};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const RENEWAL: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(15);

/// A collection that a node follows.
pub(crate) struct Watch {
    resource: &'static str,
    /// It ends where another parameter can follow.
    path: String,
    /// A list with fewer items is a fault.
    least: usize,
}

impl Watch {
    fn new(
        within: &str,
        resource: &'static str,
        field: Option<(&str, &str)>,
        least: usize,
    ) -> Self {
        let query = field.map(|(field, value)| format!("fieldSelector={field}%3D{value}&"));
        Self { resource, path: format!("{within}/{resource}?{}", query.unwrap_or_default()), least }
    }

    pub(crate) fn of_pods(node: &Node, least: usize) -> Self {
        Self::new("/api/v1", "pods", Some(("spec.nodeName", &node.name)), least)
    }

    /// All that an agent follows while its pods run.
    pub(crate) fn all(node: &Node, layout: Layout, with_peers: bool) -> Vec<Self> {
        let named = |within, resource, name: &str| {
            Self::new(within, resource, Some(("metadata.name", name)), 1)
        };
        let own = format!("/apis/{API_VERSION}");
        let team = format!("/api/v1/namespaces/{}", node.namespace());
        let mut all = vec![
            Self::of_pods(node, layout.pods_on(node.number)),
            named("/api/v1", "nodes", &node.name),
            named(&own, ENROLMENTS, &node.name),
            named(&team, "configmaps", "kube-root-ca.crt"),
            Self::new("/api/v1", "persistentvolumes", Some((DISCARD_FIELD, &node.name)), 0),
            Self::new("/api/v1", "services", None, layout.services),
            Self::new("/apis/discovery.k8s.io/v1", "endpointslices", None, layout.services),
        ];
        all.extend(with_peers.then(|| Self::new(&own, "nodepeers", None, layout.nodes)));
        all.extend((0..layout.apps).map(|app| named(&team, "secrets", &app_name(app))));
        all
    }

    /// Lists and watches for ever.
    pub(crate) async fn follow(self, node: Arc<Node>) {
        let (mut version, mut backoff) = (None, Backoff::default());
        loop {
            let outcome = match self.open(&node, &mut version).await {
                Ok(events) => {
                    let (_open, opened) = (node.link.record.open(), Instant::now());
                    let outcome = self.read(&node, events, &mut version).await;
                    backoff.clear_if_it_lasted(opened);
                    outcome
                }
                Err(failure) => Err(failure),
            };
            let ended = || Failure::Unreachable("the server ended it".into());
            let failure = outcome.err().unwrap_or_else(ended);
            if !(matches!(failure, Failure::Unreachable(_)) || failure.is(429) || failure.is(503)) {
                version = None;
            }
            node.pause_after(self.resource, &failure, &mut backoff).await;
        }
    }

    async fn open(&self, node: &Node, version: &mut Option<u64>) -> Result<RecvStream, Failure> {
        let (link, path) = (&node.link, &self.path);
        let from = match *version {
            Some(from) => from,
            None => *version.insert(self.list(node).await?),
        };
        let path = format!("{path}watch=true&allowWatchBookmarks=true&resourceVersion={from}");
        let (head, events) =
            in_time(link.begin(Method::GET, &path, Bytes::new())).await?.into_parts();
        // Stock does not say.
        let revision = head.headers.get("bulkhead-revision").and_then(|it| it.to_str().ok());
        if revision.is_some_and(|revision| revision.parse().unwrap_or(0) < from) {
            return Err(Failure::Unreadable("the server's revision has fallen"));
        }
        Ok(events)
    }

    /// Returns the list's version.
    async fn list(&self, node: &Node) -> Result<u64, Failure> {
        let listing = node.link.list_once(self.path.trim_end_matches(['?', '&'])).await?;
        if listing.items() < self.least {
            let detail = format!("{} of {} on {}", listing.items(), self.least, node.name);
            node.link.record.note_fault(format!("a list of {} was short", self.resource), detail);
        }
        listing.version().ok_or(Failure::Unreadable("a list has no version"))
    }

    async fn read(
        &self,
        node: &Node,
        mut events: RecvStream,
        version: &mut Option<u64>,
    ) -> Result<(), Failure> {
        let mut unread = Vec::new();
        while let Some(chunk) = next_chunk(&mut events).await? {
            unread.extend_from_slice(&chunk);
            let Some(end) = unread.iter().rposition(|&byte| byte == b'\n') else { continue };
            let rest = unread.split_off(end + 1);
            for event in std::mem::replace(&mut unread, rest)[..end].split(|&byte| byte == b'\n') {
                if event.starts_with(br#"{"type":"ERROR""#) {
                    let event: Value = serde_json::from_slice(event).unwrap_or_default();
                    let code = event.integer("/object/code").unwrap_or(0) as u16;
                    return Err(node.link.refusal(
                        code,
                        event.text("/object/message").into(),
                        None,
                    ));
                }
                let reached = scan::version(event);
                *version = Some(reached.ok_or(Failure::Unreadable("an event has no version"))?);
                if self.resource == "pods" {
                    node.link.record.note_event(node.number, event);
                }
            }
        }
        Ok(())
    }
}

impl Node {
    /// Renews the Lease for ever, beginning at any point of a period, as nodes' clocks are apart.
    pub(crate) async fn renew_lease(self: Arc<Self>) {
        sleep(RENEWAL.mul_f64(fastrand::f64())).await;
        let mut backoff = Backoff::default();
        loop {
            match self.write_lease().await {
                Ok(_) => {
                    backoff.clear();
                    sleep(RENEWAL.mul_f64(0.9 + fastrand::f64() / 5.0)).await;
                }
                Err(failure) => self.pause_after("lease", &failure, &mut backoff).await,
            }
        }
    }

    async fn write_lease(&self) -> Result<Vec<u8>, Failure> {
        let lease = manifests::lease(&self.name, &self.uid);
        let mut patch = lease.clone();
        patch["metadata"]["ownerReferences"] =
            json!([lease["metadata"]["ownerReferences"][0], {"$patch": "replace"}]);
        let path = format!("{LEASES}/{}", self.name);
        match self.link.call_once(Method::PATCH, &path, patch.to_string().into()).await {
            Err(failure) if failure.is(404) => {
                self.link.call_once(Method::POST, LEASES, lease.to_string().into()).await
            }
            renewed => renewed,
        }
    }

    /// Keeps a tunnel open for ever, on a connection of its own.
    pub(crate) async fn keep_tunnel(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        loop {
            let failure = match in_time(self.upgrade()).await {
                Ok(tunnel) => {
                    let opened = Instant::now();
                    let outcome = self.serve(tunnel).await;
                    backoff.clear_if_it_lasted(opened);
                    outcome.err().unwrap_or(Failure::Unreachable("the server ended it".into()))
                }
                Err(failure) => failure,
            };
            self.pause_after("tunnel", &failure, &mut backoff).await;
        }
    }

    async fn upgrade(&self) -> Result<TlsStream<TcpStream>, Failure> {
        let (dialer, name) = (&self.link.dialer, &self.name);
        let mut tunnel = dialer.dial("http/1.1").await?;
        let request = format!(
            "POST /api/v1/nodes/{name}/tunnel HTTP/1.1\r\nHost: {}\r\nConnection: Upgrade\r\n\
             Upgrade: bulkhead-tunnel/1\r\nContent-Length: 0\r\n\r\n",
            dialer.address
        );
        tunnel.write_all(request.as_bytes()).await?;
        tunnel.flush().await?;
        // By the byte, since what follows is HTTP/2's.
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(tunnel.read_u8().await?.to_ascii_lowercase().into());
        }
        match head.split(' ').nth(1).and_then(|code| code.parse().ok()) {
            Some(101) => Ok(tunnel),
            code => {
                let retry_after = head.lines().find_map(|line| line.strip_prefix("retry-after:"));
                Err(self.link.refusal(code.unwrap_or(0), "no upgrade".into(), retry_after))
            }
        }
    }

    /// Pings and answers pings. Nobody asks for logs, so it resets any request.
    async fn serve(&self, tunnel: TlsStream<TcpStream>) -> Result<(), Failure> {
        let mut connection = h2::server::handshake(tunnel).await?;
        let mut pings = connection.ping_pong().expect("a new connection still has it");
        let _open = self.link.record.open();
        let pinging = async {
            loop {
                sleep(PING_INTERVAL).await;
                pings.ping(Ping::opaque()).await?;
            }
        };
        let refusing = async {
            while connection.accept().await.transpose()?.is_some() {}
            Ok(())
        };
        tokio::select! {
            outcome = pinging => outcome,
            outcome = refusing => outcome,
        }
    }

    async fn pause_after(&self, what: &str, failure: &Failure, backoff: &mut Backoff) {
        if !failure.is(429) {
            self.link.record.note_failure(&format!("a node's request for its {what}"), failure);
        }
        sleep(backoff.next().max(failure.retry_after())).await;
    }
}
