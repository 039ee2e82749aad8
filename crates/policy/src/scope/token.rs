//! The tokens that a scoped caller mints, which are held as it is.

use objects::meta::Meta;
use serde_json::Value;

use super::Objection;
use super::rule::Rule;
use crate::identity::{account_of, extra};
use crate::{Condition, Identity, Permit, Resource, node};

/// What a token inherits from the scoped caller that mints it.
pub struct Heritage<'a> {
    /// The namespace of the pod, and of the account.
    pub namespace: &'a str,
    /// The account whose scope holds the token.
    pub account: &'a str,
    /// The pod's name and uid, unless the caller's token is bound to the node alone.
    pub pod: Option<(&'a str, &'a str)>,
    pub node: &'a str,
}

impl<'a> Heritage<'a> {
    /// What the token that `token_request` asks for inherits. In Audit mode, one that `Enforce`
    /// would refuse for its audience or its binding is issued as it was asked for.
    pub fn of(permit: &'a Permit, token_request: &Value) -> Option<Self> {
        let identity = &**permit.identity();
        if permit.bounds().is_empty() || check_inherited(identity, token_request).is_err() {
            return None;
        }
        let (namespace, account) = account_of(identity.carried_scope().unwrap_or(&identity.name))?;
        Some(Self { namespace, account, pod: identity.pod(), node: identity.host()? })
    }
}

pub(super) fn is_minted_by(target: &Resource) -> bool {
    (&*target.group, &*target.resource, &*target.subresource) == ("", "serviceaccounts", "token")
}

pub(super) fn conditions(rule: &Rule, account: &Resource) -> Result<Vec<Condition>, Objection> {
    if !rule.names.contains(&account.name) {
        return Err(Objection::UnnamedAccount);
    }
    Ok(vec![Condition::InheritedToken, Condition::TokenLifetime(node::LONGEST_TOKEN_SECONDS)])
}

/// No audience means the API server's own. Any other would not apply the scope.
pub(crate) fn check_inherited(identity: &Identity, token_request: &Value) -> Result<(), String> {
    if !token_request.items("/spec/audiences").is_empty() {
        return Err("it names another audience".to_owned());
    }
    let bound = token_request.at("/spec/boundObjectRef");
    let is_own_pod =
        bound["kind"] == "Pod" && identity.only(extra::POD_NAME) == Some(bound.text("/name"));
    if bound.is_null() || is_own_pod {
        Ok(())
    } else {
        Err("spec.boundObjectRef names something else".to_owned())
    }
}
