//! The controllers and the scheduler, each with its role. Internal to Bulkhead.
//!
//! A controller is an ordinary client of the API server. It keeps a small projection of what it
//! watches, and a pure `plan` turns that into actions; `control` is the one loop that feeds the
//! plan and applies what it returns. Each controller's module declares the rights that it needs.

mod account_secrets;
mod aggregation;
mod amount;
mod certificates;
mod control;
mod discovery;
mod disruption;
mod endpoints;
mod garbage;
mod generated_secrets;
mod labels;
mod namespace_deletion;
mod namespaces;
mod nodes;
mod pod_gc;
mod protection;
mod quota;
mod root_ca;
mod scheduler;
mod service_accounts;
mod shared;
mod token_secrets;
mod volumes;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use ipnet::Ipv4Net;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::Instrument;

pub use crate::certificates::user::{LONGEST_USER_LIFETIME, USER_SIGNER, check_user};
pub use crate::certificates::{Applicant, Purpose, Signer, Terms};
pub use crate::control::Queues;
use crate::control::{Api, Recorder, Resource};

/// Every controller.
pub fn all() -> Vec<Controller> {
    vec![
        scheduler::CONTROLLER,
        service_accounts::CONTROLLER,
        root_ca::CONTROLLER,
        token_secrets::CONTROLLER,
        generated_secrets::CONTROLLER,
        namespace_deletion::CONTROLLER,
        garbage::CONTROLLER,
        aggregation::CONTROLLER,
        quota::CONTROLLER,
        certificates::CONTROLLER,
        protection::OF_CLAIMS,
        protection::OF_VOLUMES,
        protection::OF_CLASSES,
        volumes::binder::CONTROLLER,
        volumes::provisioner::CONTROLLER,
        volumes::ephemeral::CONTROLLER,
        nodes::CONTROLLER,
        pod_gc::CONTROLLER,
        endpoints::slices::CONTROLLER,
        endpoints::classic::CONTROLLER,
        disruption::CONTROLLER,
        workloads::cron_job::CONTROLLER,
        workloads::daemon_set::CONTROLLER,
        workloads::deployment::CONTROLLER,
        workloads::job::CONTROLLER,
        workloads::replicas::REPLICA_SETS,
        workloads::replicas::REPLICATION_CONTROLLERS,
        workloads::stateful_set::CONTROLLER,
        workloads::time_to_live::CONTROLLER,
    ]
}

/// What controllers need to know that the API does not tell them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The certificate by which pods recognise the API server.
    pub root_ca_pem: String,
    /// Signs approved certificate requests.
    pub signer: Arc<dyn Signer>,
    /// How long a node may be silent, or missing, before anything is done about it.
    pub node_grace: Duration,
    /// What each node's range of pod addresses is cut from.
    pub pod_range: Ipv4Net,
    /// Told of each denial, since a controller that has lost its role cannot record an Event.
    pub denials: mpsc::Sender<Denial>,
    /// Told how much work waits.
    pub queues: Queues,
}

/// A request that the API server refused because the controller lacks the right.
#[derive(Clone, Debug)]
pub struct Denial {
    /// The controller's name.
    pub controller: &'static str,
    /// The server's explanation.
    pub message: String,
}

/// A controller that has not been started.
#[derive(Clone, Copy)]
pub struct Controller {
    /// Also the name of its service account in `kube-system`.
    pub name: &'static str,
    rules: &'static [Rule],
    /// The source that its Events name, if it records any. That brings the right to do so.
    events: Option<&'static str>,
    start: fn(Api, Settings) -> BoxFuture<'static, ()>,
}

impl Controller {
    /// The ClusterRole `system:controller:NAME`, which holds no right that goes unused.
    pub fn role(&self) -> Value {
        let rules = self.rules.iter().chain(self.events.map(|_| &Recorder::RULE));
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": format!("system:controller:{}", self.name)},
            "rules": Vec::from_iter(rules.map(Rule::to_value)),
        })
    }

    /// Runs until it is dropped: every failure is logged and retried.
    pub fn run(&self, client: Client, settings: Settings) -> BoxFuture<'static, ()> {
        // At this level the span names the controller in every line that is logged at all.
        let span = tracing::error_span!("controller", name = self.name);
        let (events, queue) = mpsc::channel(Recorder::QUEUE);
        let api =
            Api::new(client, self.name, settings.denials.clone(), events, settings.queues.clone());
        let recorder = Recorder::new(self.events.unwrap_or(self.name)).run(api.clone(), queue);
        let work = (self.start)(api, settings);
        let both = async {
            tokio::select! {
                () = work => {}
                () = recorder => {}
            }
        };
        Box::pin(both.instrument(span))
    }
}

/// One right in a controller's role.
struct Rule {
    verbs: &'static [&'static str],
    resource: Resource,
    subresource: Option<&'static str>,
    name: Option<&'static str>,
}

impl Rule {
    const fn new(verbs: &'static [&'static str], resource: Resource) -> Self {
        Self { verbs, resource, subresource: None, name: None }
    }

    const fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    const fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    fn to_value(&self) -> Value {
        let Resource { group, plural, .. } = self.resource;
        let resource = self.subresource.map_or(plural.into(), |sub| format!("{plural}/{sub}"));
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": self.verbs});
        if let Some(name) = self.name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    }
}
