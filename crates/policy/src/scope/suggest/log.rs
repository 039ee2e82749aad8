//! What an add-on needs, as far as an audit log tells. Memory does not grow with the log's length.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use serde_json::json;

use super::entry::{Entry, Outcome};
use super::need::{LONGEST_NEED, NODE, Need, POD, summary};
use super::{Account, Error, Suggestion, counted, some_of};
use crate::identity::account_of;
use crate::scope::chain::Referent;
use crate::{Identity, State};

/// How many of anything are kept: distinct requests, unfinished ones, nodes and accounts.
const MOST_KEPT: usize = 100_000;
/// How many examples are kept of what is only told about.
const MOST_TOLD: usize = 100;

/// The requests of some service accounts, gathered line by line.
#[derive(Debug, Default)]
pub struct Log {
    /// Whether the accounts were chosen. If not, there must turn out to be just one.
    is_chosen: bool,
    includes_refused: bool,
    accounts: BTreeMap<Account, Usage>,
    /// The accounts whose pods were seen.
    present: BTreeSet<Account>,
    notices: BTreeSet<String>,
    damaged: usize,
    hasher: RandomState,
}

#[derive(Debug, Default)]
struct Usage {
    requests: usize,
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
enum Omission {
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

impl Log {
    /// Gathers the requests of `accounts`, or with none of the one account whose pods are in the
    /// log. `includes_refused` takes in those that only a NodeScope refused.
    pub fn new(accounts: &[Account], includes_refused: bool) -> Self {
        Self {
            is_chosen: !accounts.is_empty(),
            includes_refused,
            accounts: accounts.iter().map(|it| (it.clone(), Usage::default())).collect(),
            ..Self::default()
        }
    }

    /// Takes in one line. The error says how it is damaged, and quotes none of it.
    pub fn add(&mut self, line: &[u8]) -> Result<(), String> {
        let entries = parse(line).inspect_err(|_| self.skip())?;
        entries.iter().for_each(|entry| self.add_entry(entry));
        Ok(())
    }

    /// Counts a line that could not be read.
    pub fn skip(&mut self) {
        self.damaged += 1;
    }

    fn add_entry(&mut self, entry: &Entry) {
        if let Some(notice) = entry.notice().filter(|_| self.notices.len() < MOST_TOLD) {
            self.notices.insert(notice.chars().take(LONGEST_NEED).collect());
        }
        let caller = entry.caller();
        let account = |user: &str| account_of(user).and_then(|it| Account::new(it.0, it.1).ok());
        // A minted token is held by its minter's scope, and by its own account's.
        let holders = caller.carried_scope().into_iter().chain([&*caller.name]);
        let holders = BTreeSet::from_iter(holders.filter_map(account));
        let is_a_pod = caller.host().is_some() || caller.pod().is_some();
        for holder in holders.iter().filter(|_| is_a_pod) {
            if self.present.len() < MOST_KEPT {
                self.present.insert(holder.clone());
            }
            if self.accounts.is_empty() {
                self.accounts.insert(holder.clone(), Usage::default());
            }
        }

        let id = Some(&entry.id).filter(|id| !id.is_empty()).map(|id| self.hasher.hash_one(id));
        let acted = entry.impersonated().and_then(account).filter(|it| !holders.contains(it));
        for account in holders.iter().chain(&acted) {
            let Some(usage) = self.accounts.get_mut(account) else { continue };
            if !usage.is_news(id, &entry.stage) {
                continue;
            }
            let need = entry.need(&caller, caller.host().unwrap_or(NODE));
            let omission = match entry.outcome() {
                _ if Some(account) == acted.as_ref() => Some(Omission::Impersonated),
                Outcome::Refused => Some(Omission::Refused),
                _ if entry.impersonated().is_some() => Some(Omission::Impersonates),
                _ if caller.host().is_none() => Some(Omission::NoNode),
                Outcome::RefusedByScope if !self.includes_refused => Some(Omission::RefusedByScope),
                _ => is_odd(&need).then_some(Omission::Odd),
            };
            match omission {
                Some(omission) => usage.leave_out(omission, need),
                None => usage.take(entry, &caller, need),
            }
        }
    }

    pub fn suggest(self) -> Result<Vec<Suggestion>, Error> {
        let present = some_of(&self.present, ", ");
        match self.present.len() {
            _ if self.is_chosen => {}
            0 => return Err(Error::NoPods),
            1 => {}
            _ => return Err(Error::SeveralAccounts(present)),
        }
        let suggest = |(account, usage): (Account, Usage)| {
            let mut gaps = usage.omissions();
            if usage.requests == 0 {
                if gaps.is_empty() && !present.is_empty() {
                    gaps.push(format!("It has those of {present}."));
                }
                let why =
                    if gaps.is_empty() { String::new() } else { format!(". {}", gaps.join(" ")) };
                return Err(Error::NoRequests { account, why });
            }
            if self.damaged > 0 {
                gaps.push(format!("Left out: {}.", counted(self.damaged, "damaged line")));
            }
            if !self.notices.is_empty() {
                gaps.push(format!("The log says of itself: {}.", some_of(&self.notices, "; ")));
            }
            usage.suggest(Suggestion { gaps, ..Suggestion::new(account) })
        };
        self.accounts.into_iter().map(suggest).collect()
    }
}

fn parse(line: &[u8]) -> Result<Vec<Entry>, String> {
    let mut entry: Entry = serde_json::from_slice(line).map_err(|error| match error {
        _ if error.is_eof() => "it is cut short".to_owned(),
        _ if error.is_data() => {
            format!(
                "it is no audit event: a value is wrong or missing at column {}",
                error.column()
            )
        }
        _ => format!("it is not JSON from column {} on", error.column()),
    })?;
    if let Some(items) = entry.items.take() {
        return Ok(items.into_iter().map(|item| item.0).collect());
    }
    match entry.lack() {
        Some(field) => Err(format!("it is no audit event, since it has no {field}")),
        None => Ok(vec![entry]),
    }
}

/// A `*` in a request is a name like any other, but in a rule it would stand for all.
fn is_odd(need: &Need) -> bool {
    let mut texts = need.group.iter().chain([&need.what, &need.verb]);
    need.is_overlong() || texts.any(|text| text.contains('*'))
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
    fn is_news(&mut self, id: Option<u64>, stage: &str) -> bool {
        let was_counted = id.and_then(|id| self.unfinished.remove(&id)) == Some(true);
        let is_answered = stage != "RequestReceived";
        let goes_on = !is_answered || stage == "ResponseStarted";
        if let Some(id) = id.filter(|_| goes_on && self.unfinished.len() < MOST_KEPT) {
            self.unfinished.insert(id, is_answered);
        }
        is_answered && !was_counted
    }

    fn leave_out(&mut self, omission: Omission, need: Need) {
        let (count, examples) = self.left_out.entry(omission).or_default();
        *count += 1;
        let example =
            Need { group: need.group, what: need.what, verb: need.verb, ..Need::default() };
        if examples.len() < MOST_TOLD && !is_odd(&example) {
            examples.insert(example);
        }
    }

    fn take(&mut self, entry: &Entry, caller: &Identity, mut need: Need) {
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

    fn omissions(&self) -> Vec<String> {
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

    fn suggest(mut self, mut result: Suggestion) -> Result<Suggestion, Error> {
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
