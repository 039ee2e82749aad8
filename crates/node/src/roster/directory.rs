//! The node's pods by uid, for all but the roster.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::folder::PodFolder;
use crate::pod::history::Dismissal;
use crate::pod::worker::{Assignment, Snapshot};

/// Clones see the same pods.
#[derive(Clone, Default)]
pub(crate) struct Directory(pub(super) Arc<Mutex<HashMap<String, Entry>>>);

pub(super) struct Entry {
    pub(super) assignments: watch::Sender<Assignment>,
    pub(super) snapshots: watch::Receiver<Option<Snapshot>>,
    pub(super) folder: PodFolder,
}

impl Directory {
    /// A pod as it is now.
    pub(crate) async fn find(&self, uid: &str) -> Option<Snapshot> {
        self.wait_for(uid, |_| true).await
    }

    /// Waits until a pod has nothing left on the node but its status.
    pub(crate) async fn released(&self, uid: &str) {
        self.wait_for(uid, |snapshot| snapshot.state.is_released()).await;
    }

    async fn wait_for(&self, uid: &str, holds: fn(&Snapshot) -> bool) -> Option<Snapshot> {
        let mut snapshots = self.0.lock().get(uid)?.snapshots.clone();
        snapshots.wait_for(|snapshot| snapshot.as_ref().is_some_and(holds)).await.ok()?.clone()
    }

    /// Whether every worker has found out how its pod stands.
    pub(crate) fn is_complete(&self) -> bool {
        self.0.lock().values().all(|entry| entry.snapshots.borrow().is_some())
    }

    /// The pods that take up room, and have not been told to go.
    pub(crate) fn occupants(&self) -> Vec<(Snapshot, PodFolder)> {
        let occupant = |entry: &Entry| {
            let snapshot = entry.snapshots.borrow().clone()?;
            let stays = entry.assignments.borrow().dismissal.is_none();
            (stays && snapshot.state.sandbox().is_some()).then(|| (snapshot, entry.folder.clone()))
        };
        self.0.lock().values().filter_map(occupant).collect()
    }

    /// Ends a pod at once.
    pub(crate) fn dismiss(&self, uid: &str, dismissal: Dismissal) {
        if let Some(entry) = self.0.lock().get(uid) {
            entry.assignments.send_modify(|assignment| assignment.dismissal = Some(dismissal));
        }
    }
}
