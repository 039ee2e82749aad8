//! Chooses the container engine, and keeps an eye on it.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use runtime::{Builtin, Cri, Result, Runtime, shim};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::Settings;
use crate::agent::Agent;
use crate::machine::registration::Readiness;

/// How soon an engine that has stopped answering is asked again.
const RETRY: Duration = Duration::from_secs(1);

/// Says in one line why this process cannot run containers with these settings. Changes nothing.
pub async fn preflight(settings: &Settings) -> Result<()> {
    match &settings.cri_endpoint {
        Some(socket) => Cri::preflight(socket).await,
        None => runtime::preflight(),
    }
}

pub(crate) async fn open(
    folder: &Path,
    shim: shim::Command,
    settings: &Settings,
) -> Result<Box<dyn Runtime>> {
    Ok(match &settings.cri_endpoint {
        Some(socket) => Box::new(Cri::open(folder, socket).await?),
        None => Box::new(Builtin::open(folder, shim, settings.max_layer_size).await?),
    })
}

/// Gives the engine its turn for ever. The node is not ready while that fails.
pub(crate) async fn tend(agent: &Agent, readiness: &watch::Sender<Readiness>) -> Infallible {
    let interval = Duration::from_secs(agent.settings.housekeeping_interval);
    let mut was_down = false;
    loop {
        tokio::time::sleep(if was_down { RETRY } else { interval }).await;
        let outcome = agent.runtime.tend().await;
        match (&outcome, was_down) {
            (Err(error), false) => warn!("the node takes no pods for now: {error}"),
            (Ok(()), true) => info!("the container runtime answers again"),
            _ => continue,
        }
        was_down = outcome.is_err();
        readiness.send_modify(|readiness| readiness.runtime_is_down = was_down);
    }
}
