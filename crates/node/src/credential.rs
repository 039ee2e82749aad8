//! Follows the node's standing in the cluster, and the file that holds its certificate.

use std::path::Path as FilePath;
use std::time::{Duration, SystemTime};

use objects::enrolment::{API_VERSION, ENROLMENTS, NODE_REVOKED};
use serde::de::IgnoredAny;
use tracing::warn;

use crate::api::{Client, Error, Path, Watch};

/// A certificate is renewed months before it expires.
const INTERVAL: Duration = Duration::from_hours(1);

/// Keeps `client` on the newest certificate in `kubeconfig`, and returns once the node is revoked.
///
/// Only the server's word that it is counts. A server that merely does not know the node, as after
/// a restore, is no reason to stop pods.
pub(crate) async fn until_revoked(client: &Client, kubeconfig: &FilePath, node: &str) {
    let own = Path::of_group(API_VERSION).join(ENROLMENTS).select("metadata.name", node);
    let mut watch = Watch::<IgnoredAny>::new(client.clone(), own);
    let mut loaded = None;
    loop {
        // Whatever ends a credential ends this watch too.
        match tokio::time::timeout(INTERVAL, watch.next()).await {
            Ok(Ok(_)) => continue,
            Ok(Err(Error::Refused { code: 401, message })) if message.starts_with(NODE_REVOKED) => {
                return;
            }
            Ok(Err(_)) | Err(_) => {}
        }
        let written = written_at(kubeconfig).await;
        if std::mem::replace(&mut loaded, written) != written {
            match client.reload(kubeconfig).await {
                Ok(()) => watch.restart(),
                Err(reason) => warn!("cannot read {} again: {reason}", kubeconfig.display()),
            }
        }
    }
}

async fn written_at(file: &FilePath) -> Option<SystemTime> {
    tokio::fs::metadata(file).await.ok()?.modified().ok()
}
