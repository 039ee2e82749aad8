//! A Secret can ask a controller for values, and must not be a way around the writer's own rights.

use objects::generated::Recipe;
use objects::meta::Meta;
use objects::token_secret;
use serde_json::Value;

use crate::decision::judge;
use crate::{Condition, Permit, Request, Resource, State};

/// The condition on a request that writes a Secret.
pub(crate) fn condition(request: &Request) -> Option<Condition> {
    let target = request.resource()?;
    let is_write = matches!(request.verb.as_str(), "create" | "update" | "patch");
    (is_write && target.group.is_empty() && target.resource == "secrets")
        .then_some(Condition::AsksWithinRights)
}

pub(crate) fn check_asking(
    state: &State,
    permit: &Permit,
    old: Option<&Value>,
    new: &Value,
) -> Result<(), String> {
    let (identity, namespace) = (permit.identity(), new.namespace());
    // Every token that such a caller gets must be tied to its node.
    let is_confined = || identity.as_node().is_some() || state.is_scoped(identity);
    if new.text("/type") == token_secret::TYPE && is_confined() {
        return Err("a token Secret's token is good on every node".to_owned());
    }
    let Some(recipe) = Recipe::of(new) else { return Ok(()) };
    let before = old.and_then(Recipe::of);
    let may = |verb, resource, name| {
        let target = Resource::new("", resource).within(namespace).named(name);
        judge(state, identity, &Request::new(verb, target)).is_ok()
    };
    if let Some(account) = recipe.account().filter(|_| before.as_ref() != Some(&recipe)) {
        if is_confined() {
            return Err("a kubeconfig's token is good on every node".to_owned());
        }
        if state.controller(identity).is_some() || !may("create", "serviceaccounts/token", account)
        {
            return Err(format!("no role grants create on serviceaccounts/token {account:?}"));
        }
    }
    // The reply to an update shows the values that the server has kept for it.
    if before.is_some() && permit.request().verb == "update" && !may("get", "secrets", new.name()) {
        return Err("an update keeps the generated values, and no role grants get".to_owned());
    }
    Ok(())
}

/// Checks that a Secret asks to be generated, and that only the keys which it names change.
pub(crate) fn check_generated(old: Option<&Value>, new: Option<&Value>) -> Result<(), String> {
    let (old, recipe) = old.zip(old.and_then(Recipe::of)).ok_or("it does not")?;
    let Some(new) = new else { return Ok(()) };
    let mut keys = old.entries("/data").chain(new.entries("/data")).map(|(key, _)| key);
    match keys.find(|key| !recipe.keys.contains(key) && old["data"][key] != new["data"][key]) {
        Some(key) => Err(format!("{key:?} would change")),
        None => Ok(()),
    }
}

/// Whether `secret` asks for a kubeconfig with the token that `token_request` would get.
pub(crate) fn asks_for_kubeconfig(secret: &Value, account: &str, token_request: &Value) -> bool {
    let seconds = token_request.integer("/spec/expirationSeconds").unwrap_or(i64::MAX);
    Recipe::of(secret).is_some_and(|recipe| {
        recipe.account() == Some(account)
            && recipe.lifetime.is_none_or(|lifetime| seconds <= lifetime.as_secs())
    })
}
