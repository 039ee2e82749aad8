//! Keeps each Service's EndpointSlices.
//!
//! Every node reads them, so an endpoint stays in its slice, and a change rewrites only that one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::service::{Family, Served, Service};
use super::{Directory, Listing, digest, replacing};
use crate::control::{
    self, Api, Cache, Index, Key, Patch, Plan, Reconciler, Resource, Update, Write,
};
use crate::{Controller, Rule};

const SLICES: Resource = Resource::v1("discovery.k8s.io", "EndpointSlice", "endpointslices");
const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
const MANAGER: &str = "endpointslice-controller.k8s.io";
const CAPACITY: usize = 100;

pub(crate) const CONTROLLER: Controller = Controller {
    name: "endpointslice-controller",
    rules: &[
        super::WATCH_PODS,
        super::WATCH_SERVICES,
        Rule::new(&["list", "watch"], Resource::NODES),
        Rule::new(&["list", "watch", "create", "patch", "delete"], SLICES),
    ],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let zone = |node: &Value| node.label("topology.kubernetes.io/zone").map(String::from);
    let news = stream::select_all([
        Directory::watch(&api).map(News::Listing).boxed(),
        api.watch_metadata(Resource::NODES, "", zone).map(News::Zone).boxed(),
        api.watch(SLICES, "", Slice::read).map(News::Slice).boxed(),
    ]);
    control::reconcile(&api, Publisher::default(), news.boxed()).await;
}

pub(super) enum News {
    Listing(Listing),
    Zone(Update<String>),
    Slice(Update<Slice>),
}

#[derive(PartialEq)]
pub(super) struct Slice {
    uid: String,
    service: String,
    owner: String,
    family: Option<Family>,
    ports: u64,
    /// Digests of the uids of its pods.
    members: Box<[u64]>,
    content: u64,
}

impl Slice {
    /// `None` for one that someone else keeps, or that is going.
    pub(super) fn read(slice: &Value) -> Option<Self> {
        let service = slice.label(SERVICE_NAME)?;
        let (ports, endpoints) = (slice.items("/ports"), slice.items("/endpoints"));
        (slice.label(MANAGED_BY) == Some(MANAGER) && !slice.is_terminating()).then(|| Self {
            uid: slice.uid().into(),
            service: service.into(),
            owner: slice.controller().map_or("", |owner| owner.text("/uid")).into(),
            family: Family::named(slice.text("/addressType")),
            ports: digest(ports),
            members: endpoints.iter().map(|it| digest(it.text("/targetRef/uid"))).collect(),
            content: digest(&(slice.at("/metadata/labels"), ports, endpoints)),
        })
    }
}

/// What one slice is to hold.
struct Draft<'a> {
    family: Family,
    ports: Vec<Value>,
    endpoints: Vec<Value>,
    /// The slice that there is for it already.
    existing: Option<(&'a Key, &'a Slice)>,
}

#[derive(Default)]
pub(super) struct Publisher {
    directory: Directory,
    zones: Cache<String>,
    slices: Cache<Slice>,
    by_service: Index<Key>,
}

impl Publisher {
    /// The endpoints of one family, by the ports that they serve and then by the digest of their uid.
    fn endpoints<'a>(
        &'a self,
        key: &'a Key,
        service: &'a Service,
        family: Family,
    ) -> BTreeMap<Served<'a>, BTreeMap<u64, Value>> {
        let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (name, pod) in self.directory.backends(key, service) {
            let Some(address) = pod.address(family) else { continue };
            let mut endpoint = pod.identity(name, key);
            endpoint["addresses"] = json!([address]);
            endpoint["conditions"] = json!({
                "ready": service.publishes_all || pod.is_ready && !pod.is_terminating,
                "serving": pod.is_ready,
                "terminating": pod.is_terminating,
            });
            if let Some(zone) = self.zones.get(&Key::new("", &pod.node)) {
                endpoint["zone"] = json!(zone);
            }
            groups.entry(service.ports_on(pod)).or_default().insert(digest(&*pod.uid), endpoint);
        }
        groups
    }

    /// Shares one family's endpoints out, and takes from `spare` the slices that it goes on using.
    fn drafts<'a>(
        &self,
        key: &Key,
        service: &Service,
        family: Family,
        spare: &mut Vec<(&'a Key, &'a Slice)>,
    ) -> Vec<Draft<'a>> {
        let is_usable = |slice: &Slice| slice.family == Some(family) && slice.owner == service.uid;
        let mut drafts = Vec::new();
        for (ports, mut unplaced) in self.endpoints(key, service, family) {
            let ports = Vec::from_iter(ports.iter().map(|(port, number)| port.document(*number)));
            let draft =
                |endpoints, existing| Draft { family, ports: ports.clone(), endpoints, existing };
            let mut group = Vec::new();
            spare.retain(|&(name, slice)| {
                let is_alike = is_usable(slice) && slice.ports == digest(&*ports);
                let members = slice.members.iter().filter(|_| is_alike);
                let kept = Vec::from_iter(members.filter_map(|member| unplaced.remove(member)));
                let is_spare = kept.is_empty();
                group.extend((!is_spare).then(|| draft(kept, Some((name, slice)))));
                is_spare
            });
            let mut unplaced = unplaced.into_values();
            for Draft { endpoints, .. } in &mut group {
                endpoints.extend(unplaced.by_ref().take(CAPACITY.saturating_sub(endpoints.len())));
            }
            while unplaced.len() > 0 {
                group.push(draft(unplaced.by_ref().take(CAPACITY).collect(), None));
            }
            drafts.extend(group);
        }
        // An empty slice tells "no endpoints" from "not published yet".
        if drafts.is_empty() {
            drafts.push(Draft { family, ports: Vec::new(), endpoints: Vec::new(), existing: None });
        }
        for draft in drafts.iter_mut().filter(|draft| draft.existing.is_none()) {
            draft.existing = spare.extract_if(.., |(_, slice)| is_usable(slice)).next();
        }
        drafts
    }
}

impl Draft<'_> {
    fn into_write(self, key: &Key, service: &Service) -> Option<Write> {
        let Self { family, ports, endpoints, existing } = self;
        let labels = service.published_labels(&[(SERVICE_NAME, &key.name), (MANAGED_BY, MANAGER)]);
        let content = digest(&(&labels, &*ports, &*endpoints));
        let mut body = json!({"addressType": family.name()});
        (body["ports"], body["endpoints"]) = (ports.into(), endpoints.into());
        if let Some((name, slice)) = existing {
            body["metadata"] = json!({"uid": slice.uid, "labels": replacing(labels)});
            return (slice.content != content)
                .then(|| Write::patch(SLICES, name, Patch::Strategic(body)));
        }
        body["metadata"] = json!({
            "namespace": key.namespace,
            "generateName": format!("{}-", key.name),
            "labels": labels,
            "ownerReferences": [{
                "apiVersion": "v1",
                "kind": "Service",
                "name": key.name,
                "uid": service.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }],
        });
        // A deletion in the foreground would never end if the slices came back.
        (!service.is_terminating).then(|| Write::create(SLICES, body))
    }
}

impl Reconciler for Publisher {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Listing(listing) => self.directory.observe(listing, touched),
            News::Zone(update) => {
                let mut moved = HashSet::new();
                self.zones.apply(update, |node, _, _| _ = moved.insert(node.name.clone()));
                // This reads every pod, but a node's zone is set about once in its life.
                if !moved.is_empty() {
                    self.directory.touch_users_of(&moved, touched);
                }
            }
            News::Slice(update) => self.slices.apply(update, |key, old, new| {
                let [old, new] = [old, new].map(|slice| slice.map(|it| key.sibling(&it.service)));
                self.by_service.refile(key, old.clone(), new.clone());
                touched.extend(old.into_iter().chain(new));
            }),
        }
    }

    fn is_ready(&self) -> bool {
        self.directory.is_listed() && self.zones.is_listed() && self.slices.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        if self.directory.awaits_pods(key) {
            return Plan::default();
        }
        let existing =
            self.by_service.get(key).filter_map(|name| Some((name, self.slices.get(name)?)));
        let (mut plan, mut spare) = (Plan::default(), Vec::from_iter(existing));
        if let Some(service) = self.directory.services.get(key).filter(|it| it.has_selector()) {
            let drafts =
                service.families.iter().flat_map(|it| self.drafts(key, service, *it, &mut spare));
            plan.then(drafts.filter_map(|draft| draft.into_write(key, service)));
        }
        // Last, so that an endpoint that moves is never missing from both slices.
        plan.then(spare.into_iter().map(|(name, slice)| Write::delete(SLICES, name, &slice.uid)));
        plan
    }
}
