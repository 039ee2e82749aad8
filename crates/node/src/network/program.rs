//! Runs the programs that the network needs: `nft`, and CNI plugins.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 1 << 20;

pub(super) struct Output {
    pub(super) has_succeeded: bool,
    pub(super) stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Output {
    /// The first line that the program wrote on standard error.
    pub(super) fn complaint(&self) -> String {
        let text = String::from_utf8_lossy(&self.stderr);
        text.lines().next().unwrap_or("it gave no reason").chars().take(512).collect()
    }
}

/// Gives a program its `input`, and waits for its end. One that is not there is `NotFound`.
pub(super) async fn run(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Under `join` these are the agent's settings, and one may be its token.
    let names = std::env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"BULKHEAD_")) {
        command.env_remove(name);
    }
    // Ctrl-C is for the agent to act on.
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // A program that stops reading says why by its exit.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let all = futures::future::join4(feed, read(stdout), read(stderr), child.wait());
    let ((), stdout, stderr, status) = tokio::time::timeout(TIME_LIMIT, all)
        .await
        .map_err(|_| io::Error::other(format!("it took over {} s", TIME_LIMIT.as_secs())))?;
    Ok(Output { has_succeeded: status?.success(), stdout: stdout?, stderr: stderr? })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MOST_BYTES).read_to_end(&mut bytes).await?;
    Ok(bytes)
}
