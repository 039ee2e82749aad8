//! Exec, attach and port-forward.
//!
//! The server speaks to the client in whatever protocol that chose, and to the node in its own. So
//! a node's bytes reach a client only as the contents of a stream.

mod guarded;
mod options;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use channels::command::{self, Outcome, Remote, Streams};
use channels::{Io, Pipe, Protocol, Service, forward};
use http::{Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use policy::Resource;
use serde_json::Value;
use tokio::time::timeout;

use self::guarded::Guarded;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::server::Shared;
use crate::storage::Guard;
use crate::{limits, nodes};

/// How long a client gets to hear why its stream is ended.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Whether `target` is a way into a pod.
pub(crate) fn is_stream(target: &Resource) -> bool {
    (&*target.group, &*target.resource) == ("", "pods")
        && matches!(&*target.subresource, "exec" | "attach" | "portforward")
}

/// Reaches the node before it upgrades, so that most failures are an ordinary answer.
pub(crate) async fn serve(call: Call, upgrade: Option<OnUpgrade>) -> Result<Response<Body>> {
    let pod = call.access.existing()?.document;
    let action = call.access.target().subresource.clone();
    let service = if action == "portforward" { Service::Forward } else { Service::Command };
    let (protocol, headers) =
        Protocol::agree(service, &call.headers).map_err(ApiError::bad_request)?;
    let upgrade = upgrade.ok_or_else(|| ApiError::bad_request("only HTTP/1.1 can be upgraded"))?;
    if service == Service::Forward {
        let ports = options::ports(&call.query, protocol)?;
        let node = nodes::ports(&call.server, &pod).await?;
        Session::spawn(call, upgrade, move |session, client| {
            session.forward(client, protocol, node, pod, ports)
        })?;
    } else {
        let container = super::container(&pod, call.query.text("container"))?;
        let (streams, query) = options::command(&call.query, action == "exec")?;
        let node = nodes::command(&call.server, &pod, (&action, container), &query).await?;
        Session::spawn(call, upgrade, move |session, client| {
            session.command(client, protocol, node, streams)
        })?;
    }
    let mut response = reply::whole(StatusCode::SWITCHING_PROTOCOLS, TEXT, "");
    response.headers_mut().extend(headers);
    Ok(response)
}

/// A stream, which holds its permit.
#[derive(Clone)]
struct Session {
    server: Arc<Shared>,
    guard: Arc<Guard>,
}

impl Session {
    fn spawn<F: Future<Output: Send> + Send>(
        call: Call,
        upgrade: OnUpgrade,
        run: impl FnOnce(Self, TokioIo<Upgraded>) -> F + Send + 'static,
    ) -> Result<()> {
        let session = Self { server: call.server, guard: Arc::new(call.access.guard()) };
        // The node chose how long it took.
        session.guard.confirm()?;
        session.server.tasks.clone().spawn(async move {
            if let Ok(Ok(client)) = session.unless_ended(upgrade).await {
                run(session, TokioIo::new(client)).await;
            }
        });
        Ok(())
    }

    /// Drops `work` as soon as the stream may not go on, and says why.
    async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let done = tokio::select! {
            revoked = self.guard.revoked() => return Err(revoked),
            done = self.server.stopping.run_until_cancelled(work) => done,
        };
        // The work may have been the first to notice.
        self.guard.confirm()?;
        done.ok_or_else(|| ApiError::unavailable("the server is stopping"))
    }

    async fn command(self, client: impl Io, protocol: Protocol, node: Pipe, streams: Streams) {
        let accepted = self.unless_ended(command::accept(client, protocol, streams)).await;
        let Ok(Ok(mut client)) = accepted else { return };
        let relay = async {
            match command::connect(Guarded::new(node, &self.guard), streams).await {
                Ok(Remote { stdin, stdout, stderr, control }) => {
                    client.relay(stdin, stdout, stderr, &control).await
                }
                Err(error) => Some(Outcome::Failed(format!("cannot reach the container: {error}"))),
            }
        };
        // To kubectl, a SPDY connection that merely closes is a success.
        match self.unless_ended(relay).await {
            Ok(Some(outcome)) => drop(self.unless_ended(client.finish(&outcome)).await),
            Ok(None) => {}
            Err(why) => {
                drop(timeout(LAST_WORDS, client.finish(&Outcome::Failed(why.to_string()))).await);
            }
        }
    }

    /// Each connection has its own way to the node. `node` carries none, and ends with the pod.
    async fn forward(
        self,
        client: impl Io,
        protocol: Protocol,
        node: Pipe,
        pod: Value,
        ports: Vec<u16>,
    ) {
        let (session, pod) = (&self, &pod);
        let connect = move |port| async move {
            session.guard.confirm().map_err(io::Error::other)?;
            let made = timeout(limits::REPLY_TIMEOUT, nodes::dial_pod(&session.server, pod, port));
            Ok(Guarded::new(made.await?.map_err(io::Error::other)?, &session.guard))
        };
        let client = forward::accept(client, protocol, ports).await;
        tokio::select! {
            _ = self.unless_ended(client.serve(connect)) => {}
            () = forward::until_closed(node) => {}
        }
    }
}
