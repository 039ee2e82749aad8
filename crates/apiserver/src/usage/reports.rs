//! Asks nodes what they consume, at a cost that neither callers nor nodes can raise.
//!
//! However many callers want a node's report, it is asked once, and its answer or its silence stands
//! for a while. Nothing is asked or kept while nobody looks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use objects::usage::{PATH, Report};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::summary;
use crate::nodes::kubelet;
use crate::server::Shared;
use crate::tunnel;

/// How many nodes are asked at one time, for all callers together.
const AT_ONCE: usize = 256;
/// How long a node has for its whole answer, of which measuring takes a second.
const ANSWER_TIME: Duration = Duration::from_secs(6);
/// Room for about 5,000 containers.
const REPORT_BYTES: usize = 512 << 10;
/// How long an answer is reused.
const FRESHNESS: Duration = Duration::from_secs(5);

pub(super) struct Received {
    pub(super) report: Report,
    /// By this server's clock.
    pub(super) at: Timestamp,
}

/// Why a node has no report. None of the node's own words is passed on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Silence {
    #[error("is not connected")]
    Unreachable,
    #[error("did not answer in time")]
    Late,
    #[error("sent no report that can be read")]
    Unreadable,
}

type Answer = Result<Arc<Received>, Silence>;

/// The reports that are on their way or still fresh, by node.
pub(crate) struct Reports {
    answers: Mutex<HashMap<String, watch::Receiver<Option<Answer>>>>,
    turns: Semaphore,
}

impl Default for Reports {
    fn default() -> Self {
        Self { answers: Mutex::default(), turns: Semaphore::new(AT_ONCE) }
    }
}

/// What `node` has said lately, or says now.
pub(super) async fn of(server: &Arc<Shared>, node: &str) -> Answer {
    let begin = || {
        let (tell, answer) = watch::channel(None);
        let errand = errand(Arc::clone(server), node.to_owned(), tell);
        tokio::spawn(server.stopping.clone().run_until_cancelled_owned(errand));
        answer
    };
    let mut answer =
        server.usage.answers.lock().entry(node.to_owned()).or_insert_with(begin).clone();
    let answer = answer.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
    answer.unwrap_or(Err(Silence::Unreachable))
}

async fn errand(server: Arc<Shared>, node: String, tell: watch::Sender<Option<Answer>>) {
    let turn = server.usage.turns.acquire().await;
    let report = timeout(ANSWER_TIME, ask(&server, &node)).await.unwrap_or(Err(Silence::Late));
    drop(turn);
    let answer = report.map(|report| Arc::new(Received { report, at: Timestamp::now() }));
    tell.send_replace(Some(answer));
    sleep(FRESHNESS).await;
    server.usage.answers.lock().remove(&node);
}

/// The only place that knows how a node is reached, and in what form it answers.
async fn ask(server: &Shared, node: &str) -> Result<Report, Silence> {
    let is_kubelet = kubelet::runs_on(server, node);
    let response = if is_kubelet {
        kubelet::get(server, node, summary::PATH).await
    } else {
        tunnel::get(server, node, PATH).await
    };
    let response = response.or(Err(Silence::Unreachable))?;
    if response.status() != StatusCode::OK {
        return Err(Silence::Unreadable);
    }
    let body = Limited::new(response.into_body(), REPORT_BYTES).collect().await;
    let body = body.or(Err(Silence::Unreadable))?.to_bytes();
    let report = if is_kubelet {
        serde_json::from_slice(&body).ok().and_then(|it| summary::read(&it))
    } else {
        serde_json::from_slice(&body).ok()
    };
    report.ok_or(Silence::Unreadable)
}
