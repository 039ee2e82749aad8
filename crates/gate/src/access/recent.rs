//! Who has called while authentication was off, and so whom turning it on would break.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use store::Span;

use super::{Denial, Need, Policy};
use crate::call::{Call, Rule};

const REMEMBERED_FOR: Duration = Duration::from_secs(60 * 60);
const MOST_CLIENTS: usize = 256;
/// Past this many for one client, keys are grouped by their first byte.
const MOST_GROUPS: usize = 512;
const REASONS_SHOWN: usize = 5;

#[derive(Default)]
pub(crate) struct Recent(Mutex<BTreeMap<Client, Habits>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Client {
    pub(crate) user: Option<String>,
    pub(crate) address: IpAddr,
}

struct Habits {
    seen: Instant,
    /// For each call and group of keys, the least and the greatest need stand for the rest.
    calls: BTreeMap<Call, BTreeMap<Vec<u8>, [Need; 2]>>,
}

impl Recent {
    pub(crate) fn note(&self, client: Client, call: Call, needs: &[Need]) {
        // Whoever sets the users up is about to have a credential.
        if call.rule() == Rule::Root || matches!(call, Call::UserGet | Call::RoleGet) {
            return;
        }
        let mut clients = self.0.lock();
        if clients.len() >= MOST_CLIENTS && !clients.contains_key(&client) {
            let oldest = clients.values().map(|habits| habits.seen).min();
            clients.retain(|_, habits| Some(habits.seen) != oldest);
        }
        let seen = Instant::now();
        let is_named = client.user.is_some();
        let habits = clients.entry(client).or_insert(Habits { seen, calls: BTreeMap::new() });
        habits.seen = seen;
        let groups = habits.calls.entry(call).or_default();
        for need in needs.iter().filter(|_| is_named) {
            let key = need.span().map_or(&[][..], |span| &span.start);
            let mut name = group(key);
            if groups.len() >= MOST_GROUPS && !groups.contains_key(name) {
                name = &key[..key.len().min(1)];
            }
            match groups.get_mut(name) {
                Some([least, _]) if need < least => *least = detached(need),
                Some([_, greatest]) if need > greatest => *greatest = detached(need),
                Some(_) => {}
                None => drop(groups.insert(name.into(), [need; 2].map(detached))),
            }
        }
    }

    /// A warning for each client that `policy` would have denied something.
    pub(crate) fn forecast(&self, policy: &Policy) -> Vec<String> {
        let clients = self.0.lock();
        let recent = clients.iter().filter(|(_, habits)| habits.seen.elapsed() < REMEMBERED_FOR);
        recent.filter_map(|(client, habits)| habits.warning(client, policy)).collect()
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Habits {
    fn warning(&self, client: &Client, policy: &Policy) -> Option<String> {
        let mut reasons = Vec::new();
        for (&call, groups) in &self.calls {
            for need in groups.values().flatten().map(Some).chain([None]) {
                reasons.push(match policy.decide(client.user.as_deref(), call, need) {
                    Ok(()) => continue,
                    Err(denial @ (Denial::Call | Denial::Lacks(_))) => format!("{call}: {denial}"),
                    Err(denial) => return Some(format!("{client} loses all access: {denial}")),
                });
            }
        }
        reasons.dedup();
        let more = match reasons.len().checked_sub(REASONS_SHOWN) {
            Some(more @ 1..) => format!("; and {more} more"),
            _ => String::new(),
        };
        reasons.truncate(REASONS_SHOWN);
        (!reasons.is_empty()).then(|| format!("{client} loses {}{more}", reasons.join("; ")))
    }
}

/// A key up to its third slash, such as `/registry/pods/`.
fn group(key: &[u8]) -> &[u8] {
    let mut slashes = (1..).zip(key).filter(|(_, byte)| **byte == b'/');
    slashes.nth(2).map_or(key, |(length, _)| &key[..length])
}

/// A copy that does not keep its request's value in memory.
fn detached(need: &Need) -> Need {
    let copy = |span: &Span| Span {
        start: Bytes::copy_from_slice(&span.start),
        end: span.end.as_deref().map(Bytes::copy_from_slice),
    };
    match need {
        Need::Read(span) => Need::Read(copy(span)),
        Need::Write(span) => Need::Write(copy(span)),
        other => other.clone(),
    }
}

/// Quotes, escapes and shortens the name, which may be anyone's choice.
impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.user {
            Some(user) => write!(f, "user {:?}", &user[..user.floor_char_boundary(256)])?,
            None => f.write_str("an anonymous client")?,
        }
        write!(f, " at {}", self.address)
    }
}
