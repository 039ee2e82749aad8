use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The image that needs no registry: the running binary, as `/bulkhead`. Any tag will do.
pub const SELF_IMAGE: &str = "bulkhead.local/self";

/// How long after its last use an image is spared even when the disk is full, so that one which
/// was fetched for a container is still there when that starts.
pub const IMAGE_GRACE: Duration = Duration::from_secs(120);

/// The digest of an image's configuration, such as `sha256:…`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageId(pub String);

/// An image that is ready to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub id: ImageId,
    /// `registry/repository@sha256:…`, which a pod's status reports as `imageID`.
    pub pinned_reference: String,
    /// The image's `USER`: empty, `user` or `user:group`, by name or number.
    pub user: String,
    /// The bytes that its layers take in the registry.
    pub size: u64,
}

/// How far a pull has come, for the caller to look at meanwhile.
#[derive(Debug, Default)]
pub struct PullProgress {
    fetched: AtomicU64,
    total: AtomicU64,
}

impl PullProgress {
    /// The bytes that are on the node, and those of the whole image. `None` until that is known.
    pub fn bytes(&self) -> Option<(u64, u64)> {
        let total = self.total.load(Ordering::Relaxed);
        (total > 0).then(|| (self.fetched.load(Ordering::Relaxed), total))
    }

    pub(crate) fn begin(&self, total: u64) {
        self.fetched.store(0, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.fetched.fetch_add(bytes, Ordering::Relaxed);
    }
}

/// A login for one registry.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credentials").finish_non_exhaustive()
    }
}
