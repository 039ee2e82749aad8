//! Where a pod's claims let it run.
//!
//! A claim that waits for its first consumer is told the node, and the pod is bound once the claim
//! has its volume. The binder picks that volume, so the scheduler has no right to write one.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use objects::meta::Meta;
use objects::volumes::{Claim, Class, Volume};
use serde_json::Value;

use super::misfit::Misfit;
use super::node::Node;
use super::pod::Waiting;
use crate::control::{Api, Cache, Key, Resource, Update};

/// One of a pod's claims.
#[derive(PartialEq)]
pub(super) struct Use {
    pub(super) claim: String,
    is_ephemeral: bool,
}

impl Use {
    pub(super) fn read_all(pod: &Value) -> Box<[Self]> {
        let uses = pod.items("/spec/volumes").iter().filter_map(|volume| {
            let claim = objects::pod::claim_of(pod.name(), volume)?;
            Some(Self { claim, is_ephemeral: volume.has("/ephemeral") })
        });
        uses.collect()
    }
}

pub(super) enum News {
    Claim(Update<Claim>),
    Volume(Update<Volume>),
    Class(Update<Class>),
}

pub(super) fn watch(api: &Api) -> BoxStream<'static, News> {
    let claims = api.watch(Resource::CLAIMS, "", |it| Some(Claim::read(it)));
    let volumes = api.watch(Resource::VOLUMES, "", |it| Some(Volume::read(it)));
    let classes = api.watch(Resource::STORAGE_CLASSES, "", |it| Some(Class::read(it)));
    let pairs = stream::select(claims.map(News::Claim), volumes.map(News::Volume));
    stream::select(pairs, classes.map(News::Class)).boxed()
}

#[derive(Default)]
pub(super) struct Storage {
    claims: Cache<Claim>,
    volumes: Cache<Volume>,
    classes: Cache<Class>,
}

/// What one pod's claims ask of a node.
#[derive(Default)]
pub(super) struct Needs<'a> {
    bound: Vec<(&'a Claim, &'a Volume)>,
    /// The claims that wait for a node, the largest first.
    open: Vec<(&'a Claim, &'a Class)>,
    /// The volumes that any of those could have.
    offers: Vec<&'a Volume>,
}

impl Storage {
    /// Says whether anything changed.
    pub(super) fn observe(&mut self, news: News) -> bool {
        match news {
            News::Claim(update) => self.claims.update(update),
            News::Volume(update) => self.volumes.update(update),
            News::Class(update) => self.classes.update(update),
        }
    }

    pub(super) fn is_listed(&self) -> bool {
        self.claims.is_listed() && self.volumes.is_listed() && self.classes.is_listed()
    }

    /// Notes that a claim has been told its node.
    pub(super) fn select(&mut self, key: Key, node: &str) {
        let told = |claim: &Claim| {
            let mut claim = claim.clone();
            claim.selected_node = Some(node.into());
            claim
        };
        let claim = self.claims.get(&key).map(told);
        self.claims.update(Update::One(key, claim));
    }

    /// The pod's needs, or what keeps it off every node. `is_taken` says if another pod has a claim.
    pub(super) fn needs(
        &self,
        key: &Key,
        pod: &Waiting,
        is_taken: impl Fn(&Key) -> bool,
    ) -> Result<Needs<'_>, String> {
        let mut needs = Needs::default();
        for Use { claim: name, is_ephemeral } in &pod.claims {
            let fault = |what: &str| format!("The pod's claim {name} {what}.");
            let key = key.sibling(name);
            let claim = self.claims.get(&key).ok_or_else(|| fault("does not exist yet"))?;
            let class = self.classes.get(&Key::new("", &claim.terms.class));
            let class = class.filter(|class| class.waits_for_consumer && claim.volume.is_empty());
            if claim.is_terminating {
                return Err(fault("is being deleted"));
            } else if *is_ephemeral && claim.owner.as_ref() != Some(&pod.uid) {
                return Err(fault("was not made for this pod"));
            } else if claim.is_exclusive() && is_taken(&key) {
                return Err(fault("is ReadWriteOncePod, and another pod has it"));
            } else if claim.is_complete {
                let volume = self.volumes.get(&Key::new("", &claim.volume));
                let volume = volume.filter(|volume| volume.is_held_by(claim));
                needs.bound.push((claim, volume.ok_or_else(|| fault("has lost its volume"))?));
            } else if needs.open.iter().all(|(other, _)| other.name != *name) {
                needs.open.push((claim, class.ok_or_else(|| fault("is not bound yet"))?));
            }
        }
        needs.open.sort_by_key(|(claim, _)| std::cmp::Reverse(claim.terms.size));
        if !needs.open.is_empty() {
            let suits = |it: &&Volume| needs.open.iter().any(|open| it.check_for(open.0).is_ok());
            needs.offers = self.volumes.iter().map(|(_, volume)| volume).filter(suits).collect();
        }
        Ok(needs)
    }
}

impl<'a> Needs<'a> {
    pub(super) fn misfit(&self, node: &Node) -> Option<Misfit<'a>> {
        if let Some((claim, _)) = self.bound.iter().find(|(_, it)| !it.nodes.allows(node)) {
            return Some(Misfit::FarFromVolume(&claim.name));
        }
        let mut offers =
            Vec::from_iter(self.offers.iter().copied().filter(|it| it.nodes.allows(node)));
        for &(claim, class) in &self.open {
            if claim.selected_node.as_ref().is_some_and(|selected| *selected != node.name) {
                return Some(Misfit::FarFromVolume(&claim.name));
            } else if let Some(taken) = claim.best_of(offers.iter().copied()) {
                offers.retain(|other| other.name != taken.name);
            } else if let Err(why) = class.check_provision(claim, node, node.has_store) {
                return Some(Misfit::NoVolume(&claim.name, why));
            }
        }
        None
    }

    pub(super) fn are_met(&self) -> bool {
        self.open.is_empty()
    }

    /// The name and version of each claim that has yet to be told the node.
    pub(super) fn untold(&self) -> Vec<(String, String)> {
        let untold = self.open.iter().filter(|(claim, _)| claim.selected_node.is_none());
        untold.map(|(claim, _)| (claim.name.clone(), claim.version.clone())).collect()
    }
}
