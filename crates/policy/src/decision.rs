//! The one decision.

use std::sync::Arc;

use crate::{
    Bound, Condition, Grant, Identity, Objection, Permit, Request, Rules, State, Target,
    controllers, group, node, operations, rbac, scope, secrets,
};

/// What anyone may ask, with or without a credential.
const PUBLIC_PATHS: [&str; 4] = ["/healthz", "/livez", "/readyz", "/version"];

/// A refused request. It reads the same whether or not the object exists.
#[derive(Clone, Debug, thiserror::Error)]
#[error("user {:?} cannot {request}: {refusal}", identity.name)]
pub struct Denial {
    pub identity: Arc<Identity>,
    pub request: Box<Request>,
    pub refusal: Refusal,
}

/// The missing grant or the bound that applied, and the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "anonymous callers get only the health and version paths; present a client certificate or a token"
    )]
    Anonymous,
    #[error("no role grants it; bind one that does to this user or to one of their groups")]
    NoGrant,
    #[error(
        "a node reads only what its unfinished pods use, by name; run a pod there that uses it"
    )]
    NotUsedOnNode,
    #[error(
        "a node reaches only its own pods; name one, or select them with spec.nodeName=<the node>"
    )]
    NotOwnPod,
    #[error("a node reaches only the object that bears its own name")]
    NotOwnName,
    #[error("a node reaches only the objects that are its own; name one of those")]
    NotOwnObject,
    #[error(
        "an invitation is good only for its node's first certificate; give it to `bulkhead join`"
    )]
    OnlyInvited,
    #[error(
        "it is good only for the servers' requests to one node's kubelet; use another identity"
    )]
    OnlyDialling,
    #[error("a node may never do this, whatever its roles say; use another identity")]
    NeverForNodes,
    #[error("it is outside this controller's job, whatever its roles say; use another identity")]
    NeverForControllers,
    #[error("it is allowed only if {condition}, but {breach}")]
    Unmet { condition: Box<Condition>, breach: String },
    #[error("under {0}, {1}")]
    OutOfScope(Box<Bound>, Objection),
    #[error("its watch showed an object only if {0}, and its scope has changed; list again")]
    Widened(Box<Condition>),
}

impl Refusal {
    /// Whether it must be answered as the object's absence is.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::OutOfScope(_, Objection::Unrelated(_)))
    }
}

/// On what terms a request is allowed.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub(crate) grant: Grant,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) bounds: Vec<Bound>,
    /// What scopes in Audit mode would have refused it for.
    pub(crate) waived: Vec<Refusal>,
}

/// Decides whether `identity` may make `request`.
pub fn decide(state: &State, identity: Arc<Identity>, request: Request) -> Result<Permit, Denial> {
    match judge(state, &identity, &request) {
        Ok(terms) => Ok(Permit { identity, request, terms }),
        Err(refusal) => Err(Denial { identity, request: Box::new(request), refusal }),
    }
}

/// A scope comes last, so it has only what was granted to take from.
pub(crate) fn judge(
    state: &State,
    identity: &Identity,
    request: &Request,
) -> Result<Terms, Refusal> {
    let (grant, conditions) = granted(state, identity, request)?;
    let mut terms = Terms { grant, conditions, bounds: Vec::new(), waived: Vec::new() };
    if terms.grant != Grant::Public && state.rules == Rules::Scoped {
        scope::apply(state, identity, request, &mut terms)?;
    }
    Ok(terms)
}

fn granted(
    state: &State,
    identity: &Identity,
    request: &Request,
) -> Result<(Grant, Vec<Condition>), Refusal> {
    if is_public(request) {
        return Ok((Grant::Public, Vec::new()));
    }
    if identity.is_anonymous() && state.rules == Rules::Scoped {
        return Err(Refusal::Anonymous);
    }
    if let Some(node) = identity.as_invited() {
        return Ok((node::invited(node, request)?, Vec::new()));
    }
    if let Some(node) = identity.as_dialler() {
        return Ok((node::dialler(node, request)?, Vec::new()));
    }
    operations::bound(state, identity, request)?;
    let mut nearest_miss = Refusal::NoGrant;
    if let (Some(node), Some(resource)) = (identity.as_node(), request.resource()) {
        match node::rule(state, node, request, resource) {
            Ok(allowed) => return Ok(allowed),
            Err(refusal) if node::is_bounded(state.rules, request, resource) => {
                return Err(refusal);
            }
            Err(refusal) => nearest_miss = refusal,
        }
    }
    let (grant, mut conditions) = if identity.is_in(group::MASTERS) {
        (Grant::Masters, Vec::new())
    } else {
        let grant = rbac::grant(state, identity, request).ok_or(nearest_miss)?;
        let no_escalation = rbac::can_escalate(request).then_some(Condition::NoEscalation);
        let condition = no_escalation.or(rbac::signer_condition(request));
        (grant, condition.or(secrets::condition(request)).into_iter().collect())
    };
    if let (Some(controller), Some(resource)) = (state.controller(identity), request.resource()) {
        conditions.extend(controllers::bounds(controller, request, resource)?);
    }
    Ok((grant, conditions))
}

fn is_public(request: &Request) -> bool {
    let Target::Path(path) = &request.target else { return false };
    let path = path.strip_suffix('/').unwrap_or(path);
    matches!(request.verb.as_str(), "get" | "head") && PUBLIC_PATHS.contains(&path)
}
