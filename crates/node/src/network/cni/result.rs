//! What a plugin answers, in any version. No I/O.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use objects::meta::Meta;
use serde_json::Value;

use crate::network::kernel::veth::POD_LINK;

const LONGEST_COMPLAINT: usize = 512;

/// The pod's first IPv4 address. A result may also list those of its loopback and of other links.
pub fn address(result: &Value) -> Option<Ipv4Addr> {
    let is_the_pods = |entry: &&Value| {
        let index = entry.integer("/interface").and_then(|index| usize::try_from(index).ok());
        let link = index.and_then(|index| result.items("/interfaces").get(index));
        link.is_none_or(|link| link.text("/name") == POD_LINK)
    };
    let listed = result.items("/ips").iter().filter(is_the_pods);
    let mut all = listed.map(|entry| entry.text("/address")).chain([result.text("/ip4/ip")]);
    all.find_map(|text| text.parse::<Ipv4Net>().ok()).map(|own| own.addr())
}

/// The words of an error, if it has any.
pub fn complaint(error: &Value) -> Option<String> {
    let mut parts = vec![error.text("/msg"), error.text("/details")];
    parts.retain(|part| !part.is_empty());
    (!parts.is_empty()).then(|| parts.join(": ").chars().take(LONGEST_COMPLAINT).collect())
}
