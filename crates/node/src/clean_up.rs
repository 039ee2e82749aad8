//! Stops pods that have no worker: leftovers from an earlier run, or all of them on the way out.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use runtime::{Container, Runtime};

use crate::agent::Agent;
use crate::folder::{PodFolder, try_all};
use crate::pod::checkpoint::Checkpoint;
use crate::pod::history::History;

/// Someone is waiting at a terminal, or the pod is long deleted.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The uids of all pods of which anything is on the node.
pub(crate) async fn present(agent: &Agent) -> Result<BTreeSet<String>, Failure> {
    let sandboxes = agent.runtime.sandboxes().await?.into_iter().map(|each| each.spec.pod.uid);
    Ok(sandboxes.chain(agent.folder.pods()?).chain(agent.network.pods()).collect())
}

/// Removes all of a pod that the server no longer knows.
pub(crate) async fn remove_leftover(
    agent: &Agent,
    uid: &str,
    folder: &PodFolder,
) -> Result<(), Failure> {
    stop(&*agent.runtime, &agent.holdings(uid).await?.1).await;
    agent.remove_sandboxes(uid).await?;
    Ok(agent.remove_files(uid, folder).await?)
}

/// Removes every checkpoint, so that no later agent starts a pod without a server's word.
pub(crate) async fn forget_pods(agent: &Agent) -> Result<(), Failure> {
    let mut results = Vec::new();
    for folder in agent.folder.pods()?.iter().filter_map(|uid| agent.folder.pod(uid).ok()) {
        results.push(folder.work(Checkpoint::remove).await);
    }
    Ok(try_all(results.into_iter())?)
}

/// Leaves the node as a reboot would: no process, mount, link or rule, and the files on disk still there.
///
/// A step that fails does not keep the others from being taken.
pub(crate) async fn stop_everything(agent: &Agent) -> Result<(), Failure> {
    let uids = agent.folder.pods().unwrap_or_default();
    let pods: Vec<_> =
        uids.iter().filter_map(|uid| Some((uid, agent.folder.pod(uid).ok()?))).collect();
    let mut results = Vec::new();
    for (uid, folder) in &pods {
        results.push(save_history(agent, uid, folder).await);
    }
    stop(&*agent.runtime, &agent.runtime.containers().await.unwrap_or_default()).await;
    let (sandboxes, connected) = (agent.runtime.sandboxes().await, agent.network.pods());
    let sandboxes = sandboxes.unwrap_or_default();
    let disconnected = connected.iter().map(|uid| agent.network.disconnect(uid, &sandboxes));
    results.extend(join_all(disconnected).await.into_iter().map(|it| it.map_err(Into::into)));
    results.push(agent.runtime.tear_down().await.map_err(Into::into));
    results.push(agent.network.tear_down().await.map_err(Into::into));
    for (_, folder) in &pods {
        results.push(folder.work(PodFolder::unmount).await.map_err(Into::into));
    }
    results.into_iter().collect()
}

/// Notes the runs that ended by themselves. Those that are about to be stopped stay open, so that
/// one that exits with 0 when told to stop is not taken to have finished its work.
async fn save_history(agent: &Agent, uid: &str, folder: &PodFolder) -> Result<(), Failure> {
    let (_, containers) = agent.holdings(uid).await?;
    let save = move |folder: &PodFolder| {
        let mut history = History::load(folder);
        history.learn_from_runtime(containers, Timestamp::now());
        history.save(folder)
    };
    Ok(folder.work(save).await?)
}

/// Errors are left to the removal that follows, which kills whatever is still there.
pub(crate) async fn stop(runtime: &dyn Runtime, containers: &[Container]) {
    let running = containers.iter().filter(|container| container.exit.is_none());
    join_all(running.map(|container| runtime.stop_container(&container.id, GRACE))).await;
}
