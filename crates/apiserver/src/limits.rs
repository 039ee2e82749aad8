//! What one request may cost.

use std::time::Duration;

/// The largest request body, and the largest object that a client may write.
pub(crate) const BODY_BYTES: usize = 3 << 20;

/// The largest object that a node may write. The rest is room for others, who must always be able
/// to taint it and to change its pods, also within the 1.5 MiB that etcd takes by default.
pub(crate) const NODE_OBJECT_BYTES: usize = 1280 << 10;

/// Room beyond the largest object for what the server adds, such as a deletion's deadline.
pub(crate) const HEADROOM_BYTES: usize = 64 << 10;

/// How deeply a stored object may nest. With a list or an event around it, JSON readers that stop
/// at 128 levels still read it.
pub(crate) const STORED_DEPTH: usize = 120;

/// About how much of a list or a watch is encoded before it is sent.
pub(crate) const CHUNK_BYTES: usize = 64 << 10;

/// How long a request may take to start its reply. A watch or a log then runs without limit.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a connection may take over its TLS handshake, and an HTTP/1.1 request over its headers.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The URL and the headers of an HTTP/2 request. The longest selector fits, even percent-encoded.
pub(crate) const HEADER_BYTES: u32 = 64 << 10;

/// Streams on one HTTP/2 connection. A node has a watch for each Secret and ConfigMap of its pods.
/// An agent has one connection, so its share of watches must leave room there for its heartbeat.
pub(crate) const STREAMS: u32 = 8192 + 1024;

/// The text in one reply's `Warning` headers.
pub(crate) const WARNING_BYTES: usize = 4 << 10;
