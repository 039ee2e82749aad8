use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::timeout;

use super::Result;

/// How long output is awaited after the command's end: a child may keep the streams open for good.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// One more command for a running container. It gets that container's environment, working
/// directory, user, limits and confinement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecSpec {
    pub command: Vec<String>,
    /// Without it the command's input is empty.
    pub stdin: bool,
    /// Runs it on a terminal of this size, whose output all comes as `stdout`.
    pub terminal: Option<TerminalSize>,
}

impl ExecSpec {
    /// With no input and no terminal.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, ..Self::default() }
    }
}

/// How to join a container's own command.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttachSpec {
    /// Whether to take its input, if it has one.
    pub stdin: bool,
    /// Whether it was started on a terminal.
    pub terminal: bool,
}

/// In characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// A command that is running in a container.
pub struct Exec {
    /// Dropping it ends the command's input, unless that is a terminal.
    pub stdin: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    pub process: Box<dyn ExecProcess>,
}

/// Dropping it before the command has ended kills the command and its process group. CRI has no
/// way to do that, so there it only hangs up.
#[async_trait]
pub trait ExecProcess: Send + Sync {
    /// The command's exit status, or 128 plus the signal that ended it.
    async fn wait(&self) -> Result<i32>;

    /// Does nothing without a terminal.
    async fn resize(&self, size: TerminalSize) -> Result<()>;
}

/// How a command ended, and what it said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExecOutput {
    pub code: i32,
    /// Its standard output, and then its standard error.
    pub output: Vec<u8>,
}

impl Exec {
    /// Waits for the command's end. Output past `max_bytes` is read and thrown away.
    pub async fn output(self, max_bytes: usize) -> Result<ExecOutput> {
        let Self { stdin, stdout, stderr, process } = self;
        drop(stdin);
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let code = {
            let mut reading = pin!(futures::future::join(
                keep(stdout, &mut output, max_bytes),
                keep(stderr, &mut errors, max_bytes)
            ));
            tokio::select! {
                _ = &mut reading => process.wait().await?,
                code = process.wait() => {
                    let _ = timeout(LAST_WORDS, reading).await;
                    code?
                }
            }
        };
        output.append(&mut errors);
        output.truncate(max_bytes);
        Ok(ExecOutput { code, output })
    }
}

async fn keep(mut stream: impl AsyncRead + Unpin, kept: &mut Vec<u8>, max_bytes: usize) {
    let mut chunk = vec![0; 8 << 10];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..count.min(max_bytes - kept.len())]);
    }
}
