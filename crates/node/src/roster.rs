//! Follows the node's pods, and keeps one worker running for each.

mod directory;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod as PodObject;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

pub(crate) use self::directory::Directory;
use self::directory::Entry;
use crate::agent::Agent;
use crate::api::{Change, Path, Watch};
use crate::clean_up;
use crate::eviction::Pressures;
use crate::folder::PodFolder;
use crate::machine::registration::Readiness;
use crate::pod::Pod;
use crate::pod::checkpoint::Checkpoint;
use crate::pod::history::Dismissal;
use crate::pod::worker::{self, Assignment, Standing};

/// The pause before something that should not have failed is tried again.
const RETRY: Duration = Duration::from_secs(5);

/// How long a starting agent waits for the server before it goes by its checkpoints.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

/// Owns the workers. Dropping it ends them, and leaves the pods running.
pub(crate) struct Roster {
    agent: Arc<Agent>,
    directory: Directory,
    /// Each yields the uid of its pod.
    workers: JoinSet<String>,
    /// The pods that have a checkpoint, until they have workers or the server has answered.
    remembered: Vec<Arc<Pod>>,
    sweeps: JoinSet<()>,
    leftovers: Vec<PodFolder>,
}

impl Roster {
    pub(crate) fn new(agent: Arc<Agent>, directory: Directory) -> Self {
        let folders = agent.folder.pods().unwrap_or_default();
        let checkpoints =
            folders.iter().filter_map(|uid| Checkpoint::load(&agent.folder.pod(uid).ok()?));
        Self {
            remembered: checkpoints.map(|checkpoint| checkpoint.pod).collect(),
            agent,
            directory,
            workers: JoinSet::new(),
            sweeps: JoinSet::new(),
            leftovers: Vec::new(),
        }
    }

    /// Runs for ever. While the server is away the workers carry on with what they last heard.
    pub(crate) async fn follow(&mut self, readiness: &watch::Sender<Readiness>) -> Infallible {
        let own = Path::all::<PodObject>().select("spec.nodeName", &self.agent.machine.name);
        let seen = self.remembered.iter().filter_map(|pod| pod.revision()).max();
        let mut watch = Watch::<Pod>::new(self.agent.client.clone(), own).not_before(seen);
        let out_of_patience = Instant::now() + FIRST_ANSWER;
        let mut complaint = None;
        loop {
            let is_waiting = !self.remembered.is_empty() && complaint.is_none();
            let change = tokio::select! {
                change = watch.next() => change,
                Some(Ok(uid)) = self.workers.join_next() => {
                    self.retire(&uid, readiness.borrow().pressures);
                    continue;
                }
                () = sleep_until(out_of_patience), if is_waiting => {
                    self.recall();
                    continue;
                }
            };
            let pressures = readiness.borrow().pressures;
            match change {
                Ok(Change::Applied(pod)) => self.assign(pod, Standing::Listed, pressures),
                Ok(Change::Deleted(pod)) => self.assign(pod, Standing::Gone, pressures),
                Ok(Change::Listed(pods)) => {
                    self.replace(pods, pressures);
                    if !readiness.borrow().pods_are_listed {
                        self.sweep().await;
                        readiness.send_modify(|readiness| readiness.pods_are_listed = true);
                    }
                }
                Err(error) if error.is(StatusCode::GONE) => continue,
                Err(error) => {
                    let kind = std::mem::discriminant(&error);
                    if complaint.replace(kind) != Some(kind) {
                        warn!("cannot watch this node's pods, and will keep trying: {error}");
                    }
                    // A server that turns the node away is not absent, and starts no pod.
                    if error.is_transient() {
                        self.recall();
                    }
                    continue;
                }
            }
            if complaint.take().is_some() {
                info!("watching this node's pods again");
            }
        }
    }

    /// Ends the workers, and waits until none of them can still change a folder.
    pub(crate) async fn dismiss(mut self) {
        self.workers.shutdown().await;
        self.sweeps.shutdown().await;
        self.agent.actions.close();
        self.agent.actions.wait().await;
        let entries = std::mem::take(&mut *self.directory.0.lock());
        for folder in entries.into_values().map(|entry| entry.folder).chain(self.leftovers) {
            folder.settled().await;
        }
    }

    /// Runs the pods as their checkpoints have them.
    fn recall(&mut self) {
        for pod in std::mem::take(&mut self.remembered) {
            self.assign(Arc::unwrap_or_clone(pod), Standing::Remembered, Pressures::default());
        }
    }

    fn replace(&mut self, mut pods: Vec<Pod>, pressures: Pressures) {
        self.remembered.clear();
        let listed: HashSet<_> = pods.iter().map(Pod::uid).collect();
        for (uid, entry) in self.directory.0.lock().iter() {
            if !listed.contains(uid.as_str()) {
                self.agent.ledger.lock().vacate(uid);
                entry.assignments.send_modify(|assignment| assignment.standing = Standing::Gone);
            }
        }
        // Those that the node has taken come first, and then whoever asked first.
        pods.sort_by_cached_key(|pod| {
            (!self.has_taken(pod), pod.metadata.creation_timestamp.clone())
        });
        for pod in pods {
            self.assign(pod, Standing::Listed, pressures);
        }
    }

    fn assign(&mut self, mut pod: Pod, standing: Standing, pressures: Pressures) {
        // Often the larger part of a pod, and of no use here.
        pod.metadata.managed_fields = None;
        let pod = Arc::new(pod);
        if standing == Standing::Gone || pod.has_finished() {
            // The scheduler has stopped counting it, and may send its successor at any moment.
            self.agent.ledger.lock().vacate(pod.uid());
        }
        if let Some(entry) = self.directory.0.lock().get(pod.uid()) {
            entry.assignments.send_modify(|it| (it.pod, it.standing) = (pod, standing));
            return;
        }
        match self.agent.folder.pod(pod.uid()) {
            Ok(_) if standing == Standing::Gone => {}
            Ok(folder) => {
                let dismissal = self.admit(&pod, pressures).err();
                self.hire(Assignment { pod, standing, dismissal }, folder);
            }
            Err(error) => warn!("ignoring pod {:?} for its uid: {error}", pod.name()),
        }
    }

    fn admit(&self, pod: &Pod, pressures: Pressures) -> Result<(), Dismissal> {
        match self.has_taken(pod) {
            _ if pod.has_finished() => {}
            false if !pod.is_deleted() => self.agent.ledger.lock().admit(pod, pressures)?,
            _ => self.agent.ledger.lock().keep(pod),
        }
        Ok(())
    }

    /// Whether an earlier agent admitted the pod.
    fn has_taken(&self, pod: &Pod) -> bool {
        let has_history = |folder: PodFolder| folder.history().exists();
        pod.status.start_time.is_some() || self.agent.folder.pod(pod.uid()).is_ok_and(has_history)
    }

    fn hire(&mut self, assignment: Assignment, folder: PodFolder) {
        let uid = assignment.pod.uid().to_owned();
        let (assignments, assigned) = watch::channel(assignment);
        let (publish, snapshots) = watch::channel(None);
        let entry = Entry { assignments, snapshots, folder: folder.clone() };
        self.directory.0.lock().insert(uid.clone(), entry);
        let agent = self.agent.clone();
        self.workers.spawn(async move {
            let work =
                || worker::run(agent.clone(), folder.clone(), assigned.clone(), publish.clone());
            // A fault in handling one pod must not strand it. The next worker adopts it.
            while std::panic::AssertUnwindSafe(work()).catch_unwind().await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            uid
        });
    }

    fn retire(&mut self, uid: &str, pressures: Pressures) {
        let Some(entry) = self.directory.0.lock().remove(uid) else { return };
        let Assignment { pod, standing, .. } = entry.assignments.borrow().clone();
        // A server restored from a backup can bring a pod back while its worker is removing it.
        if standing != Standing::Gone {
            self.assign(Arc::unwrap_or_clone(pod), standing, pressures);
        }
    }

    /// Removes the pods that went while no agent ran. Only a list can show which those are.
    async fn sweep(&mut self) {
        let mut uids = clean_up::present(&self.agent).await.unwrap_or_else(|error| {
            warn!("cannot look for what deleted pods have left on this node: {error}");
            Default::default()
        });
        uids.retain(|uid| !self.directory.0.lock().contains_key(uid));
        for uid in uids {
            let Ok(folder) = self.agent.folder.pod(&uid) else { continue };
            self.leftovers.push(folder.clone());
            let agent = self.agent.clone();
            self.sweeps.spawn(async move {
                while let Err(error) = clean_up::remove_leftover(&agent, &uid, &folder).await {
                    warn!("cannot remove the deleted pod {uid}, and will keep trying: {error}");
                    tokio::time::sleep(RETRY).await;
                }
            });
        }
    }
}
