//! `PUT /exec/POD/CONTAINER`, `/attach/POD/CONTAINER` and `/portForward/POD`, where `POD` is
//! `NAMESPACE/NAME/UID`.
//!
//! The bodies of the request and of the answer make a connection, which speaks SPDY as a kubelet's
//! does. Nothing is run until the server has opened its streams there.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use channels::command::{self, Outcome, Process, Size, Streams};
use channels::{Pipe, Protocol, forward};
use futures::TryStreamExt;
use futures::stream::{BoxStream, StreamExt};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use runtime::{AttachSpec, ContainerId, Exec, ExecProcess, ExecSpec, SandboxId, TerminalSize};
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::task::AbortOnDropHandle;

use super::logs::Refusal;
use super::{find, unknown_request};
use crate::agent::Agent;
use crate::pod::worker::Snapshot;
use crate::roster::Directory;

const BUFFER_BYTES: usize = 64 << 10;

/// How long a command's start waits for the size of its terminal, which a client need not send.
const SIZE_PATIENCE: Duration = Duration::from_millis(500);

/// What a request asks for, in a pod that is able to give it.
enum Job {
    Exec(ContainerId, Streams, Vec<String>),
    Attach(ContainerId, Streams, AttachSpec),
    Forward(SandboxId, String),
}

/// Dropping the answer's body, as when the server hangs up, ends the job at once.
pub(super) async fn open(
    agent: Arc<Agent>,
    pods: Directory,
    request: Request<Incoming>,
) -> Result<BoxStream<'static, io::Result<Bytes>>, Refusal> {
    let (head, input) = request.into_parts();
    let job = job(&pods, head.uri.path(), head.uri.query().unwrap_or_default()).await?;
    let input = StreamReader::new(input.into_data_stream().map_err(io::Error::other));
    let (output, answer) = tokio::io::duplex(BUFFER_BYTES);
    let work = run(agent, pods, job, Box::new(tokio::io::join(input, output)));
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    let chunks = ReaderStream::with_capacity(answer, BUFFER_BYTES);
    Ok(chunks.inspect(move |_| _ = &task).boxed())
}

async fn job(pods: &Directory, path: &str, query: &str) -> Result<Job, Refusal> {
    let pairs = || form_urlencoded::parse(query.as_bytes());
    let [stdin, stdout, stderr, tty] =
        ["input", "output", "error", "tty"].map(|flag| pairs().any(|(key, _)| key == flag));
    let streams = Streams { stdin, stdout, stderr, tty };
    match path.split('/').collect::<Vec<_>>()[..] {
        ["", "exec", namespace, name, uid, container] => {
            let id = running(&find(pods, [namespace, name, uid]).await?, container)?;
            let words = pairs().filter(|(key, _)| key == "command").map(|(_, word)| word.into());
            Ok(Job::Exec(id, streams, words.collect()))
        }
        ["", "attach", namespace, name, uid, container] => {
            let found = find(pods, [namespace, name, uid]).await?;
            let terminal = found.pod.container(container).is_some_and(|it| it.tty == Some(true));
            Ok(Job::Attach(running(&found, container)?, streams, AttachSpec { stdin, terminal }))
        }
        ["", "portForward", namespace, name, uid] => {
            let sandbox = find(pods, [namespace, name, uid]).await?.state.sandbox().cloned();
            let idle = || (StatusCode::BAD_REQUEST, format!("pod {name:?} is not running"));
            Ok(Job::Forward(sandbox.ok_or_else(idle)?, uid.to_owned()))
        }
        _ => Err(unknown_request()),
    }
}

fn running(Snapshot { pod, state, .. }: &Snapshot, name: &str) -> Result<ContainerId, Refusal> {
    state.history().latest(name).and_then(|run| run.running().cloned()).ok_or_else(|| {
        let problem = format!("container {name:?} in pod {:?} is not running", pod.name());
        (StatusCode::BAD_REQUEST, problem)
    })
}

async fn run(agent: Arc<Agent>, pods: Directory, job: Job, server: Pipe) -> io::Result<()> {
    match job {
        Job::Exec(id, streams, command) => {
            let mut client = command::accept(server, Protocol::SPDY, streams).await?;
            let size = timeout(SIZE_PATIENCE, client.next_size()).await.unwrap_or_default();
            let terminal = streams.tty.then(|| terminal_size(size.unwrap_or_default()));
            let spec = ExecSpec { command, stdin: streams.stdin, terminal };
            relay(client, agent.runtime.exec(&id, spec).await).await;
        }
        Job::Attach(id, streams, spec) => {
            let client = command::accept(server, Protocol::SPDY, streams).await?;
            relay(client, agent.runtime.attach(&id, spec).await).await;
        }
        Job::Forward(sandbox, uid) => {
            let client = forward::accept(server, Protocol::SPDY, Vec::new()).await;
            tokio::select! {
                () = client.serve(|port| loopback(&agent, &sandbox, port)) => {}
                () = pods.released(&uid) => {}
            }
        }
    }
    Ok(())
}

async fn relay(mut client: command::Client, started: runtime::Result<Exec>) {
    let outcome = match started {
        Ok(Exec { stdin, stdout, stderr, process }) => {
            client.relay(stdin, stdout, stderr, &Running(process)).await
        }
        Err(error) => Some(Outcome::Failed(error.to_string())),
    };
    if let Some(outcome) = outcome {
        client.finish(&outcome).await;
    }
}

/// The caller chooses only the port.
async fn loopback(agent: &Agent, sandbox: &SandboxId, port: u16) -> io::Result<Pipe> {
    let connected = match agent.runtime.connect(sandbox, (Ipv4Addr::LOCALHOST, port).into()).await {
        Err(error) => {
            let other = agent.runtime.connect(sandbox, (Ipv6Addr::LOCALHOST, port).into()).await;
            other.map_err(|_| io::Error::other(format!("inside the pod, {error}")))?
        }
        Ok(connected) => connected,
    };
    connected.set_nodelay(true)?;
    Ok(Box::new(connected))
}

struct Running(Box<dyn ExecProcess>);

impl Process for Running {
    async fn wait(&self) -> Outcome {
        self.0.wait().await.map_or_else(|error| Outcome::Failed(error.to_string()), Outcome::Exited)
    }

    /// It fails only once the terminal is gone.
    async fn resize(&self, size: Size) {
        let _ = self.0.resize(terminal_size(size)).await;
    }
}

fn terminal_size(Size { columns, rows }: Size) -> TerminalSize {
    TerminalSize { columns, rows }
}
