//! The garbage collector: objects follow their owners, in the background or the foreground, or are
//! orphaned by them.
//!
//! The [`graph`] holds the ownership of every object but Events. It only raises suspicions: each
//! [`chore`] reads the server before it changes anything.

mod chore;
mod graph;
mod object;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use self::chore::{Chore, Task};
use self::graph::{Graph, Place, Standing};
use self::object::{Object, Stage};
use crate::control::{self, Api, Plan, Reconciler, Resource, Roster, Subject, Update};
use crate::discovery::{self, Served};
use crate::{Controller, Rule};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "generic-garbage-collector",
    rules: &[Rule::new(&["get", "list", "watch", "patch", "delete"], discovery::EVERYTHING)],
    events: Some("garbage-collector-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let (served, watcher) = (discovery::watch(&api), api.clone());
    let (roster, objects) = Roster::new(move |&resource: &Resource| {
        let project = |object: &serde_json::Value| Some(Object::of(object));
        // The server has pods encoded whole, and would have to decode each to send less.
        if resource == Resource::PODS {
            watcher.watch_outline(resource, "", &Object::outline(), project)
        } else {
            watcher.watch_metadata(resource, "", project)
        }
    });
    let objects = objects.map(|(resource, update)| News::Objects(resource, update));
    let news = stream::select(served.map(News::Served), objects);
    control::reconcile(&api, Collector { roster, ..Collector::default() }, news.boxed()).await;
}

enum News {
    Served(Vec<Served>),
    Objects(Resource, Update<Object>),
}

#[derive(Default)]
struct Collector {
    graph: Graph,
    roster: Roster<Resource>,
    /// The objects that a new kind or a new list could decide, without any news of their owners.
    undecided: BTreeSet<Place>,
}

impl Collector {
    /// For an object that lives for as long as one of its owners does.
    fn follow_owners(&mut self, place: &Place, object: &Object, plan: &mut Plan<Chore>) {
        let mut is_suspect = false;
        for owner in &object.owners {
            let standing = self.graph.standing(place, owner);
            is_suspect |=
                matches!(standing, Standing::Absent | Standing::Abroad | Standing::Waiting);
            if standing != Standing::Present {
                self.undecided.insert(place.clone());
            }
            if matches!(standing, Standing::Abroad | Standing::OutOfReach) {
                let subject = Subject::new(place.resource, &place.key, &object.uid);
                let message = format!(
                    "The owner {} {} is in a namespace that this object is not in",
                    owner.kind, owner.name
                );
                plan.note(subject.warning("OwnerRefInvalidNamespace", message));
            }
        }
        if is_suspect {
            let owners = object.owners.iter().map(|owner| self.graph.address(place, owner));
            let has_dependents = self.graph.dependents(place, object).next().is_some();
            let task = Task::Collect { owners: owners.collect(), has_dependents };
            plan.then([Chore::new(place, object, task)]);
        }
    }
}

impl Reconciler for Collector {
    type Key = Place;
    type News = News;
    type Action = Chore;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Place>) {
        if !matches!(news, News::Objects(_, Update::One(..))) {
            touched.append(&mut self.undecided);
        }
        match news {
            News::Served(mut served) => {
                // They are many, they change often, and the server expires them.
                let is_event = |of: Resource| {
                    of.plural == "events" && matches!(of.group, "" | "events.k8s.io")
                };
                served.retain(|served| !is_event(served.resource));
                self.roster.set(served.iter().map(|served| served.resource).collect());
                self.graph.serve(&served, touched);
            }
            News::Objects(resource, update) => self.graph.apply(resource, update, touched),
        }
    }

    /// No plan waits for a list that it does not need, so one bad resource cannot stop the rest.
    fn is_ready(&self) -> bool {
        true
    }

    fn plan(&mut self, place: &Place, _: Timestamp) -> Plan<Chore> {
        self.undecided.remove(place);
        let mut plan = Plan::default();
        let Some(object) = self.graph.get(place).cloned() else { return plan };
        match object.stage {
            Stage::Living => self.follow_owners(place, &object, &mut plan),
            Stage::Leaving => {}
            Stage::Orphaning => {
                let among = self.graph.resources_within_reach(place);
                plan.then([Chore::new(place, &object, Task::Orphan { among })]);
            }
            Stage::Waiting
                if self.graph.is_complete() && !self.graph.is_blocked(place, &object) =>
            {
                plan.then([Chore::new(place, &object, Task::Release)]);
            }
            Stage::Waiting => _ = self.undecided.insert(place.clone()),
        }
        plan
    }
}
