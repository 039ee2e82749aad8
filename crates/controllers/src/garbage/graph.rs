//! Who owns whom, as far as the watches have said.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::object::{Object, Owner, Stage, Uid};
use crate::control::{Cache, Index, Key, Resource, Update};
use crate::discovery::{Served, qualified};

/// Where an object is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) resource: Resource,
    pub(super) key: Key,
}

/// What to read in order to learn whether an owner exists.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Address {
    Object(Place),
    /// Its kind was served and is no more. It is gone if the definition of this name is.
    Definition(String),
    /// There is no telling, so it counts as there.
    Unknown,
}

/// What the graph says of an owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Present,
    /// It waits for its dependents to be deleted.
    Waiting,
    Absent,
    /// It is in another namespace, which counts as absent.
    Abroad,
    /// It is in a namespace and its dependent is in none, so the reference says too little.
    OutOfReach,
    /// Its kind is not served, or not listed yet.
    Unknown,
}

#[derive(Default)]
pub(super) struct Graph {
    /// Every kind that has been served, by `Kind.group`. Those that still are have `objects`.
    kinds: HashMap<Box<str>, Served>,
    objects: BTreeMap<Resource, Cache<Object>>,
    uids: HashSet<Uid>,
    /// The objects that name each uid as an owner's, rightly or not.
    claimants: Index<Uid, Place>,
}

impl Graph {
    /// Makes these the resources that there are.
    pub(super) fn serve(&mut self, all: &[Served], touched: &mut BTreeSet<Place>) {
        let mut retired = BTreeSet::from_iter(self.objects.keys().copied());
        for &served in all {
            let Resource { kind, group, .. } = served.resource;
            self.kinds.insert(qualified(kind, group).into(), served);
            self.objects.entry(served.resource).or_default();
            retired.remove(&served.resource);
        }
        for resource in retired {
            self.apply(resource, Update::All(BTreeMap::new()), touched);
            self.objects.remove(&resource);
        }
    }

    /// Takes in news, and touches the objects that it is about, their owners and their dependents.
    pub(super) fn apply(
        &mut self,
        resource: Resource,
        update: Update<Object>,
        touched: &mut BTreeSet<Place>,
    ) {
        let Self { kinds, objects, uids, claimants } = self;
        let Some(cache) = objects.get_mut(&resource) else { return };
        cache.apply(update, |key, old, new| {
            let place = Place { resource, key: key.clone() };
            let owners = |object: Option<&Object>| {
                Vec::from_iter(object.iter().flat_map(|it| &it.owners).map(|it| it.uid.clone()))
            };
            claimants.refile(&place, owners(old), owners(new));
            if let Some(old) = old {
                uids.remove(&old.uid);
            }
            uids.extend(new.map(|new| new.uid.clone()));
            for object in old.into_iter().chain(new) {
                touched.extend(claimants.get(&object.uid).cloned());
                touched.extend(object.owners.iter().filter_map(|it| locate(kinds, &place, it)));
            }
            touched.insert(place);
        });
    }

    pub(super) fn get(&self, place: &Place) -> Option<&Object> {
        self.objects.get(&place.resource)?.get(&place.key)
    }

    /// Whether every resource has been listed.
    pub(super) fn is_complete(&self) -> bool {
        self.objects.values().all(Cache::is_listed)
    }

    /// The resources in which an object can have dependents.
    pub(super) fn resources_within_reach(&self, owner: &Place) -> Vec<Resource> {
        let served = self.kinds.values().filter(|it| self.objects.contains_key(&it.resource));
        let reached =
            served.filter(|served| served.is_namespaced || owner.key.namespace.is_empty());
        reached.map(|served| served.resource).collect()
    }

    pub(super) fn address(&self, dependent: &Place, owner: &Owner) -> Address {
        match locate(&self.kinds, dependent, owner) {
            Some(place) if self.objects.contains_key(&place.resource) => Address::Object(place),
            Some(Place { resource, .. }) => {
                Address::Definition(qualified(resource.plural, resource.group))
            }
            None => Address::Unknown,
        }
    }

    pub(super) fn standing(&self, dependent: &Place, owner: &Owner) -> Standing {
        let place = match self.address(dependent, owner) {
            Address::Object(place) => place,
            Address::Definition(_) => return Standing::Absent,
            Address::Unknown if self.kinds.contains_key(&*owner.kind) => {
                return Standing::OutOfReach;
            }
            Address::Unknown => return Standing::Unknown,
        };
        let Some(cache) = self.objects.get(&place.resource).filter(|cache| cache.is_listed())
        else {
            return Standing::Unknown;
        };
        let is_it = |object: &Object| object.uid == owner.uid;
        let is_abroad = || cache.iter().any(|(key, it)| is_it(it) && key.name == owner.name);
        match cache.get(&place.key).filter(|object| is_it(object)) {
            Some(object) if object.stage == Stage::Waiting => Standing::Waiting,
            Some(_) => Standing::Present,
            None if self.uids.contains(&owner.uid) && is_abroad() => Standing::Abroad,
            None => Standing::Absent,
        }
    }

    /// The objects with a sound reference to this one, each with whether that blocks its deletion.
    pub(super) fn dependents<'a>(
        &'a self,
        place: &'a Place,
        object: &'a Object,
    ) -> impl Iterator<Item = (&'a Place, &'a Object, bool)> {
        self.claimants.get(&object.uid).filter_map(move |at| {
            let dependent = self.get(at)?;
            let reference = dependent.owners.iter().find(|owner| {
                owner.uid == object.uid && locate(&self.kinds, at, owner).as_ref() == Some(place)
            })?;
            Some((at, dependent, reference.is_blocked))
        })
    }

    /// Whether an object that waits for its dependents must wait longer. Objects that wait for
    /// each other in a circle, and for nothing else, would wait for ever, and so need not.
    pub(super) fn is_blocked(&self, place: &Place, object: &Object) -> bool {
        let (mut awaited, mut unvisited) = (BTreeSet::new(), vec![(place, object)]);
        while let Some((place, object)) = unvisited.pop() {
            for (at, dependent, _) in self.dependents(place, object).filter(|(.., blocks)| *blocks)
            {
                if dependent.stage != Stage::Waiting {
                    return true;
                }
                if awaited.insert(at) {
                    unvisited.push((at, dependent));
                }
            }
        }
        !awaited.is_empty() && !awaited.contains(place)
    }
}

/// A reference names no namespace: an owner is in its dependent's, or in none.
fn locate(kinds: &HashMap<Box<str>, Served>, dependent: &Place, owner: &Owner) -> Option<Place> {
    let &Served { resource, is_namespaced } = kinds.get(&*owner.kind)?;
    let namespace = match (is_namespaced, &*dependent.key.namespace) {
        (true, "") => return None,
        (true, namespace) => namespace,
        (false, _) => "",
    };
    Some(Place { resource, key: Key::new(namespace, &owner.name) })
}
