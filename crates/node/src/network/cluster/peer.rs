use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use objects::meta::Meta;
use objects::ranges;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Cluster, routable};

/// A node's first usable address and pod range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodePeer {
    pub address: Option<Ipv4Addr>,
    #[serde(with = "super::range_as_text")]
    pub range: Option<Ipv4Net>,
}

/// Another node, to which its pods' packets can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub range: Ipv4Net,
    pub address: Ipv4Addr,
}

impl From<&Value> for NodePeer {
    fn from(peer: &Value) -> Self {
        let is_fit = |range: &Ipv4Net| {
            (8..=30).contains(&range.prefix_len())
                && routable(&range.network().to_string()).is_some()
                && !overlap(*range, ranges::SERVICES)
        };
        let all = peer.texts("/podCIDRs").filter_map(|text| text.parse::<Ipv4Net>().ok());
        Self {
            address: peer.texts("/addresses").find_map(routable),
            range: all.map(|range| range.trunc()).find(is_fit),
        }
    }
}

impl Cluster {
    /// The nodes that the one at `own` can route to. No two share an address or part of a range.
    pub fn peers(&self, own: Ipv4Addr) -> Vec<Peer> {
        let complete = |node: &NodePeer| Some(Peer { range: node.range?, address: node.address? });
        let mut peers: Vec<_> = self.nodes.values().filter_map(complete).collect();
        peers.sort();
        let mut addresses = BTreeSet::from([own]);
        let mut last = None;
        peers.retain(|peer| {
            let is_apart = ![self.range, last].iter().flatten().any(|it| overlap(*it, peer.range));
            let is_fit = is_apart && !peer.range.contains(&own) && addresses.insert(peer.address);
            last = if is_fit { Some(peer.range) } else { last };
            is_fit
        });
        peers
    }
}

fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}
