//! `metrics.k8s.io`, which `kubectl top` reads: what nodes and pods consume.
//!
//! The caller's permit selects the Nodes or Pods, as it would for a list of them. Each one's numbers
//! are then looked up in the [`reports`] of its own node, so no node can speak of another's pods.

mod reports;
mod summary;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::Response;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::reports::Reports;
use self::reports::{Received, Silence};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, Presenter};
use crate::storage::{Cursor, Object};
use crate::verbs;

/// How long a request waits for all its nodes, which may have to queue. Late ones are left out.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn is_asked_for(call: &Call) -> bool {
    call.served().group == objects::usage::GROUP
}

pub(crate) async fn serve(call: &Call) -> Result<Response<Body>> {
    let presenter = Presenter::negotiate(call)?;
    let subjects = call.access.measured()?;
    if call.verb() == "get" {
        let absent = || ApiError::not_found(call.access.target());
        let subject = subjects.get().ok_or_else(absent)?;
        subjects.audit_read(&subject);
        let node = node_of(call, &subject).ok_or_else(absent)?;
        let received = reports::of(&call.server, node).await;
        call.access.confirm()?;
        let received = received.map_err(|why| ApiError::unavailable(format!("the node {why}")))?;
        let metrics = metrics(call, &subject, &received).ok_or_else(absent)?;
        return Ok(presenter.object(http::StatusCode::OK, &Object::unstored(&metrics)));
    }

    let subjects = subjects.list(&verbs::selectors(call)?, &Cursor::default(), None)?.objects;
    let nodes = subjects.iter().filter_map(|subject| node_of(call, subject)).collect();
    let heard = gather(call, nodes).await;
    let mut items = Vec::new();
    for subject in &subjects {
        let received = node_of(call, subject).and_then(|node| heard.get(node));
        let metrics = received.and_then(|received| metrics(call, subject, received));
        items.extend(metrics.map(|metrics| Arc::new(Object::unstored(&metrics))));
        tokio::task::coop::consume_budget().await;
    }
    call.access.confirm()?;
    let list = presenter.list(&json!({}), items);
    Ok(list.map(|body| reply::while_allowed(body, call.access.clone())))
}

/// The reports of those `nodes` that answer, with a warning if some do not.
async fn gather<'a>(call: &Call, nodes: BTreeSet<&'a str>) -> HashMap<&'a str, Arc<Received>> {
    let deadline = Instant::now() + PATIENCE;
    let reports = nodes.iter().map(|node| timeout_at(deadline, reports::of(&call.server, node)));
    let reports = join_all(reports).await;
    let (mut heard, mut silences) = (HashMap::new(), Vec::new());
    for (node, report) in nodes.iter().zip(reports) {
        match report.unwrap_or(Err(Silence::Late)) {
            Ok(received) => _ = heard.insert(*node, received),
            Err(why) => silences.push(why),
        }
    }
    // The caller may have no right to the nodes' names.
    call.warnings.extend(silences.first().map(|why| {
        format!("the usage on {} of {} nodes is left out: one {why}", silences.len(), nodes.len())
    }));
    heard
}

/// A pod that waits to be scheduled has none.
fn node_of<'a>(call: &Call, subject: &'a Object) -> Option<&'a str> {
    let node = if call.served().namespaced { &subject.node } else { subject.name() };
    (!node.is_empty()).then_some(node)
}

fn metrics(call: &Call, subject: &Object, Received { report, at }: &Received) -> Option<Value> {
    if call.served().namespaced {
        report.pod_metrics(&subject.document(), *at)
    } else {
        Some(report.node_metrics(&subject.document(), *at))
    }
}
