//! Further commands in a container, and the streams of its own.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use channels::Service;
use channels::command::{self, Control, Outcome, Remote, Size, Streams};
use http::Uri;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::Engine;
use super::client::{Failure, PATIENCE};
use super::proto::{AttachRequest, Call, ExecRequest, ExecSyncRequest, StreamResponse};
use crate::host::cgroup::Cgroup;
use crate::host::{blocking, if_present};
use crate::{
    AttachSpec, ContainerId, Error, Exec, ExecOutput, ExecProcess, ExecSpec, Result, Step,
    TerminalSize,
};

/// For how many seconds the engine may owe the exit code of a command that has ended.
const OVERDUE_SECONDS: u32 = 10;

impl Engine {
    /// Unlike a stream, this call kills its command when it is cancelled.
    pub(super) async fn run(
        &self,
        id: &ContainerId,
        command: Vec<String>,
        max_bytes: usize,
    ) -> Result<ExecOutput> {
        self.running(id).await?;
        let request = ExecSyncRequest { container_id: id.0.clone(), cmd: command };
        match self.client.call_within(Duration::MAX, request).await {
            Ok(ended) => {
                let output = ended.stdout.iter().chain(&ended.stderr).take(max_bytes);
                Ok(ExecOutput { code: ended.exit_code, output: output.copied().collect() })
            }
            Err(failure) => Err(self.explain(id, failure).await),
        }
    }

    pub(super) async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Exec> {
        let streams @ Streams { stdin, stdout, stderr, tty } =
            streams(spec.stdin, spec.terminal.is_some());
        let (container_id, cmd) = (id.0.clone(), spec.command);
        let request = ExecRequest { container_id, cmd, tty, stdin, stdout, stderr };
        let cgroup = self.cgroup_for(&self.running(id).await?);
        let exec = self.stream(id, request, streams, cgroup.filter(|_| stdin)).await?;
        if let Some(size) = spec.terminal {
            exec.process.resize(size).await?;
        }
        Ok(exec)
    }

    pub(super) async fn attach(&self, id: &ContainerId, spec: AttachSpec) -> Result<Exec> {
        let streams @ Streams { stdin, stdout, stderr, tty } = streams(spec.stdin, spec.terminal);
        let request = AttachRequest { container_id: id.0.clone(), stdin, tty, stdout, stderr };
        self.running(id).await?;
        self.stream(id, request, streams, None).await
    }

    /// The engine answers with a URL on its streaming server, which is good for one use.
    async fn stream(
        &self,
        id: &ContainerId,
        request: impl Call<Response = StreamResponse>,
        streams: Streams,
        cgroup: Option<Cgroup>,
    ) -> Result<Exec> {
        let url = match self.client.call(request).await {
            Ok(response) => response.url,
            Err(failure) => return Err(self.explain(id, failure).await),
        };
        let remote = timeout(PATIENCE, join(&url, streams)).await;
        let remote = remote.unwrap_or_else(|late| Err(late.into()));
        let Remote { stdin, stdout, stderr, control } =
            remote.step("reach the runtime's streaming server")?;
        Ok(Exec {
            stdin: stdin.map(|stdin| Box::new(stdin) as _),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            process: Box::new(Process { control, cgroup }),
        })
    }

    /// A command that failed because its container had just ended is not at fault.
    async fn explain(&self, id: &ContainerId, failure: Failure) -> Error {
        self.running(id).await.err().unwrap_or_else(|| failure.into_error(Error::Exec))
    }
}

fn streams(stdin: bool, tty: bool) -> Streams {
    Streams { stdin, stdout: true, stderr: !tty, tty }
}

async fn join(url: &str, streams: Streams) -> io::Result<Remote> {
    let url: Uri = url.parse().map_err(io::Error::other)?;
    let address = url.authority().filter(|_| url.scheme_str() == Some("http"));
    let address = address.ok_or_else(|| io::Error::other("set enable_tls_streaming = false"))?;
    let socket = TcpStream::connect(address.as_str()).await?;
    socket.set_nodelay(true)?;
    let pipe = channels::dial(socket, &url, Service::Command).await.map_err(io::Error::other)?;
    command::connect(pipe, streams).await
}

struct Process {
    control: Control,
    /// Its container's, if it is a further command that takes input.
    cgroup: Option<Cgroup>,
}

impl Process {
    /// containerd reports a command's end only once it has written all the input, and nothing reads
    /// that any more. This resolves when the output has ended and no further command is left.
    async fn overdue(&self) {
        let Some(cgroup) = &self.cgroup else { return std::future::pending().await };
        let mut seconds = 0;
        while seconds < OVERDUE_SECONDS {
            sleep(Duration::from_secs(1)).await;
            let cgroup = cgroup.clone();
            // The one is the container's own command.
            let has_ended = self.control.has_output_ended()
                && matches!(
                    if_present(blocking(move || cgroup.entrants()).await),
                    Ok(None | Some(1))
                );
            seconds = if has_ended { seconds + 1 } else { 0 };
        }
    }
}

#[async_trait]
impl ExecProcess for Process {
    async fn wait(&self) -> Result<i32> {
        let outcome = tokio::select! {
            biased;
            outcome = self.control.wait() => outcome,
            () = self.overdue() => Outcome::Failed(
                "the command has ended, but the runtime gives no exit code while input is unread"
                    .to_owned(),
            ),
        };
        match outcome {
            Outcome::Exited(code) => Ok(code),
            Outcome::Failed(reason) => Err(Error::Exec(reason)),
        }
    }

    async fn resize(&self, TerminalSize { columns, rows }: TerminalSize) -> Result<()> {
        self.control.resize(Size { columns, rows }).await;
        Ok(())
    }
}
