//! Pairs claims with volumes, and releases the volumes of claims that are gone.
//!
//! A binding is made on the volume first, so that of two claims only one can win it. [`claim`] and
//! [`volume`] plan the next step for each side, and each step is conditional on what it saw.

mod claim;
#[cfg(test)]
mod tests;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::edit::Edit;
use objects::meta::Meta;
use objects::placement::Candidate;
use objects::volumes::{Claim, Class, Holder, Volume, local};
use serde_json::Value;

use crate::control::{
    self, Api, Cache, Change, Demand, Index, Key, Patch, Plan, Reconciler, Resource, Setback,
    Update, Write,
};
use crate::labels::Labels;
use crate::{Controller, Rule};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "persistent-volume-binder",
    rules: &[
        Rule::new(&["list", "watch", "patch"], Resource::CLAIMS),
        Rule::new(&["patch"], Resource::CLAIMS).subresource("status"),
        Rule::new(&["list", "watch", "patch"], Resource::VOLUMES),
        Rule::new(&["patch"], Resource::VOLUMES).subresource("status"),
        Rule::new(&["list", "watch"], Resource::STORAGE_CLASSES),
        Rule::new(&["list", "watch"], Resource::NODES),
    ],
    events: Some("persistentvolume-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let (demand, claims) =
        Demand::raised_by(&api, Resource::CLAIMS, |it| Some(Claim::read(it)), |_| true);
    let volumes = api.watch(Resource::VOLUMES, "", |it| Some(Volume::read(it)));
    let classes = api.watch(Resource::STORAGE_CLASSES, "", |it| Some(Class::read(it)));
    let nodes = api.watch_metadata(Resource::NODES, "", |it| Some(Node::read(it)));
    let places = stream::select(classes.map(News::Class), nodes.map(News::Node));
    let pairs = stream::select(claims.map(News::Claim), volumes.map(News::Volume));
    let news = stream::select(pairs, demand.then(places.boxed()));
    control::reconcile(&api, Binder::default(), news.boxed()).await;
}

enum News {
    Claim(Update<Claim>),
    Volume(Update<Volume>),
    Class(Update<Class>),
    Node(Update<Node>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Volume(Key),
    Claim(Key),
}

#[derive(PartialEq)]
struct Node {
    name: String,
    labels: Labels,
    has_store: bool,
}

#[derive(Default)]
struct Binder {
    claims: Cache<Claim>,
    volumes: Cache<Volume>,
    classes: Cache<Class>,
    nodes: Cache<Node>,
    /// The claims that have not had a volume.
    pending: BTreeSet<Key>,
    /// The claims by the volume that they name.
    askers: Index<String>,
    /// The volumes by the claim that they name, and under `None` the free ones.
    holdings: Index<Option<Key>>,
    /// The volume that each claim is being given, so that others do not all race for the same.
    promised: BTreeMap<Key, String>,
}

impl Reconciler for Binder {
    type Key = Side;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Side>) {
        let mut concerns_pending = false;
        match news {
            News::Claim(update) => self.claims.apply(update, |key, old, new| {
                let named = |claim: &Claim| Some(claim.volume.clone()).filter(|it| !it.is_empty());
                self.askers.refile(key, old.and_then(named), new.and_then(named));
                match new {
                    Some(claim) if !claim.is_complete => self.pending.insert(key.clone()),
                    _ => self.pending.remove(key),
                };
                touched.insert(Side::Claim(key.clone()));
                touched.extend(self.holdings.get(&Some(key.clone())).cloned().map(Side::Volume));
            }),
            News::Volume(update) => self.volumes.apply(update, |key, old, new| {
                let holder = |volume: &Volume| volume.holder.as_ref().map(key_of);
                self.holdings.refile(key, old.map(holder), new.map(holder));
                concerns_pending |= new.is_some_and(|volume| volume.holder.is_none());
                touched.insert(Side::Volume(key.clone()));
                touched.extend(self.askers.get(&*key.name).cloned().map(Side::Claim));
                touched.extend(old.into_iter().chain(new).filter_map(holder).map(Side::Claim));
            }),
            News::Class(update) => concerns_pending = self.classes.update(update),
            News::Node(update) => concerns_pending = self.nodes.update(update),
        }
        if concerns_pending {
            touched.extend(self.pending.iter().cloned().map(Side::Claim));
        }
    }

    fn is_ready(&self) -> bool {
        self.claims.is_listed() && self.volumes.is_listed()
    }

    fn plan(&mut self, side: &Side, _: Timestamp) -> Plan {
        let plan = match side {
            Side::Claim(key) => self.claims.get(key).map(|claim| claim::plan(self, key, claim)),
            Side::Volume(key) => self.volumes.get(key).map(|volume| {
                let namesake = volume.holder.as_ref().and_then(|it| self.claims.get(&key_of(it)));
                volume::plan(key, volume, namesake)
            }),
        };
        let plan = plan.unwrap_or_default();
        if let Side::Claim(key) = side {
            let taken = plan.actions().find(|write| write.resource == Resource::VOLUMES);
            self.promised.extend(taken.map(|write| (key.clone(), write.key.name.to_string())));
        }
        plan
    }

    fn settle(&mut self, side: &Side, _: Option<&Setback<Write>>) {
        if let Side::Claim(key) = side {
            self.promised.remove(key);
        }
    }
}

fn key_of(holder: &Holder) -> Key {
    Key::new(&holder.namespace, &holder.name)
}

/// A merge patch that holds only for the object at this version.
fn change(resource: Resource, key: &Key, version: &str, mut patch: Value) -> Write {
    patch.set("/metadata/resourceVersion", version);
    let change = if patch.has("/status") { Change::Status } else { Change::Patch };
    Write::new(resource, key, change(Patch::Merge(patch)))
}

impl Node {
    fn read(node: &Value) -> Self {
        let has_store = node.annotation(local::STORE).is_some();
        Self { name: node.name().into(), labels: Labels::of(node), has_store }
    }
}

impl Candidate for Node {
    fn node_name(&self) -> &str {
        &self.name
    }

    fn node_label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }
}
