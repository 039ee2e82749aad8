//! One `Event` of `audit.k8s.io`, as Bulkhead and stock write it.

use std::collections::BTreeMap;

use objects::selector::{FieldSelector, LabelSelector};
use serde::Deserialize;

use super::need::{FLEETING, NODE, Need, POD};
use crate::{Identity, Objection, Request, Resource};

const DECISION: &str = "authorization.k8s.io/decision";
const REASON: &str = "authorization.k8s.io/reason";
/// How many terms of a selector are kept. The caller chooses how many there are.
const MOST_TERMS: usize = 8;
/// How many words of a label selector are tried as keys, each against all of its terms.
const MOST_WORDS: usize = 128;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    /// A webhook is sent an `EventList`.
    pub(super) items: Option<Vec<Item>>,
    #[serde(rename = "auditID")]
    pub(super) id: String,
    pub(super) stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user: Option<User>,
    impersonated_user: Option<User>,
    object_ref: Option<Object>,
    response_status: Option<Status>,
    annotations: Option<BTreeMap<String, String>>,
}

/// An event of a list. Each is checked as it is read, or a line of `{}` would take gigabytes.
#[derive(Deserialize)]
#[serde(try_from = "Entry")]
pub(super) struct Item(pub(super) Entry);

impl TryFrom<Entry> for Item {
    type Error = &'static str;

    fn try_from(entry: Entry) -> Result<Self, &'static str> {
        match entry.lack() {
            Some(field) => Err(field),
            None => Ok(Self(entry)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
    extra: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    api_group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    /// It was authorized, whatever became of it then.
    Allowed,
    RefusedByScope,
    Refused,
}

impl Entry {
    /// The first field that it lacks, of those that every event has.
    pub(super) fn lack(&self) -> Option<&'static str> {
        let fields = [
            ("stage", self.stage.is_empty()),
            ("verb", self.verb.is_empty()),
            ("requestURI", self.uri.is_empty()),
            ("user", self.user.is_none()),
        ];
        fields.into_iter().find_map(|(field, is_absent)| is_absent.then_some(field))
    }

    pub(super) fn caller(&self) -> Identity {
        self.user.as_ref().map_or_else(Identity::default, |user| Identity {
            name: user.username.clone(),
            extra: user.extra.clone().unwrap_or_default(),
            ..Identity::default()
        })
    }

    pub(super) fn impersonated(&self) -> Option<&str> {
        Some(&self.impersonated_user.as_ref()?.username)
    }

    /// What Bulkhead's log says of itself.
    pub(super) fn notice(&self) -> Option<&str> {
        Some(self.annotation("bulkhead.dev/notice")).filter(|text| !text.is_empty())
    }

    fn annotation(&self, key: &str) -> &str {
        self.annotations.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str)
    }

    fn code(&self) -> u16 {
        self.response_status.as_ref().map_or(0, |status| status.code)
    }

    pub(super) fn outcome(&self) -> Outcome {
        let decision = self.annotation(DECISION);
        if decision != "forbid" && !matches!(self.code(), 401 | 403) {
            // Some answers, such as stock's 429, come before anything is authorized.
            if decision == "allow" || self.code() < 400 {
                Outcome::Allowed
            } else {
                Outcome::Refused
            }
        } else if self.objections().next().is_some() {
            Outcome::RefusedByScope
        } else {
            Outcome::Refused
        }
    }

    /// What a scope refused it for, or would have: in Bulkhead's words, or in the guard's.
    fn objections(&self) -> impl Iterator<Item = &str> {
        let notes = self.annotations.iter().flatten().filter(|(key, _)| {
            [REASON, "bulkhead.dev/findings"].contains(&key.as_str()) || key.ends_with("/finding")
        });
        let message = self.response_status.as_ref().map(|status| &status.message);
        let texts = notes.map(|(_, text)| text).chain(message).map(String::as_str);
        texts.filter(|it| {
            it.contains("under NodeScope \"") || it.contains("the default NodeScope (")
        })
    }

    /// Whether the server found the object to be the node's. Stock's log never tells.
    pub(super) fn is_own(&self) -> Option<bool> {
        let unrelated = Objection::Unrelated(String::new()).to_string();
        let says_no = |text: &str| text.contains(&unrelated) || text.contains(", but that is ");
        if self.objections().any(says_no) {
            // What is absent is nobody's.
            return (self.code() != 404 || self.outcome() != Outcome::Allowed).then_some(false);
        }
        let bounds = self.annotation("bulkhead.dev/scope");
        let was_held = bounds.contains("Own, on node") || bounds.contains("Narrow, on node");
        (was_held && self.objections().next().is_none()).then_some(true)
    }

    /// How a write broke a condition of its scope, other than by its object's node.
    pub(super) fn breach(&self) -> Option<&str> {
        let breach = self.objections().find_map(|text| Some(text.rsplit_once(", but ")?.1))?;
        breach.split(';').next().filter(|breach| !breach.starts_with("that is "))
    }

    /// The request, with the caller's node and pod put in general terms.
    pub(super) fn need(&self, caller: &Identity, node: &str) -> Need {
        let (path, query) = self.uri.split_once('?').unwrap_or((&self.uri, ""));
        let Some(object) = self.object_ref.as_ref().filter(|it| !it.resource.is_empty()) else {
            return Need::of(&Request::path(&self.verb, path));
        };
        let is_of_many = matches!(&*self.verb, "list" | "watch" | "deletecollection");
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes()).filter(|_| is_of_many);
            pairs.find(|(key, _)| key == name).unwrap_or_default().1
        };
        // One that cannot be read proves nothing.
        let fields: FieldSelector = parameter("fieldSelector").parse().unwrap_or_default();
        let written = parameter("labelSelector");
        let labels: LabelSelector = written.parse().unwrap_or_default();
        let target = Resource {
            group: object.api_group.clone(),
            resource: object.resource.clone(),
            subresource: object.subresource.clone(),
            fields: fields.clone(),
            ..Resource::default()
        };
        let target = target.within(&object.namespace).named(&object.name);
        let mut need = Need::of(&Request::new(&self.verb, target.named_by_selector(&self.verb)));

        let is_at_home = caller.as_service_account().is_some_and(|it| it.0 == object.namespace);
        let pod = caller.pod().filter(|_| is_at_home).map(|(name, _)| name);
        let general =
            |name: &str| (name == node).then_some(NODE).or((Some(name) == pod).then_some(POD));
        if let Some(name) = general(&need.name) {
            name.clone_into(&mut need.name);
        } else if need.is_creation() && need.name.is_empty()
            || object.resource == "events" && !need.name.is_empty()
        {
            FLEETING.clone_into(&mut need.name);
        }
        // Other terms say nothing about the node, and could make each request a need of its own.
        let terms = fields.terms().iter().filter(|term| term.equal).filter_map(|term| {
            let kind = term.field.ends_with(".kind").then_some(&*term.value);
            Some((term.field.clone(), kind.or(general(&term.value))?.to_owned()))
        });
        need.fields = terms.take(MOST_TERMS).collect();
        let words = written.split([',', '=', ' ']).take(MOST_WORDS);
        let keys = words.filter(|key| labels.exact(key) == Some(node));
        need.labels = keys.take(MOST_TERMS).map(str::to_owned).collect();
        // A list holds others' objects for want of a selector, not because they were asked for.
        need.is_foreign = self.is_own() == Some(false) && !(is_of_many && need.name.is_empty());
        // Narrow would answer with nothing.
        need.is_foreign |=
            fields.exact("spec.nodeName").is_some_and(|it| ![node, ""].contains(&it));
        need.changes =
            self.breach().and_then(|it| it.strip_suffix(" would change")).map(Into::into);
        need
    }
}
