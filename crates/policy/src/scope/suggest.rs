//! Writes the tightest NodeScope under which an add-on still works.
//!
//! [`Manifests`] and a [`Log`] each come down to an account's `need`s, on a node that stands for
//! all. For those that the defaults refuse, `plan` tries `draft` rules from the tightest to the
//! widest. It knows nothing of what a rule allows: `trial` puts each to the code that decides real
//! requests. `text` writes the result.

mod draft;
mod entry;
mod grants;
mod log;
mod manifests;
mod need;
mod plan;
mod text;
mod trial;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use objects::kind::{self, Kind};
use objects::names;

use self::draft::Draft;
pub use self::log::Log;
pub use self::manifests::Manifests;
use self::need::{Need, summary};
use self::trial::Trial;
use crate::{Condition, State};

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);

/// A service account. It reads as `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    namespace: String,
    name: String,
}

/// Why there is no suggestion.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is no service account; write NAMESPACE/NAME, in lowercase")]
    BadAccount(String),
    #[error("the manifests hold no DaemonSet; to scope other pods, name their --account")]
    NoDaemonSet,
    #[error("objects that name no namespace could be in any of {0}; say which with --namespace")]
    SeveralNamespaces(String),
    #[error("the log holds no request that a pod made with its token")]
    NoPods,
    #[error("the log holds the requests of several accounts; choose with --account among {0}")]
    SeveralAccounts(String),
    #[error("the log holds no request of {account} that can be judged{why}")]
    NoRequests { account: Account, why: String },
    #[error("what {account} needs makes no valid NodeScope: {fault}")]
    Invalid { account: Account, fault: String },
}

/// A NodeScope for one account, and what its reader should know.
#[derive(Debug)]
pub struct Suggestion {
    account: Account,
    rules: Vec<Draft>,
    /// What it rests on.
    notes: Vec<String>,
    gaps: Vec<String>,
}

impl Account {
    fn new(namespace: &str, name: &str) -> Result<Self, Error> {
        if names::dns_label(namespace).and(names::dns_subdomain(name)).is_err() {
            return Err(Error::BadAccount(format!("{namespace}/{name}")));
        }
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }

    /// No namespace has a dot, so applying one account's scope never replaces another's.
    fn scope_name(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }
}

impl FromStr for Account {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = crate::identity::account_of(text).or(text.split_once('/'));
        let (namespace, name) = parts.ok_or_else(|| Error::BadAccount(text.to_owned()))?;
        Self::new(namespace, name)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Suggestion {
    fn new(account: Account) -> Self {
        Self { account, rules: Vec::new(), notes: Vec::new(), gaps: Vec::new() }
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    /// What could not be judged, or will be refused. The YAML says the same.
    pub fn gaps(&self) -> &[String] {
        &self.gaps
    }

    /// How many rules leave the node.
    pub fn leaving(&self) -> usize {
        self.rules.iter().filter(|rule| rule.leaves_the_node()).count()
    }

    /// Finds the rules for `needs`, and holds the finished scope against each of them.
    fn meet(mut self, state: &State, needs: &BTreeSet<Need>) -> Result<Self, Error> {
        let (rules, loss) = plan::rules(state, needs);
        if let Some(fault) = draft::fault(&self.account, &rules) {
            return Err(Error::Invalid { account: self.account, fault });
        }
        self.gaps.extend(loss.map(str::to_owned));
        self.gaps.extend(rules.iter().filter_map(Draft::caution));

        let trial = Trial::new(state, &rules);
        let (mut held, mut limited, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for need in needs {
            let Some(bounds) = trial.bounds(need) else {
                refused.push(need);
                continue;
            };
            let defaults = bounds.iter().filter(|bound| bound.rule.is_none());
            for condition in defaults.flat_map(|bound| &bound.conditions) {
                match condition {
                    Condition::Related(_) => held.push(need),
                    Condition::OnlyChanges(_) => limited.push(need),
                    _ => {}
                }
            }
        }
        if !held.is_empty() {
            let held = summary(held);
            self.notes.push(format!("The defaults allow these on the node's own objects: {held}."));
        }
        if !limited.is_empty() {
            self.gaps.push(format!(
                "Which fields these change is not known: {}. The defaults allow what the node \
                 itself may change. More, such as its labels or taints, takes a rule with mutable.",
                summary(limited)
            ));
        }
        if !refused.is_empty() {
            self.gaps.push(format!(
                "No rule can allow these, so they will be refused: {}.",
                summary(refused)
            ));
        }
        Ok(Self { rules, ..self })
    }
}

/// The first few items, and the number of the others.
fn some_of(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let mut shown = Vec::from_iter(items.by_ref().take(SHOWN).map(|item| item.to_string()));
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|it| format!("and {it} more")));
    shown.join(separator)
}

/// Reads as `1 node` or `2 nodes`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
