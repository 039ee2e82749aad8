//! The local node's agent: the only part that needs root, and so a process of its own.
//!
//! This file is that process, and [`supervisor`] is `up`'s side. They speak through pipes, since an
//! ordinary user cannot signal what sudo runs:
//!
//! - On standard input, the line [`STOP`] asks the agent to stop the pods and exit. End of input
//!   asks it to exit and leave them running, which is thus what happens when `up` is killed.
//! - On standard output the agent says [`RUNNING`]. If it then gives up, the next line says why.

mod child;
pub(crate) mod supervisor;

use std::io::{self, BufRead};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use node::Stop;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing::level_filters::LevelFilter;

use crate::{logging, terminal};

const STOP: &str = "stop";
const RUNNING: &str = "running";

/// The threads that unpack images and write volumes at one time.
const BLOCKING_THREADS: usize = 16;

#[derive(Clone, clap::Args)]
pub(crate) struct Arguments {
    #[arg(long)]
    pub(crate) kubeconfig: PathBuf,
    #[arg(long)]
    pub(crate) data_dir: PathBuf,
    #[arg(long)]
    pub(crate) node_name: String,
    #[command(flatten)]
    pub(crate) settings: node::Settings,
}

pub(crate) fn run(arguments: Arguments, log: LevelFilter) -> ExitCode {
    terminal::say(RUNNING);
    logging::start(log);
    match serve(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(error);
            ExitCode::from(crate::ERROR)
        }
    }
}

fn serve(arguments: Arguments) -> Result<()> {
    block_on(async {
        // Ctrl-C reaches the whole process group, and `up` decides what follows. Unlike an ignored
        // signal, a handled one is not passed down to containers.
        let _interrupts = signal(SignalKind::interrupt())?;
        // Nor may a closing terminal cut short the stopping of pods.
        let _hangups = signal(SignalKind::hangup())?;
        // A node that cannot run containers should leave nothing of root's in the data folder.
        node::preflight(&arguments.settings).await?;
        Ok(node::run(arguments.into_config(), listen_for_order()?).await?)
    })
}

impl Arguments {
    pub(crate) fn into_config(self) -> node::Config {
        let Self { kubeconfig, data_dir, node_name, settings } = self;
        let shim = runtime::shim::Command::own_binary([crate::SHIM]);
        node::Config { kubeconfig, data_dir, node_name, shim, settings }
    }
}

/// Runs an agent on the threads that suit it.
pub(crate) fn block_on(agent: impl Future<Output = Result<()>>) -> Result<()> {
    let threads = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let outcome = threads.block_on(agent);
    // An image that is still being unpacked is not worth waiting for.
    threads.shutdown_background();
    outcome
}

fn listen_for_order() -> io::Result<impl Future<Output = Stop>> {
    let (stop, stopping) = oneshot::channel();
    thread::Builder::new().name("orders".into()).spawn(move || {
        if io::stdin().lock().lines().map_while(Result::ok).any(|line| line == STOP) {
            let _ = stop.send(Stop::StopPods);
        }
    })?;
    Ok(async { stopping.await.unwrap_or(Stop::LeavePods) })
}
