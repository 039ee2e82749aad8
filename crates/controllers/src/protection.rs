//! Lets a deleted claim, volume or class of volume attributes go, once nothing uses it.
//!
//! The server gives each a finalizer when it is created. What might use one is watched only while
//! one waits to go.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{
    self, Action, Api, Cache, Failure, Key, Patch, Plan, Reconciler, Resource, Roster, Update,
};
use crate::{Controller, Rule};

const CLASSES: Resource =
    Resource::v1("storage.k8s.io", "VolumeAttributesClass", "volumeattributesclasses");

pub(crate) const OF_CLAIMS: Controller = Controller {
    name: "pvc-protection-controller",
    rules: &[
        Rule::new(&["list", "watch", "patch"], Resource::CLAIMS),
        Rule::new(&["list", "watch"], Resource::PODS),
    ],
    events: None,
    start: |api, _| Box::pin(run(api, &CLAIM)),
};

pub(crate) const OF_VOLUMES: Controller = Controller {
    name: "pv-protection-controller",
    rules: &[Rule::new(&["list", "watch", "patch"], Resource::VOLUMES)],
    events: None,
    start: |api, _| Box::pin(run(api, &VOLUME)),
};

pub(crate) const OF_CLASSES: Controller = Controller {
    name: "volumeattributesclass-protection-controller",
    rules: &[
        Rule::new(&["list", "watch", "patch"], CLASSES),
        Rule::new(&["list", "watch"], Resource::CLAIMS),
        Rule::new(&["list", "watch"], Resource::VOLUMES),
    ],
    events: None,
    start: |api, _| Box::pin(run(api, &CLASS)),
};

/// What one finalizer protects, and from what.
struct Protection {
    of: Resource,
    finalizer: &'static str,
    /// Whether the object itself says that it is in use.
    is_busy: fn(&Value) -> bool,
    /// They are in the object's namespace or, if it has none, anywhere.
    users: &'static [Resource],
    /// The names of the objects that a user holds.
    held_by: fn(&Value) -> Vec<String>,
}

const CLAIM: Protection = Protection {
    of: Resource::CLAIMS,
    finalizer: "kubernetes.io/pvc-protection",
    is_busy: |_| false,
    users: &[Resource::PODS],
    held_by: claims_of,
};

const VOLUME: Protection = Protection {
    of: Resource::VOLUMES,
    finalizer: "kubernetes.io/pv-protection",
    is_busy: |volume| volume.text("/status/phase") == "Bound",
    users: &[],
    held_by: |_| Vec::new(),
};

const CLASS: Protection = Protection {
    of: CLASSES,
    finalizer: "kubernetes.io/vac-protection",
    is_busy: |_| false,
    users: &[Resource::CLAIMS, Resource::VOLUMES],
    held_by: classes_of,
};

/// A pod holds its claims from when it has a node. Those made for it, which wait for it to go
/// first, it holds only until it has stopped.
fn claims_of(pod: &Value) -> Vec<String> {
    let has_stopped = pod.integer("/metadata/deletionGracePeriodSeconds") == Some(0);
    let claim = |volume: &Value| {
        let is_let_go = volume.has("/ephemeral") && has_stopped;
        objects::pod::claim_of(pod.name(), volume).filter(|_| !is_let_go)
    };
    let volumes =
        if pod.text("/spec/nodeName").is_empty() { &[] } else { pod.items("/spec/volumes") };
    volumes.iter().filter_map(claim).collect()
}

fn classes_of(claim_or_volume: &Value) -> Vec<String> {
    let fields = [
        "/spec/volumeAttributesClassName",
        "/status/currentVolumeAttributesClassName",
        "/status/modifyVolumeStatus/targetVolumeAttributesClassName",
    ];
    fields.iter().filter_map(|field| claim_or_volume.at(field).as_str()).map(Into::into).collect()
}

impl Protection {
    /// The version of an object that waits for nothing but its users.
    fn waiting(&self, object: &Value) -> Option<String> {
        let is_held = object.finalizers().any(|finalizer| finalizer == self.finalizer);
        (object.is_terminating() && is_held && !(self.is_busy)(object))
            .then(|| object.resource_version().to_owned())
    }

    fn holding(&self, user: &Value) -> Option<Vec<String>> {
        Some((self.held_by)(user)).filter(|held| !held.is_empty())
    }
}

async fn run(api: Api, protection: &'static Protection) {
    let watcher = api.clone();
    let (roster, users) = Roster::new(move |(namespace, resource): &Users| {
        let fields = if namespace.is_empty() {
            String::new()
        } else {
            format!("metadata.namespace={namespace}")
        };
        watcher.watch(*resource, &fields, |user| protection.holding(user))
    });
    let waiting = api.watch(protection.of, "", |object| protection.waiting(object));
    let users = users.map(|(which, update)| News::Users(which, update));
    let news = stream::select(waiting.map(News::Waiting), users);
    control::reconcile(&api, Guard::new(protection, roster), news.boxed()).await;
}

/// A namespace, or none, and a resource.
type Users = (String, Resource);

enum News {
    Waiting(Update<String>),
    Users(Users, Update<Vec<String>>),
}

struct Guard {
    protection: &'static Protection,
    waiting: Cache<String>,
    users: BTreeMap<Users, Cache<Vec<String>>>,
    roster: Roster<Users>,
}

impl Guard {
    fn new(protection: &'static Protection, roster: Roster<Users>) -> Self {
        Self { protection, waiting: Cache::default(), users: BTreeMap::new(), roster }
    }

    fn users_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = Users> + 'a {
        self.protection.users.iter().map(|&resource| (key.namespace.to_string(), resource))
    }
}

impl Reconciler for Guard {
    type Key = Key;
    type News = News;
    type Action = Release;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Waiting(update) => {
                let mut is_changed = false;
                self.waiting.apply(update, |key, _, _| {
                    is_changed = true;
                    touched.insert(key.clone());
                });
                if is_changed {
                    let wanted = self.waiting.iter().flat_map(|(key, _)| self.users_of(key));
                    let wanted = BTreeSet::from_iter(wanted);
                    self.users.retain(|which, _| wanted.contains(which));
                    self.roster.set(wanted);
                }
            }
            News::Users(which, update) => {
                let namespace = which.0.clone();
                if matches!(update, Update::All(_)) {
                    touched
                        .extend(self.waiting.in_namespace(&namespace).map(|(key, _)| key.clone()));
                }
                self.users.entry(which).or_default().apply(update, |_, old, _| {
                    touched
                        .extend(old.into_iter().flatten().map(|name| Key::new(&namespace, name)));
                });
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.waiting.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan<Release> {
        let is_free_of = |which: Users| {
            let users = self.users.get(&which);
            users.is_some_and(|users| {
                users.iter().all(|(_, held)| held.iter().all(|name| key.name != *name))
            })
        };
        let free = self.waiting.get(key).filter(|_| self.users_of(key).all(is_free_of));
        let protection = self.protection;
        Plan::from_iter(free.map(|it| Release {
            protection,
            key: key.clone(),
            version: it.clone(),
        }))
    }
}

struct Release {
    protection: &'static Protection,
    key: Key,
    version: String,
}

impl Action for Release {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let Self { protection, key, version } = self;
        // The watches may not have heard of the newest user.
        let mut is_used = false;
        for &resource in protection.users {
            let check = |user: &Value| {
                is_used |= (protection.held_by)(user).iter().any(|name| key.name == *name)
            };
            api.each(resource, &key.namespace, check).await?;
        }
        if !is_used {
            let metadata = json!({"resourceVersion": version, "$deleteFromPrimitiveList/finalizers": [protection.finalizer]});
            let patch = Patch::Strategic(json!({"metadata": metadata}));
            api.patch(protection.of, key, None, &patch).await?;
        }
        Ok(())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release {} {}", self.protection.of.kind, self.key)
    }
}

#[cfg(test)]
mod tests;
