//! What a gate is started with, and why it may refuse to start.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use store::Engine;
use store::etcd::{ConnectError, Connection};

use crate::Url;

/// How a gate serves.
pub struct Config {
    /// Where to serve clients.
    pub listen: Vec<Url>,
    /// Where to serve health and metrics alone.
    pub listen_metrics: Vec<Url>,
    /// What the list of members gives as the gate's URLs, if not those that it listens on.
    pub advertised: Option<Vec<String>>,
    /// For the `https` URLs.
    pub tls: Option<Tls>,
    /// Whether to listen beyond loopback even without TLS and authentication.
    pub allow_insecure: bool,
    /// How much history to keep.
    pub retention: Retention,
    /// A member is defragmented once this many of its bytes are free, and half. `None` is never.
    pub defragment_bytes: Option<u64>,
    /// The rest.
    pub limits: Limits,
}

/// Plain HTTP on a free port of loopback, with no upkeep but recovery from a full store.
impl Default for Config {
    fn default() -> Self {
        Self {
            listen: vec![Url { secure: false, address: ([127, 0, 0, 1], 0).into() }],
            listen_metrics: Vec::new(),
            advertised: None,
            tls: None,
            allow_insecure: false,
            retention: Retention::default(),
            defragment_bytes: None,
            limits: Limits::default(),
        }
    }
}

/// Where the keys are.
pub enum Storage {
    /// In a store of the gate's own, which should leave compaction to the gate.
    Embedded {
        /// The store.
        engine: Engine,
        /// The name of the one member.
        name: String,
        /// Puts are refused once this many bytes are in use.
        quota_bytes: u64,
    },
    /// In an etcd cluster, to which the gate connects as root.
    Etcd(Connection),
}

/// The files of a TLS server, in PEM.
pub struct Tls {
    /// The gate's certificate, and then its chain.
    pub cert_file: PathBuf,
    /// That certificate's key.
    pub key_file: PathBuf,
    /// If given, every client must show a certificate from one of these authorities.
    pub trusted_ca_file: Option<PathBuf>,
    /// Whether that certificate's common name is taken for the user.
    pub names_user: bool,
}

/// A revision is compacted once it passes either limit. With neither, only clients compact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// How long a revision is kept after the next one.
    pub age: Option<Duration>,
    /// How many revisions are kept.
    pub revisions: Option<u64>,
}

/// Sizes and times. The defaults are etcd's.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The largest write.
    pub request_bytes: usize,
    /// The most comparisons or steps along any path through a transaction.
    pub txn_operations: usize,
    /// The work to hash a new password, from 4 to 31. Each step doubles it.
    pub bcrypt_cost: u32,
    /// How long a token can start calls.
    pub token_life: Duration,
    /// How often the embedded store tells a quiet watch where it is, if the watch asked.
    pub progress_interval: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 1536 << 10,
            txn_operations: 128,
            bcrypt_cost: 10,
            token_life: Duration::from_secs(300),
            progress_interval: Duration::from_secs(600),
        }
    }
}

/// The gate did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The network could listen in.
    #[error(
        "refusing to listen on {0}, which is beyond loopback, without TLS; use https:// with \
         --cert-file and --key-file, or give --allow-insecure"
    )]
    Unencrypted(Url),
    /// The network could do anything.
    #[error(
        "refusing to listen on {0}, which is beyond loopback, while authentication is off; listen \
         on loopback and run `etcdctl auth enable` first, or give --client-cert-auth, or \
         --allow-insecure"
    )]
    Unauthenticated(Url),
    /// An `https` URL has no certificate.
    #[error("cannot listen on {0} without a certificate; give --cert-file and --key-file")]
    NoCertificate(Url),
    /// The address is taken, or not this machine's.
    #[error("cannot listen on {url}: {cause}; choose another address or port")]
    Listen {
        /// As it was given.
        url: Url,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is missing, or not what it was given as.
    #[error("cannot use {file} for TLS: {cause}; check that it holds what it should, in PEM")]
    Tls {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The settings for etcd could never work.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The store did not answer, or not with what a gate wrote.
    #[error("cannot read the gate's users and roles: {0}")]
    Store(String),
}
