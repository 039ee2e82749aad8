//! What `/metrics` reports.
//!
//! Every label takes its values from a fixed set, so no caller can make the page grow.

use http::{Response, StatusCode};
use policy::{Identity, Request};
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::catalog::Catalog;
use crate::error::{ApiError, Result, broken_bound};
use crate::reply::{self, Body};
use crate::storage::Storage;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// Stands for any value outside a label's set: a custom resource, say, or a discovery path.
const OTHER: &str = "other";

pub(crate) struct Metrics {
    registry: Registry,
    controller_requests: Family<Labels, Counter>,
    compaction_failing: Gauge,
    pub(crate) audit: AuditCounters,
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
        let verb = VERBS.into_iter().find(|verb| *verb == request.verb).unwrap_or(OTHER);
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
        let mut registry = Registry::with_prefix("bulkhead");
        let help = "Requests made under a controller's service account, by how they ended";
        registry.register("controller_requests", help, controller_requests.clone());
        let audit = AuditCounters::default();
        let help = "Audit entries beyond their caller's share, and so sent to the overflow log";
        registry.register("audit_entries_overflowed", help, audit.overflowed.clone());
        let help = "Audit entries that could not be written";
        registry.register("audit_entries_lost", help, audit.lost.clone());
        let compaction_failing = Gauge::default();
        let help = "1 while the compaction of etcd is denied or failing; /readyz?verbose says why";
        registry.register("store_compaction_failing", help, compaction_failing.clone());
        Self { registry, controller_requests, compaction_failing, audit }
    }
}

impl Metrics {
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

    pub(crate) fn report(&self, is_compaction_failing: bool) -> Result<Response<Body>> {
        self.compaction_failing.set(is_compaction_failing.into());
        let mut page = String::new();
        text::encode(&mut page, &self.registry).map_err(ApiError::internal)?;
        Ok(reply::whole(StatusCode::OK, MEDIA_TYPE, page))
    }
}
