//! The NodeScopes, by the accounts that they name.

use std::collections::HashMap;
use std::sync::Arc;

use objects::meta::Meta;
use objects::node_scope;
use serde_json::Value;

use super::rule::Rule;
use crate::Identity;
use crate::identity::service_account_user;

/// What holds a DaemonSet's pod whose account no NodeScope names.
static DEFAULT: Scope =
    Scope { name: None, is_enforced: true, accounts: Vec::new(), rules: Vec::new() };

#[derive(Debug, PartialEq)]
pub(super) struct Scope {
    pub(super) name: Option<Arc<str>>,
    pub(super) is_enforced: bool,
    pub(super) rules: Vec<Rule>,
    /// As user names.
    accounts: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Scopes {
    by_name: HashMap<String, Arc<Scope>>,
    /// The server lets only one name an account. Where nothing has seen to that, all of them hold.
    by_account: HashMap<String, Vec<Arc<Scope>>>,
}

impl Scope {
    pub(super) fn read(name: &str, object: &Value) -> Self {
        let accounts = node_scope::accounts(object);
        Self {
            name: Some(name.into()),
            is_enforced: object.text("/spec/mode") != "Audit",
            rules: object.items("/spec/rules").iter().map(Rule::read).collect(),
            accounts: accounts.map(|(home, name)| service_account_user(home, name)).collect(),
        }
    }
}

impl Scopes {
    /// Stores or removes a NodeScope, and says whether that changed anything.
    pub(crate) fn set(&mut self, name: &str, object: Option<&Value>) -> bool {
        let new = object.map(|object| Arc::new(Scope::read(name, object)));
        if self.by_name.get(name) == new.as_ref() {
            return false;
        }
        if let Some(old) = self.by_name.remove(name) {
            self.by_account.retain(|_, scopes| {
                scopes.retain(|scope| !Arc::ptr_eq(scope, &old));
                !scopes.is_empty()
            });
        }
        if let Some(new) = new {
            for account in &new.accounts {
                self.by_account.entry(account.clone()).or_default().push(Arc::clone(&new));
            }
            self.by_name.insert(name.to_owned(), new);
        }
        true
    }

    pub(crate) fn hold_back(&self, identity: &Identity) -> bool {
        self.holding(identity).any(|scope| scope.is_enforced)
    }

    /// The scopes that hold `identity`: the one that its token carries, and its own account's. They
    /// differ only for a token that a scoped caller minted, which must loosen neither.
    pub(super) fn holding<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Scope> {
        let naming = |account: &str| self.by_account.get(account).map_or(&[][..], Vec::as_slice);
        let own = naming(&identity.name);
        let carried = identity.carried_scope().map(naming);
        let default = carried.is_some_and(<[_]>::is_empty).then_some(&DEFAULT);
        let others = carried.into_iter().flatten();
        let others = others.filter(|scope| !own.iter().any(|own| Arc::ptr_eq(own, scope)));
        default.into_iter().chain(others.chain(own).map(|scope| &**scope))
    }
}
