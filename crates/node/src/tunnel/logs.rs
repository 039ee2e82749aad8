//! `GET /logs/NAMESPACE/POD/UID/CONTAINER`.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use runtime::logs::Options;

use crate::agent::Agent;
use crate::pod::history::Run;
use crate::pod::status::{self, Shown};
use crate::pod::{Pod, State};
use crate::roster::Directory;

/// A status code, and one line for the user.
pub type Refusal = (StatusCode, String);

/// What a request asks for.
#[derive(Debug, Default)]
pub struct Query {
    /// The run before the present one.
    pub previous: bool,
    pub options: Options,
}

impl Query {
    /// Reads a query string. Parameters of later versions are passed over.
    pub fn parse(query: &str, now: Timestamp) -> Result<Self, Refusal> {
        let mut parsed = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let invalid = || (StatusCode::BAD_REQUEST, format!("{value:?} is not a valid {key}"));
            parsed.set(&key, &value, now).ok_or_else(invalid)?;
        }
        Ok(parsed)
    }

    fn set(&mut self, key: &str, value: &str, now: Timestamp) -> Option<()> {
        let options = &mut self.options;
        match key {
            "previous" => self.previous = value.parse().ok()?,
            "follow" => options.follow = value.parse().ok()?,
            "timestamps" => options.timestamps = value.parse().ok()?,
            "tailLines" => options.tail_lines = Some(value.parse().ok()?),
            "limitBytes" => options.limit_bytes = Some(value.parse().ok()?),
            "sinceTime" => options.since = Some(value.parse().ok()?),
            "sinceSeconds" => {
                let seconds = value.parse().ok().filter(|&seconds: &i64| seconds >= 0)?;
                options.since = now.checked_sub(SignedDuration::from_secs(seconds)).ok();
            }
            _ => {}
        }
        Some(())
    }
}

/// The run whose log is meant: the one in the container's `state`, or else in its `lastState`.
pub fn choose<'a>(
    pod: &Pod,
    state: &'a State,
    name: &str,
    previous: bool,
) -> Result<&'a Run, Refusal> {
    let refuse = |problem: &str| {
        (StatusCode::BAD_REQUEST, format!("container {name:?} in pod {:?} {problem}", pod.name()))
    };
    let found = pod.containers().find(|(_, container)| container.name == name);
    let (role, _) = found.ok_or_else(|| refuse("does not exist"))?;
    match status::shown(pod, state, role, name) {
        Shown { last: None, .. } if previous => Err(refuse("has no previous run")),
        Shown { current: Ok(run), .. } if !previous => Ok(run),
        Shown { last: Some(run), .. } | Shown { current: Ok(run), .. } => Ok(run),
        Shown { current: Err((reason, _)), .. } => {
            Err(refuse(&format!("is waiting to start: {reason}")))
        }
    }
}

pub(super) async fn open(
    agent: Arc<Agent>,
    pods: &Directory,
    target: &str,
    query: &str,
) -> Result<BoxStream<'static, io::Result<Bytes>>, Refusal> {
    let [namespace, name, uid, container] = target.split('/').collect::<Vec<_>>()[..] else {
        return Err((StatusCode::BAD_REQUEST, "the request does not name one container".into()));
    };
    let Query { previous, options } = Query::parse(query, Timestamp::now())?;
    let snapshot = super::find(pods, [namespace, name, uid]).await?;
    let run = choose(&snapshot.pod, &snapshot.state, container, previous)?;
    if run.id.is_none() {
        // Its command never started, so it said nothing.
        return Ok(stream::empty().boxed());
    }
    let (running, path) =
        (run.running().cloned(), agent.logs.file(&snapshot.pod, container, run.attempt));
    let ended = async move {
        if let Some(id) = running {
            let _ = agent.runtime.wait_container(&id).await;
        }
    };
    let unreadable = |error: io::Error| {
        (
            StatusCode::NOT_FOUND,
            format!("the log of container {container:?} cannot be read: {error}"),
        )
    };
    runtime::logs::read(path.map_err(unreadable)?, options, ended).await.map_err(unreadable)
}
