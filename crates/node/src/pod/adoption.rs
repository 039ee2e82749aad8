//! How a worker comes by its pod's state.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use objects::placement::NodeChoice;
use serde_json::Value;
use tracing::warn;

use super::checkpoint::Checkpoint;
use super::history::{Dismissal, History};
use super::{Pod, State};
use crate::agent::Agent;
use crate::api::Path;
use crate::backoff::Backoff;
use crate::container::message;
use crate::folder::PodFolder;

/// What the pod's folder holds.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Saved {
    pub(super) history: History,
    pub(super) checkpoint: Option<Checkpoint>,
}

/// Finds out what became of the pod before this agent.
pub(super) async fn adopt(agent: &Agent, folder: &PodFolder, pod: &Pod) -> (State, Saved) {
    let load = |folder: &PodFolder| {
        Ok(Saved { history: History::load(folder), checkpoint: Checkpoint::load(folder) })
    };
    let saved = folder.work(load).await.unwrap_or_default();
    let mut backoff = Backoff::default();
    let (sandboxes, containers) = loop {
        match agent.holdings(pod.uid()).await {
            Ok(found) => break found,
            Err(error) => warn!("cannot look for the containers of pod {}: {error}", pod.name()),
        }
        backoff.wait().await;
    };
    let (mut history, now) = (saved.history.clone(), Timestamp::now());
    history.learn_from_status(&pod.status);
    history.learn_from_runtime(containers, now);
    for (name, runs) in &mut history.containers {
        if let Some(end) = runs.latest.end.as_mut().filter(|end| end.message.is_none()) {
            end.message =
                message::read(agent, folder, pod, name, runs.latest.attempt, end.code).await;
        }
    }

    // Only a container in it shows that the volumes of a sandbox were all made.
    let is_in_use =
        |id: &_| history.containers.values().any(|runs| runs.latest.sandbox.as_ref() == Some(id));
    let sandbox =
        sandboxes.into_iter().filter(|each| each.ready).map(|each| each.id).find(is_in_use);
    let is_new = history.start_time.is_none() && !history.has_runs();
    let mut state = State::new(pod, history, sandbox, now);
    if is_new && wants_another_node(agent, pod).await {
        let why = "the node is outside its node selector or affinity";
        state.dismiss(Dismissal::rejection("NodeAffinity", why));
    }
    (state, saved)
}

/// The Node is read anew, since a label that the scheduler saw may not have reached a watch yet.
async fn wants_another_node(agent: &Agent, pod: &Pod) -> bool {
    let affinity = pod.spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    if pod.spec.node_selector.is_none() && affinity.is_none() {
        return false;
    }
    let node = agent.client.get::<Value>(&Path::all::<Node>().join(&agent.machine.name)).await;
    node.is_ok_and(|node| !NodeChoice::read(&pod.as_value()).allows(&node))
}
