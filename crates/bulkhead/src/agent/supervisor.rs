//! Keeps the agent running, and stops it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use node::Stop;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::Arguments;
use super::child::{End, Launch, PROMPT_TIME};
use crate::terminal;
use crate::up::RestartPause;

/// How long an agent that is to leave its pods gets to exit.
const LEAVING: Duration = PROMPT_TIME.saturating_mul(2);

/// The local node's agent, as `up` holds it.
pub(crate) struct Supervisor {
    orders: watch::Sender<Option<Stop>>,
    task: JoinHandle<Result<()>>,
    given_up: CancellationToken,
}

impl Supervisor {
    /// Starts the agent. If it cannot run, one line says why, and the cluster goes on without it.
    pub(crate) fn start(arguments: Arguments, log: LevelFilter) -> Result<Self> {
        let binary = std::env::current_exe().map_err(|error| {
            anyhow!("cannot find this program's own file: {error}; check that /proc is mounted")
        })?;
        let through_sudo = !rustix::process::geteuid().is_root();
        if through_sudo {
            terminal::say("Only the node's agent needs root: starting it through sudo.");
        }
        let launch = Launch { binary, arguments, log, through_sudo };
        let (orders, given_up) = (watch::Sender::new(None), CancellationToken::new());
        let (heard, at_end) = (orders.subscribe(), given_up.clone().drop_guard());
        let task = tokio::spawn(async move {
            let _at_end = at_end;
            supervise(&launch, heard).await
        });
        Ok(Self { orders, task, given_up })
    }

    /// Cancelled once there is no agent, and will be none.
    pub(crate) fn given_up(&self) -> CancellationToken {
        self.given_up.clone()
    }

    /// Ends the agent. It is an error if pods that were to be stopped may remain.
    pub(crate) async fn stop(self, how: Stop) -> Result<()> {
        self.orders.send_replace(Some(how));
        match how {
            Stop::StopPods => self.task.await?,
            Stop::LeavePods => timeout(LEAVING, self.task).await.unwrap_or(Ok(Ok(())))?,
        }
    }
}

async fn supervise(launch: &Launch, mut orders: watch::Receiver<Option<Stop>>) -> Result<()> {
    let (mut pause, mut has_run) = (RestartPause::default(), false);
    loop {
        let is_last_try = orders.borrow().is_some();
        let started = Instant::now();
        let end = launch.run(next_order(&mut orders)).await;
        let order = *orders.borrow();
        let status = match (end, order) {
            (End::Obeyed, Some(_)) | (_, Some(Stop::LeavePods)) => return Ok(()),
            (End::GaveUp(reason), Some(Stop::StopPods)) => return Err(anyhow!(reason)),
            (End::GaveUp(reason), None) => return do_without(&reason),
            (End::NotStarted(reason), Some(Stop::StopPods)) if has_run => {
                return Err(anyhow!("pods may remain: {}", not_started(launch, &reason)));
            }
            (End::NotStarted(_), Some(Stop::StopPods)) => return Ok(()),
            (End::NotStarted(reason), None) => return do_without(&not_started(launch, &reason)),
            (End::Crashed(status), Some(Stop::StopPods)) if is_last_try => {
                return Err(anyhow!(
                    "the agent crashed ({status}), so pods may remain; start and stop it again"
                ));
            }
            (End::Crashed(status), _) => status.to_string(),
            (End::Obeyed, None) => "unasked".to_owned(),
        };
        has_run = true;
        tracing::warn!("the node's agent ended ({status}); starting it again");
        // Pods can be stopped only by an agent, so that order is a reason to start one at once.
        let waiting = timeout(pause.after(started.elapsed()), next_order(&mut orders));
        if waiting.await == Ok(Stop::LeavePods) {
            return Ok(());
        }
    }
}

async fn next_order(orders: &mut watch::Receiver<Option<Stop>>) -> Stop {
    let order = orders.wait_for(Option::is_some).await.ok().and_then(|order| *order);
    order.unwrap_or(Stop::LeavePods)
}

fn not_started(launch: &Launch, reason: &str) -> String {
    if launch.through_sudo {
        format!("its agent needs root ({reason}); run this from a terminal with sudo, or as root")
    } else {
        format!("cannot start {}: {reason}", launch.binary.display())
    }
}

fn do_without(reason: &str) -> Result<()> {
    terminal::warning(format_args!("serving with no node: {reason}"));
    Ok(())
}
