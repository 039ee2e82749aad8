//! What `/metrics` reports.
//!
//! Every label takes its values from a fixed set, so no caller can make the page grow.

mod readings;

use std::sync::OnceLock;
use std::time::Duration;

use http::{Response, StatusCode};
use policy::{Identity, Request};
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::readings::Queues;
use crate::catalog::Catalog;
use crate::error::{ApiError, Result, broken_bound};
use crate::reply::{self, Body};
use crate::server::Shared;
use crate::storage::Storage;

const PREFIX: &str = "bulkhead";
const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// Stands for any value outside a label's set: a custom resource, say, or a discovery path.
const OTHER: &str = "other";
const SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

type Label = (&'static str, &'static str);

pub(crate) struct Metrics {
    registry: Registry,
    controller_requests: Family<Labels, Counter>,
    requests: Family<Answered, Counter>,
    durations: Family<[Label; 1], Histogram, fn() -> Histogram>,
    denials: Family<[Label; 2], Counter>,
    pub(crate) watches: Gauge,
    pub(crate) queues: OnceLock<Queues>,
    pub(crate) flow: FlowMetrics,
    pub(crate) audit: AuditCounters,
}

#[derive(Clone, Default)]
pub(crate) struct FlowMetrics {
    pub(crate) connections: Gauge,
    refusals: Family<[Label; 2], Counter>,
}

impl FlowMetrics {
    pub(crate) fn count_refusal(&self, caller: &'static str, limit: &'static str) {
        self.refusals.get_or_create(&[("caller", caller), ("limit", limit)]).inc();
    }
}

/// Adds one to a gauge until it is dropped.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub(crate) fn among(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct Answered {
    /// The kind of caller, never its name.
    pub(crate) caller: &'static str,
    pub(crate) verb: &'static str,
    pub(crate) code: u16,
}

/// The request's verb, as a label.
pub(crate) fn verb_of(request: &Request) -> &'static str {
    VERBS.into_iter().find(|verb| *verb == request.verb).unwrap_or(OTHER)
}

#[derive(Clone, Default)]
pub(crate) struct AuditCounters {
    pub(crate) overflowed: Counter,
    pub(crate) lost: Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    controller: String,
    verb: &'static str,
    group: String,
    /// With its subresource, as a role names it.
    resource: String,
    outcome: &'static str,
}

/// A controller's request that has not been answered yet.
pub(crate) struct Attempt(Labels);

impl Attempt {
    /// `None` unless the caller is a controller.
    pub(crate) fn of(storage: &Storage, caller: &Identity, request: &Request) -> Option<Self> {
        let controller = storage.with_policy(|state| state.controller(caller))?.to_owned();
        let verb = verb_of(request);
        let (group, resource) = built_in(&storage.catalog(), request)
            .unwrap_or_else(|| (OTHER.to_owned(), OTHER.to_owned()));
        Some(Self(Labels { controller, verb, group, resource, outcome: "ok" }))
    }
}

/// The request's group and resource, if the server has always served them.
fn built_in(catalog: &Catalog, request: &Request) -> Option<(String, String)> {
    let target = request.resource()?;
    // Reviews are never stored.
    let unstored = || catalog.find(&target.group, "v1", &target.resource);
    let served = catalog.stored_form(&target.group, &target.resource).or_else(unstored)?;
    let resource = match target.subresource.as_str() {
        "" => served.plural.clone(),
        name => format!("{}/{}", served.plural, served.subresource(name)?.name),
    };
    served.definition().is_none().then(|| (served.group.clone(), resource))
}

impl Default for Metrics {
    fn default() -> Self {
        let controller_requests = Family::default();
        let mut registry = Registry::with_prefix(PREFIX);
        let help = "Requests made under a controller's service account, by how they ended";
        registry.register("controller_requests", help, controller_requests.clone());
        let audit = AuditCounters::default();
        let help = "Audit entries beyond their caller's share, and so sent to the overflow log";
        registry.register("audit_entries_overflowed", help, audit.overflowed.clone());
        let help = "Audit entries that could not be written";
        registry.register("audit_entries_lost", help, audit.lost.clone());
        let (requests, denials, watches) = (Family::default(), Family::default(), Gauge::default());
        registry.register("requests", "Requests that have been answered", requests.clone());
        let histogram: fn() -> Histogram = || Histogram::new(SECONDS);
        let durations = Family::new_with_constructor(histogram);
        let help = "The time until a reply begins";
        registry.register("request_duration_seconds", help, durations.clone());
        registry.register("denials", "Requests that the policy has refused", denials.clone());
        registry.register("watches", "Open watches", watches.clone());
        let flow = FlowMetrics::default();
        registry.register("connections", "Open connections", flow.connections.clone());
        let help = "Requests that got 429 for exceeding their caller's share";
        registry.register("requests_throttled", help, flow.refusals.clone());
        let queues = OnceLock::new();
        Self {
            registry,
            controller_requests,
            requests,
            durations,
            denials,
            watches,
            queues,
            flow,
            audit,
        }
    }
}

impl Metrics {
    pub(crate) fn count_answer(&self, answered: &Answered, took: Duration, is_denial: bool) {
        let verb = ("verb", answered.verb);
        self.requests.get_or_create(answered).inc();
        self.durations.get_or_create(&[verb]).observe(took.as_secs_f64());
        if is_denial {
            self.denials.get_or_create(&[("caller", answered.caller), verb]).inc();
        }
    }

    pub(crate) fn count(&self, Attempt(mut labels): Attempt, failure: Option<&ApiError>) {
        if let Some(failure) = failure {
            labels.outcome =
                match (failure.denial.as_deref().map(broken_bound), failure.code.as_u16()) {
                    (Some(None), _) => "denied",
                    (Some(Some(_)), _) => "condition_unmet",
                    (None, 404 | 409 | 410) => "stale",
                    (None, 400..500) => "refused",
                    (None, _) => "failed",
                };
        }
        self.controller_requests.get_or_create(&labels).inc();
    }
}

pub(crate) async fn report(server: &Shared) -> Result<Response<Body>> {
    let (readings, mut page) = (readings::take(server).await, String::new());
    text::encode_registry(&mut page, &server.metrics.registry)
        .and_then(|()| text::encode(&mut page, &readings))
        .map_err(ApiError::internal)?;
    Ok(reply::whole(StatusCode::OK, MEDIA_TYPE, page))
}
