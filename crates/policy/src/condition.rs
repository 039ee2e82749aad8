//! What must hold of the objects that a permit is used on.

mod change;

use std::fmt;

use objects::meta::Meta;
use objects::volumes::local;
use serde_json::Value;

pub use self::change::Change;
use self::change::only_changes;
use crate::{Objects, Permit, Related, State, controllers, node, rbac, scope, secrets};

/// A condition is data, so that it can be printed as well as checked.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// The object is bound to this node, before and after.
    OnNode(String),
    /// The new object is bound to this node, which only its body can show.
    MadeFor(String),
    /// The object has this name. A creation carries its name in the body, not the path.
    Named(String),
    /// Nothing changes but these fields.
    OnlyChanges(Vec<Change>),
    /// The field at this JSON pointer does not change.
    Keeps(String),
    /// No label changes but those that stock lets a kubelet set.
    KubeletLabels,
    /// A finished pod stays finished.
    StaysFinished,
    /// The addresses that this node's object gains are no other node's, pod's or Service's.
    AddressesOf(String),
    /// The addresses that the pod gains are ones that this node may give it.
    PodAddressesOf(String),
    /// The Event is about this node or one of its pods, and claims no other source.
    EventOfNode(String),
    /// The token is bound to an unfinished pod on this node, for an audience that the pod declares.
    TokenForPodOn(String),
    /// The token's life is cut to this many seconds.
    TokenLifetime(i64),
    /// The role or binding gives no right that the caller lacks, unless they may escalate or bind.
    NoEscalation,
    /// The caller holds this verb on the certificate request's signer.
    RightOnSigner(&'static str),
    /// The Secret is of this type, before and after.
    OfType(String),
    /// The caller sees, and can address, nothing but [metadata](objects::meta::without_contents).
    MetadataOnly,
    /// The new object is what its owner, of this kind, describes. Checked before mutation.
    ChildOf(String),
    /// The pod's node is one that it selects, and has no taint that keeps it out.
    Placeable,
    /// The role's rules are the union that its aggregation rule selects.
    AggregatedRules,
    /// The token is bound to a token Secret that names its account, which is not a controller's.
    TokenForSecret,
    /// The object is a scoped caller's node's own, before and after.
    Related(Related),
    /// The new object has one of these names.
    NamedAmong(Vec<String>),
    /// The token is for the API server, and is bound to the scoped caller's own pod.
    InheritedToken,
    /// The token is bound to a Secret that asks for a kubeconfig of its account, which is not a
    /// controller's, and lasts no longer than that asks.
    TokenForKubeconfig,
    /// The Secret asks to be generated, and no key changes but those that it names.
    Generated,
    /// The Secret asks for no token that the caller could not mint.
    AsksWithinRights,
    /// The new volume is the folder that its claim's class and selected node describe.
    Provisioned,
    /// A volume goes only to a claim that may have it, and is released only once that has let go.
    FairBinding,
    /// The volume is a folder on this node that is due to be deleted.
    DiscardedOn(String),
}

impl Condition {
    /// Checks a write, and says how it breaks the condition.
    pub(crate) fn check(
        &self,
        state: &State,
        objects: &dyn Objects,
        permit: &Permit,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Result<(), String> {
        let mut both = old.into_iter().chain(new);
        let holds = |holds: bool, breach: &str| if holds { Ok(()) } else { Err(breach.to_owned()) };
        match (self, new) {
            (Self::OnNode(node) | Self::MadeFor(node), _) => {
                holds(both.all(|pod| pod.text("/spec/nodeName") == node), "it is not")
            }
            (Self::Named(name), _) => {
                holds(both.all(|object| object.name() == name), "it has another")
            }
            (Self::EventOfNode(node), _) => both.try_for_each(|event| {
                node::check_event(&state.pods, node, permit.request(), event)
            }),
            (Self::Related(related), _) => {
                holds(both.all(|object| related.holds(state, object)), "that is not so")
            }
            (Self::NamedAmong(names), _) => {
                holds(both.all(|it| names.iter().any(|name| name == it.name())), "it has another")
            }
            (Self::OfType(kind), _) => {
                holds(both.all(|secret| secret.text("/type") == kind), "it is not")
            }
            (Self::DiscardedOn(node), _) => {
                holds(both.all(|it| local::discarding_node(it) == Some(node)), "it is not")
            }
            (Self::Generated, _) => secrets::check_generated(old, new),
            (Self::TokenLifetime(_) | Self::MetadataOnly | Self::ChildOf(_), _) | (_, None) => {
                Ok(())
            }
            (Self::OnlyChanges(allowed), Some(new)) => {
                only_changes(allowed, old.unwrap_or(&Value::Null), new, &mut String::new())
            }
            (Self::Keeps(field), Some(new)) => {
                holds(old.and_then(|old| old.pointer(field)) == new.pointer(field), "it would")
            }
            (Self::KubeletLabels, Some(new)) => {
                node::stock::check_labels(old.unwrap_or(&Value::Null), new)
            }
            (Self::StaysFinished, Some(new)) => holds(
                objects::pod::is_finished(new) || !old.is_some_and(objects::pod::is_finished),
                "it would run again",
            ),
            (Self::AddressesOf(node), Some(new)) => {
                state.nodes.network.check_node(node, old.unwrap_or(&Value::Null), new)
            }
            (Self::PodAddressesOf(node), Some(new)) => {
                state.nodes.network.check_pod(node, old.unwrap_or(&Value::Null), new)
            }
            (Self::TokenForPodOn(node), Some(new)) => {
                node::check_token(&state.pods, objects, node, permit.request(), new)
            }
            (Self::NoEscalation, Some(new)) => rbac::check_escalation(state, permit, old, new),
            (Self::RightOnSigner(verb), Some(new)) => {
                rbac::check_signer(state, permit.identity(), verb, old, new)
            }
            (Self::InheritedToken, Some(new)) => scope::check_inherited(permit.identity(), new),
            (Self::Placeable, Some(new)) => controllers::check_placement(objects, new),
            (Self::Provisioned, Some(new)) => controllers::check_provision(objects, new),
            (Self::FairBinding, Some(new)) => {
                let resource = permit.request().resource().map_or("", |it| &it.resource);
                controllers::check_binding(objects, resource, old.unwrap_or(&Value::Null), new)
            }
            (Self::AggregatedRules, Some(new)) => controllers::check_aggregation(objects, new),
            (Self::TokenForSecret | Self::TokenForKubeconfig, Some(new)) => {
                controllers::check_token(self, state, objects, permit.request(), new)
            }
            (Self::AsksWithinRights, Some(new)) => secrets::check_asking(state, permit, old, new),
        }
    }

    /// Whether it confines a node or a controller, rather than being part of RBAC itself.
    pub fn bounds_a_caller(&self) -> bool {
        !matches!(self, Self::NoEscalation | Self::RightOnSigner(_) | Self::AsksWithinRights)
    }

    /// Whether an access review may answer yes without seeing an object.
    pub(crate) fn is_settled_by_request(&self) -> bool {
        if let Self::Related(related) = self {
            return related.is_proven;
        }
        // `OnNode` is attached only once the name or the selector has shown it. Reviews leave
        // escalation and signers aside, as on stock.
        matches!(
            self,
            Self::OnNode(_)
                | Self::TokenLifetime(_)
                | Self::NoEscalation
                | Self::RightOnSigner(_)
                | Self::AsksWithinRights
        )
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnNode(node) | Self::MadeFor(node) => write!(f, "it is on node {node:?}"),
            Self::AddressesOf(_) => f.write_str(objects::enrolment::OWN_ADDRESSES),
            Self::PodAddressesOf(node) => write!(
                f,
                "the pod's addresses are in the pod range of node {node:?} or in an AddressPool, or on the host network that node's own"
            ),
            Self::Named(name) => write!(f, "the object's name is {name:?}"),
            Self::OnlyChanges(allowed) => {
                let fields: Vec<_> = allowed.iter().map(Change::to_string).collect();
                write!(f, "nothing changes except {}", fields.join(", "))
            }
            Self::Keeps(field) => write!(f, "{field} does not change"),
            Self::KubeletLabels => f.write_str("no label changes that Kubernetes reserves"),
            Self::StaysFinished => f.write_str("a finished pod stays finished"),
            Self::EventOfNode(node) => {
                write!(f, "the event comes from node {node:?} and is about it or its pods")
            }
            Self::TokenForPodOn(node) => {
                write!(f, "an unfinished pod on node {node:?} declares the token")
            }
            Self::TokenLifetime(seconds) => write!(f, "the token lasts {seconds} s at most"),
            Self::NoEscalation => f.write_str("it gives no right that the user lacks"),
            Self::RightOnSigner(verb) => write!(f, "the user may {verb} for the request's signer"),
            Self::OfType(kind) => write!(f, "the Secret's type is {kind}"),
            Self::MetadataOnly => f.write_str("nothing but metadata is read"),
            Self::ChildOf(owner) => {
                write!(f, "it matches the template of the {owner} that owns it")
            }
            Self::Placeable => f.write_str("the pod selects the node and tolerates its taints"),
            Self::Provisioned => f.write_str("the volume is the folder that its claim waits for"),
            Self::FairBinding => {
                f.write_str("a volume goes to a claim that may have it, and stays while that does")
            }
            Self::DiscardedOn(node) => write!(f, "it is a released folder on node {node:?}"),
            Self::AggregatedRules => f.write_str("the rules are the union of the selected roles"),
            Self::TokenForKubeconfig => {
                f.write_str("a Secret asks for a kubeconfig with the token")
            }
            Self::Generated => f.write_str("the Secret asks for the values that change"),
            Self::AsksWithinRights => {
                f.write_str("the Secret asks for nothing that the user could not get directly")
            }
            Self::TokenForSecret => f.write_str("a token Secret asks for the token"),
            Self::Related(related) => related.fmt(f),
            Self::NamedAmong(names) => write!(f, "the object's name is one of {names:?}"),
            Self::InheritedToken => {
                f.write_str("the token is for the API server and inherits the caller's pod")
            }
        }
    }
}
