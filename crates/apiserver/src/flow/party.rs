//! Whose share a request draws on.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use policy::{Request, Resource, State, group};

use crate::authentication::Caller;

/// Classes take turns as wholes, so five thousand nodes weigh no more than one user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Administrator,
    Controller,
    Node,
    /// A token that some node holds.
    Pod,
    User,
    /// Whoever has shown no valid credential.
    #[default]
    Stranger,
}

impl Class {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Administrator => "administrator",
            Self::Controller => "controller",
            Self::Node => "node",
            Self::Pod => "pod",
            Self::User => "user",
            Self::Stranger => "stranger",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Party {
    pub(super) class: Class,
    /// Accounts that one opponent can hold many of: those on a node, or else in a namespace.
    pub(super) household: Option<u64>,
    pub(super) member: u64,
}

impl Party {
    /// `caller` is who has authenticated. Impersonating others would otherwise bring their shares.
    pub(super) fn of(caller: &Caller, state: &State, hasher: &impl BuildHasher) -> Self {
        let identity = &caller.identity;
        let alone =
            |class| Self { class, household: None, member: hasher.hash_one(&identity.name) };
        if identity.as_node().or(identity.as_invited()).is_some() {
            return alone(Class::Node);
        }
        // A token that one node's pod has minted for another node names both, and so is neither's.
        let holders: Vec<_> = caller.enrolments().map(|(node, _)| node).collect();
        if identity.host().is_some() || !holders.is_empty() {
            let household = Some(hasher.hash_one((identity.host(), holders)));
            return Self { household, ..alone(Class::Pod) };
        }
        if state.controller(identity).is_some() {
            return alone(Class::Controller);
        }
        let everything = || Request::new("*", Resource::new("*", "*"));
        if identity.is_in(group::MASTERS)
            || policy::decide(state, Arc::clone(identity), everything()).is_ok()
        {
            return alone(Class::Administrator);
        }
        let namespace = identity.as_service_account().map(|(namespace, _)| namespace);
        Self {
            household: namespace.map(|it| hasher.hash_one(("namespace", it))),
            ..alone(Class::User)
        }
    }

    /// One machine has a whole IPv6 network to choose from.
    pub(super) fn stranger(source: Option<IpAddr>, hasher: &impl BuildHasher) -> Self {
        let network = source.map(|source| match source.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        });
        Self { class: Class::Stranger, household: None, member: hasher.hash_one(network) }
    }

    /// Its place in a fair queue.
    pub(super) fn path(self) -> [u64; 3] {
        [self.class as u64, self.household.unwrap_or(self.member), self.member]
    }
}

#[cfg(test)]
mod tests {
    use std::hash::RandomState;

    use policy::{Identity, Proof, extra};

    use super::*;

    fn caller(identity: Identity) -> Caller {
        Caller { identity: Arc::new(identity), ..Caller::server() }
    }

    fn token(account: &str, host: &str, holders: &[&str]) -> Caller {
        let mut identity = Identity::service_account("kube-system", account);
        identity.note(extra::NODE_NAME, host);
        let proof = |node: &&str| Proof::Enrolment { node: (*node).to_owned(), uid: String::new() };
        Caller { proofs: holders.iter().map(proof).collect(), ..caller(identity) }
    }

    #[test]
    fn nothing_that_a_node_holds_draws_on_anothers_share_or_on_none() {
        let (state, hasher) = (State::with_controllers(vec!["gc".to_owned()]), RandomState::new());
        let party = |caller| Party::of(&caller, &state, &hasher);
        let rows = [
            (Caller::server(), Class::Administrator),
            (token("gc", "", &[]), Class::Controller),
            (token("ci", "", &[]), Class::User),
            (caller(Identity::new("kube-system", ["staff"])), Class::User),
            (caller(Identity::node("a")), Class::Node),
            (caller(Identity::node("b")), Class::Node),
            (caller(Identity::invited("b")), Class::Node),
            (token("agent", "a", &["a"]), Class::Pod),
            (token("agent", "b", &["b"]), Class::Pod),
            (token("agent", "b", &["a", "b"]), Class::Pod),
            (token("gc", "", &["a"]), Class::Pod),
            (token("gc", "c", &[]), Class::Pod),
        ];
        let mut households = std::collections::HashSet::new();
        for (row, (caller, class)) in rows.into_iter().enumerate() {
            let party = party(caller);
            assert_eq!(party.class, class, "row {row}");
            assert!(households.insert((class, party.path()[1])), "row {row} shares with another");
        }
        for (host, holders) in [("a", &["a"][..]), ("", &[])] {
            let [one, other] = ["one", "other"].map(|name| party(token(name, host, holders)));
            assert!(one.household.is_some() && one.household == other.household && one != other);
        }
    }

    #[test]
    fn strangers_are_told_apart_by_address_or_by_ipv6_network() {
        let hasher = RandomState::new();
        let party = |address: &str| Party::stranger(Some(address.parse().unwrap()), &hasher);
        for (one, other, is_same) in [
            ("192.0.2.1", "192.0.2.2", false),
            ("192.0.2.1", "::ffff:192.0.2.1", true),
            ("::ffff:192.0.2.1", "::ffff:192.0.2.2", false),
            ("2001:db8::1", "2001:db8::2", true),
            ("2001:db8::1", "2001:db8:0:1::1", false),
        ] {
            assert_eq!(party(one) == party(other), is_same, "{one} and {other}");
        }
    }
}
