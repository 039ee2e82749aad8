//! What one account was seen to do, and the suggestion that follows from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::json;

use super::{MOST_KEPT, MOST_TOLD, is_odd};
use crate::scope::chain::Referent;
use crate::scope::suggest::entry::Entry;
use crate::scope::suggest::need::{LONGEST_NEED, NODE, Need, POD, summary};
use crate::scope::suggest::{Account, Error, Suggestion, counted, some_of};
use crate::{Identity, State};

#[derive(Debug, Default)]
pub(super) struct Usage {
    pub(super) requests: usize,
    nodes: HashMap<String, usize>,
    needs: BTreeSet<Need>,
    /// Requests for what may be the node's by one of its pods, with the nodes that made them.
    doubts: BTreeMap<Need, BTreeSet<usize>>,
    doubts_kept: usize,
    /// The requests that have begun, by a hash of their id, and whether they have been counted.
    unfinished: HashMap<u64, bool>,
    left_out: BTreeMap<Omission, (usize, BTreeSet<Need>)>,
    breaches: BTreeSet<String>,
}

/// Why a request adds nothing to the scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Omission {
    RefusedByScope,
    Refused,
    Impersonates,
    Impersonated,
    NoNode,
    Odd,
    TooMany,
}

impl Omission {
    fn reason(self) -> &'static str {
        match self {
            Self::RefusedByScope => "that a NodeScope refused (--include-refused takes them in)",
            Self::Refused => "that something other than a NodeScope refused",
            Self::Impersonates => "in which it acted as someone else, which no scope allows",
            Self::Impersonated => "in which someone else acted as the account",
            Self::NoNode => {
                "whose token names no node, which every scope refuses (before Kubernetes 1.30, no \
                 token does)"
            }
            Self::Odd => "with a * or an overlong name",
            Self::TooMany => "beyond the 100,000 distinct ones that are kept",
        }
    }
}

fn is_for_a_pod(need: &Need) -> bool {
    let request = need.request();
    request.resource().is_some_and(|target| {
        matches!((&*target.group, &*target.resource), ("" | "metrics.k8s.io", "pods"))
    })
}

/// Whether it takes the node's pods to tell if the object is the node's.
fn depends_on_pods(need: &Need) -> bool {
    let is_used = need.group.as_ref().is_some_and(|it| Referent::of(it, &need.what).is_some());
    !need.name.is_empty()
        && (is_for_a_pod(need) && !need.is_creation() || is_used && need.is_read())
}

/// The same need, for whichever object of its kind is the node's.
fn for_any_own(need: Need) -> Need {
    let verb = if need.is_read() { "get".to_owned() } else { need.verb };
    Need { name: String::new(), verb, fields: Vec::new(), labels: Vec::new(), ..need }
}

impl Usage {
    /// Whether this is the first stage of its request that tells the outcome.
    pub(super) fn is_news(&mut self, id: Option<u64>, stage: &str) -> bool {
        let was_counted = id.and_then(|id| self.unfinished.remove(&id)) == Some(true);
        let is_answered = stage != "RequestReceived";
        let goes_on = !is_answered || stage == "ResponseStarted";
        if let Some(id) = id.filter(|_| goes_on && self.unfinished.len() < MOST_KEPT) {
            self.unfinished.insert(id, is_answered);
        }
        is_answered && !was_counted
    }

    pub(super) fn leave_out(&mut self, omission: Omission, need: Need) {
        let (count, examples) = self.left_out.entry(omission).or_default();
        *count += 1;
        let example =
            Need { group: need.group, what: need.what, verb: need.verb, ..Need::default() };
        if examples.len() < MOST_TOLD && !is_odd(&example) {
            examples.insert(example);
        }
    }

    pub(super) fn take(&mut self, entry: &Entry, caller: &Identity, mut need: Need) {
        let (host, known) = (caller.host().unwrap_or_default(), self.nodes.len());
        let is_full = |kept| kept >= MOST_KEPT;
        let is_doubt = depends_on_pods(&need) && need.has_fixed_name() && entry.is_own().is_none();
        if depends_on_pods(&need) && entry.is_own() == Some(true) {
            need = for_any_own(need);
        }
        let has_no_room = if is_doubt {
            is_full(self.doubts_kept)
        } else {
            is_full(self.needs.len()) && !self.needs.contains(&need)
        };
        if has_no_room || is_full(known) || host.len() > LONGEST_NEED {
            return self.leave_out(Omission::TooMany, need);
        }
        self.requests += 1;
        let node = *self.nodes.entry(host.to_owned()).or_insert(known);
        if let Some(breach) = entry.breach().filter(|_| need.changes.is_none())
            && self.breaches.len() < MOST_TOLD
        {
            let breach = String::from_iter(breach.chars().take(LONGEST_NEED));
            self.breaches.insert(format!("{} ({breach})", summary([&need])));
        }
        if is_doubt {
            self.doubts_kept += usize::from(self.doubts.entry(need).or_default().insert(node));
        } else {
            self.needs.insert(need);
        }
    }

    pub(super) fn omissions(&self) -> Vec<String> {
        let told = self.left_out.iter().map(|(omission, (count, examples))| {
            let examples =
                if examples.is_empty() { "" } else { &format!(": {}", summary(examples)) };
            format!("Left out: {} {}{examples}.", counted(*count, "request"), omission.reason())
        });
        let unanswered = self.unfinished.values().filter(|is_counted| !**is_counted).count();
        let unanswered = (unanswered > 0).then(|| {
            format!("Left out: {} whose answer is not in the log.", counted(unanswered, "request"))
        });
        told.chain(unanswered).collect()
    }

    pub(super) fn suggest(mut self, mut result: Suggestion) -> Result<Suggestion, Error> {
        let Account { namespace, name } = &result.account;
        let mut state = State::default();
        let pod = json!({"spec": {"nodeName": NODE, "serviceAccountName": name}});
        state.apply("", "pods", namespace, POD, Some(&pod));
        result.notes.push(format!(
            "Suggested for {} from {} on {}. What the log does not hold may be refused, such as \
             a rare request, or another name or namespace than those in a rule.",
            result.account,
            counted(self.requests, "request"),
            counted(self.nodes.len(), "node"),
        ));

        let (mut taken_as_own, mut taken_as_shared) = (BTreeSet::new(), BTreeSet::new());
        for (need, nodes) in self.doubts {
            // A pod is on one node. What every node has read, a rule gives to none anew.
            let (is_pod, title) = (is_for_a_pod(&need), need.request().to_string());
            if is_pod && nodes.len() > 1 {
                self.needs.insert(Need { is_foreign: true, ..need });
            } else if !is_pod && nodes.len() == self.nodes.len() {
                taken_as_shared.insert(title);
                self.needs.insert(need);
            } else {
                taken_as_own.insert(title);
                self.needs.insert(for_any_own(need));
            }
        }
        let lead = "The log does not tell whether these objects were the node's";
        for (text, items) in [
            (format!("{lead}. They are taken to be, and if not will answer 404"), taken_as_own),
            (format!("{lead}. Every node asked for them, so they are allowed"), taken_as_shared),
            ("A scope objected to these, and no rule was found".to_owned(), self.breaches),
        ] {
            result
                .gaps
                .extend((!items.is_empty()).then(|| format!("{text}: {}.", some_of(items, "; "))));
        }
        result.meet(&state, &self.needs)
    }
}
