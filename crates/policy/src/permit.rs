//! Proof that a request was allowed.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::decision::{Terms, judge};
use crate::rbac::Binding;
use crate::{
    Bound, Condition, Denial, Fields, Identity, Objection, Objects, Refusal, Request, State,
    controllers,
};

/// An allowed request. Only [`decide`](crate::decide) makes one.
#[derive(Clone, Debug)]
pub struct Permit {
    pub(crate) identity: Arc<Identity>,
    pub(crate) request: Request,
    pub(crate) terms: Terms,
}

/// Why a request was allowed.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Public,
    Masters,
    Binding(Arc<Binding>),
    /// The authorization webhook said yes, for this reason.
    Webhook(String),
    /// One of the things that every node may do.
    Node,
    /// This pod, on the asking node, refers to the object.
    UsedByPod(String),
}

impl Permit {
    pub fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn grant(&self) -> &Grant {
        &self.terms.grant
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.terms.conditions
    }

    /// The rules of NodeScopes that applied. There are none unless the caller is scoped.
    pub fn bounds(&self) -> &[Bound] {
        &self.terms.bounds
    }

    /// Checks that the permit still holds on these terms. A stream asks before each send.
    pub fn confirm(&self, state: &State) -> Result<(), Denial> {
        let now = judge(state, &self.identity, &self.request).map_err(|it| self.denial(it))?;
        // A watch that selects its node's objects by itself sees the same under any scope.
        let only_in = |these: &'_ [Condition], those: &[Condition]| {
            let matters = |it: &&Condition| !matches!(it, Condition::Related(it) if it.is_proven);
            these.iter().filter(matters).find(|it| !those.contains(it)).cloned()
        };
        if let Some(added) = only_in(&now.conditions, self.conditions()) {
            return Err(self.unmet(&now, &added, "it began without that condition".to_owned()));
        }
        // Its client would go on taking a part for the whole, and must list again.
        match only_in(self.conditions(), &now.conditions) {
            Some(lifted @ Condition::Related(_)) if self.request.verb == "watch" => {
                Err(self.denial(Refusal::Widened(Box::new(lifted))))
            }
            _ => Ok(()),
        }
    }

    /// Whether an object may be read.
    pub fn admits(&self, state: &State, object: &dyn Fields) -> bool {
        self.conditions().iter().all(|condition| match condition {
            Condition::OnNode(node) => object.field("spec.nodeName") == node,
            Condition::Generated => object.field(objects::generated::FIELD) == "true",
            Condition::OfType(kind) => object.field("type") == kind,
            Condition::Related(related) => related.holds(state, object),
            _ => true,
        })
    }

    /// Why a request by name finds nothing, if a condition that the name leaves open can be why.
    pub fn concealment(&self) -> Option<Denial> {
        let hides = |it: &&Condition| matches!(it, Condition::Related(_) | Condition::OfType(_));
        let condition =
            self.conditions().iter().filter(hides).find(|it| !it.is_settled_by_request())?;
        Some(self.unmet(&self.terms, condition, "that is so of no object of that name".to_owned()))
    }

    /// The node's name, if a scope admits only objects that have it in `field`.
    pub fn node_in(&self, field: &str) -> Option<&str> {
        self.conditions().iter().find_map(|condition| match condition {
            Condition::Related(related) => related.pins(field),
            _ => None,
        })
    }

    /// What scopes in Audit mode would have refused of the request itself.
    pub fn findings(&self) -> impl Iterator<Item = Denial> {
        self.terms.waived.iter().map(|refusal| self.denial(refusal.clone()))
    }

    /// What they would have refused of a write, or with no `new` of a read or a deletion.
    pub fn findings_on(
        &self,
        state: &State,
        objects: &dyn Objects,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Option<Denial> {
        let audited = self.bounds().iter().filter(|bound| !bound.is_enforced);
        audited.flat_map(|bound| &bound.conditions).find_map(|condition| {
            let breach = condition.check(state, objects, self, old, new).err()?;
            Some(self.unmet(&self.terms, condition, breach))
        })
    }

    /// Whether the caller must be shown objects without their contents.
    pub fn is_metadata_only(&self) -> bool {
        self.conditions().contains(&Condition::MetadataOnly)
    }

    /// Checks a new object as the caller sent it, before the server adds anything.
    pub fn check_proposal(&self, objects: &dyn Objects, new: &Value) -> Result<(), Denial> {
        self.conditions().iter().try_for_each(|condition| match condition {
            Condition::ChildOf(owner) => controllers::check_child(objects, owner, new)
                .map_err(|breach| self.unmet(&self.terms, condition, breach)),
            _ => Ok(()),
        })
    }

    /// Checks the conditions on a write: a creation has no `old`, and a deletion no `new`.
    pub fn check_write(
        &self,
        state: &State,
        objects: &dyn Objects,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Result<(), Denial> {
        self.conditions().iter().try_for_each(|condition| {
            condition
                .check(state, objects, self, old, new)
                .map_err(|breach| self.unmet(&self.terms, condition, breach))
        })
    }

    /// The first condition that the request alone does not prove. An access review answers no
    /// while there is one, so that a service which delegates to it fails closed.
    pub fn open_condition(&self) -> Option<&Condition> {
        self.conditions().iter().find(|condition| !condition.is_settled_by_request())
    }

    /// The longest life, in seconds, of a token made with this permit.
    pub fn longest_token(&self) -> Option<i64> {
        self.conditions().iter().find_map(|condition| match condition {
            Condition::TokenLifetime(seconds) => Some(*seconds),
            _ => None,
        })
    }

    /// Names the scope, if one of those in `terms` set the condition.
    fn unmet(&self, terms: &Terms, condition: &Condition, breach: String) -> Denial {
        let bound = terms.bounds.iter().find(|bound| bound.conditions.contains(condition));
        let condition = Box::new(condition.clone());
        self.denial(match bound {
            Some(bound) => bound.clone().refuse(Objection::Unmet { condition, breach }),
            None => Refusal::Unmet { condition, breach },
        })
    }

    fn denial(&self, refusal: Refusal) -> Denial {
        Denial {
            identity: Arc::clone(&self.identity),
            request: Box::new(self.request.clone()),
            refusal,
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Public => f.write_str("the path is public"),
            Self::Masters => write!(f, "the user is in {}", crate::group::MASTERS),
            Self::Binding(binding) => write!(f, "granted by {binding}"),
            Self::Webhook(reason) if reason.is_empty() => f.write_str("granted by the webhook"),
            Self::Webhook(reason) => write!(f, "granted by the webhook: {reason:?}"),
            Self::Node => f.write_str("granted by the rules for nodes"),
            Self::UsedByPod(pod) => write!(f, "pod {pod:?} on this node uses it"),
        }
    }
}
