//! Keeps one Endpoints object for each Service, for the clients that predate slices.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::service::{Served, Service};
use super::{Directory, Listing, digest, replacing};
use crate::control::{self, Api, Cache, Key, Patch, Plan, Reconciler, Resource, Update, Write};
use crate::{Controller, Rule};

const NAME: &str = "endpoint-controller";
const ENDPOINTS: Resource = Resource::v1("", "Endpoints", "endpoints");
const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const CAPACITY: usize = 1000;

pub(crate) const CONTROLLER: Controller = Controller {
    name: NAME,
    rules: &[
        super::WATCH_PODS,
        super::WATCH_SERVICES,
        Rule::new(&["list", "watch", "create", "patch", "delete"], ENDPOINTS),
    ],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let published = api.watch(ENDPOINTS, "", |endpoints| Some(Published::read(endpoints)));
    let news =
        stream::select(Directory::watch(&api).map(News::Listing), published.map(News::Endpoints));
    control::reconcile(&api, Publisher::default(), news.boxed()).await;
}

pub(super) enum News {
    Listing(Listing),
    Endpoints(Update<Published>),
}

#[derive(PartialEq)]
pub(super) struct Published {
    uid: String,
    is_ours: bool,
    is_terminating: bool,
    digest: u64,
}

impl Published {
    pub(super) fn read(endpoints: &Value) -> Self {
        let labels = endpoints.at("/metadata/labels");
        Self {
            uid: endpoints.uid().into(),
            is_ours: endpoints.label(MANAGED_BY) == Some(NAME),
            is_terminating: endpoints.is_terminating(),
            digest: digest(&(
                labels,
                endpoints.annotation(OVER_CAPACITY),
                endpoints.items("/subsets"),
            )),
        }
    }
}

#[derive(Default)]
pub(super) struct Publisher {
    directory: Directory,
    published: Cache<Published>,
}

impl Publisher {
    fn document(&self, key: &Key, service: &Service) -> Value {
        let family = service.families[0];
        let backends = self.directory.backends(key, service).filter_map(|(name, pod)| {
            let ports = service.ports_on(pod);
            let is_listed = (service.publishes_all || !pod.is_terminating)
                && (!ports.is_empty() || service.is_headless && !service.has_ports());
            let is_unready = !(pod.is_ready || service.publishes_all);
            Some((
                is_unready,
                pod.address(family).filter(|_| is_listed)?,
                ports,
                pod.identity(name, key),
            ))
        });
        let mut backends = Vec::from_iter(backends);
        // If some must be left out, they are those that are not ready.
        backends.sort_by_key(|(is_unready, address, ..)| (*is_unready, *address));
        let annotations = (backends.len() > CAPACITY).then(|| json!({OVER_CAPACITY: "truncated"}));

        let mut subsets = BTreeMap::<Served<'_>, Value>::new();
        for (is_unready, address, ports, mut entry) in backends.into_iter().take(CAPACITY) {
            entry["ip"] = address.to_string().into();
            let list = if is_unready { "/notReadyAddresses" } else { "/addresses" };
            subsets.entry(ports).or_insert_with_key(empty_subset).push(list, entry);
        }
        json!({
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": service.published_labels(&[(MANAGED_BY, NAME)]),
                "annotations": annotations,
            },
            "subsets": Vec::from_iter(subsets.into_values()),
        })
    }
}

fn empty_subset(ports: &Served<'_>) -> Value {
    let mut subset = json!({});
    for (port, number) in ports {
        let mut port = port.document(*number);
        if port["name"] == "" {
            port.remove("/name");
        }
        subset.push("/ports", port);
    }
    subset
}

impl Reconciler for Publisher {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Listing(listing) => self.directory.observe(listing, touched),
            News::Endpoints(update) => control::observe_each(&mut self.published, update, touched),
        }
    }

    fn is_ready(&self) -> bool {
        self.directory.is_listed() && self.published.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let published = self.published.get(key);
        let Some(service) = self.directory.services.get(key) else {
            let leftover = published.filter(|it| it.is_ours && !it.is_terminating);
            return leftover.map(|it| Write::delete(ENDPOINTS, key, &it.uid)).into_iter().collect();
        };
        // Whoever has removed the selector keeps the endpoints by hand from then on.
        if !service.has_selector() || self.directory.awaits_pods(key) {
            return Plan::default();
        }
        let mut due = self.document(key, service);
        let write = match published {
            None => Some(Write::create(ENDPOINTS, due)),
            Some(published) if published.digest == Published::read(&due).digest => None,
            Some(_) => {
                due["metadata"] = json!({
                    "labels": replacing(due["metadata"]["labels"].take()),
                    "annotations": {OVER_CAPACITY: due.annotation(OVER_CAPACITY)},
                });
                Some(Write::patch(ENDPOINTS, key, Patch::Strategic(due)))
            }
        };
        write.into_iter().collect()
    }
}
