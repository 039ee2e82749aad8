//! What an add-on needs, as far as an audit log tells. Memory does not grow with the log's length.

mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use self::usage::{Omission, Usage};
use super::entry::{Entry, Outcome};
use super::need::{LONGEST_NEED, NODE, Need};
use super::{Account, Error, Suggestion, counted, some_of};
use crate::identity::account_of;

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
