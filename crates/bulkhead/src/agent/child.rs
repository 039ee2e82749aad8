//! One run of the agent's process, directly or through sudo.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{FusedFuture, maybe_done};
use node::Stop;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tracing::level_filters::LevelFilter;

use super::{Arguments, RUNNING, STOP};
use crate::logging;

/// How long the pipes of a process that has ended may stay open in another's hands.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How long sudo, which may be asking for a password, can keep an order to stop waiting.
pub(super) const PROMPT_TIME: Duration = Duration::from_secs(5);

/// How to start the agent.
pub(crate) struct Launch {
    pub(crate) binary: PathBuf,
    pub(crate) arguments: Arguments,
    pub(crate) log: LevelFilter,
    pub(crate) through_sudo: bool,
}

/// How a run ended.
pub(super) enum End {
    /// As it was asked to.
    Obeyed,
    /// The agent never ran, for this reason.
    NotStarted(String),
    /// The agent gave up, for this reason.
    GaveUp(String),
    /// By a signal or a bug.
    Crashed(ExitStatus),
}

impl Launch {
    /// Runs the agent to its end, and passes on `order` when it comes.
    pub(super) async fn run(&self, order: impl Future<Output = Stop>) -> End {
        match self.command().spawn() {
            Ok(child) => self.follow(child, order).await.unwrap_or_else(|error| {
                End::GaveUp(format!("cannot follow the agent's process: {error}"))
            }),
            Err(error) if self.through_sudo && error.kind() == io::ErrorKind::NotFound => {
                End::NotStarted("there is no sudo on the PATH".into())
            }
            Err(error) => End::NotStarted(error.to_string()),
        }
    }

    fn command(&self) -> Command {
        let mut command;
        if self.through_sudo {
            // It stays in the foreground process group, where it can ask for a password.
            command = Command::new("sudo");
            command.arg("--").arg(&self.binary);
        } else {
            command = Command::new(&self.binary);
            command.process_group(0);
        }
        let Arguments { kubeconfig, data_dir, node_name, settings } = &self.arguments;
        command.arg("agent").arg("--kubeconfig").arg(kubeconfig).arg("--data-dir").arg(data_dir);
        command.args(["--node-name", node_name, "--log", &self.log.to_string()]);
        command.args(["--log-format", logging::Format::chosen().name()]);
        command.args(settings.to_arguments());
        // Its flags say all that it needs, as they must under sudo, and it runs others' programs.
        for variable in crate::configuration::variables() {
            command.env_remove(variable);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn follow(&self, mut child: Child, order: impl Future<Output = Stop>) -> io::Result<End> {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let is_running = AtomicBool::new(false);
        let mut listening = pin!(maybe_done(listen(stdout, stderr, &is_running)));
        let mut ordering = pin!(
            async {
                pass_on(order.await, stdin).await;
                sleep(PROMPT_TIME).await;
            }
            .fuse()
        );
        let status = loop {
            tokio::select! {
                // An order that is already due is sent before the agent can end without it.
                biased;
                () = &mut ordering => {
                    if self.through_sudo && !is_running.load(Ordering::Relaxed) {
                        dismiss(&child);
                    }
                }
                () = &mut listening, if !listening.is_terminated() => {}
                status = child.wait() => break status?,
            }
        };
        let _ = timeout(LAST_WORDS, &mut listening).await;
        Ok(match (is_running.load(Ordering::Relaxed), listening.take_output().flatten()) {
            (false, complaint) => End::NotStarted(complaint.unwrap_or_else(|| status.to_string())),
            (true, Some(reason)) => End::GaveUp(reason),
            (true, None) if status.success() => End::Obeyed,
            (true, None) => End::Crashed(status),
        })
    }
}

async fn pass_on(order: Stop, mut stdin: ChildStdin) {
    if order == Stop::StopPods {
        // If the agent has just died, its exit status says so.
        let _ = stdin.write_all(format!("{STOP}\n").as_bytes()).await;
    }
}

/// SIGTERM lets sudo put the terminal back as it was.
fn dismiss(sudo: &Child) {
    if let Some(pid) = sudo.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process(pid, Signal::TERM);
    }
}

/// Reads both outputs to their ends, and passes the agent's log on.
///
/// Returns the agent's reason for giving up or, if it never ran, sudo's.
async fn listen(
    stdout: ChildStdout,
    stderr: ChildStderr,
    is_running: &AtomicBool,
) -> Option<String> {
    let (mut reports, mut log) = (lines(stdout), lines(stderr));
    let text = |line: Vec<u8>| String::from_utf8_lossy(&line).trim_end().to_owned();
    let mut complaint = None;
    loop {
        tokio::select! {
            // The agent reports that it runs before it logs anything.
            biased;
            Ok(Some(line)) = reports.next_segment() => {
                complaint = Some(text(line)).filter(|line| line != RUNNING);
                is_running.fetch_or(complaint.is_none(), Ordering::Relaxed);
            }
            Ok(Some(line)) = log.next_segment() => match text(line) {
                line if is_running.load(Ordering::Relaxed) => logging::pass_on(&line),
                line if line.is_empty() => {}
                line => complaint = Some(line),
            },
            else => return complaint,
        }
    }
}

fn lines<R: AsyncRead + Unpin>(pipe: R) -> tokio::io::Split<BufReader<R>> {
    BufReader::new(pipe).split(b'\n')
}
