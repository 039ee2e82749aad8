//! A policy state to ask questions of.

use std::sync::{Arc, LazyLock};

use objects::kind::{self, Kind};
use objects::meta::Meta;
use policy::{Denial, Identity, Narrowed, Objects, Permit, Request, Resource, State, decide};
use serde_json::Value;

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) state: State,
}

impl Cluster {
    pub(crate) fn put(&mut self, resource: &str, object: &Value) -> Narrowed {
        self.state.apply(
            group_of(resource),
            resource,
            object.namespace(),
            object.name(),
            Some(object),
        )
    }

    pub(crate) fn remove(&mut self, resource: &str, namespace: &str, name: &str) -> Narrowed {
        self.state.apply(group_of(resource), resource, namespace, name, None)
    }

    /// Asks `VERB /path`, or `VERB RESOURCE[.GROUP] [[NAMESPACE]/[NAME] [FIELDS [LABELS]]]`.
    pub(crate) fn ask(&self, who: &Identity, question: &str) -> Result<Permit, Denial> {
        let mut words = question.split(' ');
        let (verb, what) = (words.next().unwrap(), words.next().unwrap());
        let request = if what.starts_with('/') {
            Request::path(verb, what)
        } else {
            let (namespace, name) = words.next().unwrap_or("/").split_once('/').unwrap();
            let fields = words.next().unwrap_or_default().parse().unwrap();
            let labels = words.next().unwrap_or_default().parse().unwrap();
            let (what, group) = what.split_once('.').unwrap_or((what, group_of(what)));
            Request::new(
                verb,
                Resource {
                    fields,
                    labels,
                    ..Resource::new(group, what).within(namespace).named(name)
                },
            )
        };
        decide(&self.state, Arc::new(who.clone()), request)
    }

    #[track_caller]
    pub(crate) fn expect(&self, who: &Identity, allowed: &[&str], refused: &[&str]) {
        for question in allowed {
            self.ask(who, question).unwrap();
        }
        for question in refused {
            assert!(self.ask(who, question).is_err(), "{} may {question}", who.name);
        }
    }

    /// Whether the request is allowed and the write then meets its conditions.
    pub(crate) fn writes(
        &self,
        who: &Identity,
        question: &str,
        old: Option<&Value>,
        new: &Value,
    ) -> bool {
        self.ask(who, question).unwrap().check_write(&self.state, self, old, Some(new)).is_ok()
    }
}

/// No condition that these tests meet looks at other objects.
impl Objects for Cluster {
    fn get(&self, _: &str, _: &str, _: &str, _: &str) -> Option<Value> {
        None
    }

    fn all(&self, _: &str, _: &str) -> Vec<Value> {
        Vec::new()
    }
}

fn group_of(resource: &str) -> &'static str {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);
    let plural = resource.split('/').next().unwrap();
    KINDS.iter().find(|kind| kind.plural == plural).map_or("", |kind| &kind.group)
}

/// `object` with the field at `pointer` set, making objects along the way.
pub(crate) fn with(object: &Value, pointer: &str, value: Value) -> Value {
    let mut object = object.clone();
    *pointer
        .split('/')
        .skip(1)
        .fold(&mut object, |parent, key| &mut parent[key.replace("~1", "/")]) = value;
    object
}
