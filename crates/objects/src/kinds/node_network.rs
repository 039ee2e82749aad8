//! NodePeer, which is all that one node learns of another, and AddressPool.

use serde_json::{Value, json};

use crate::edit::Edit;
use crate::enrolment::API_VERSION;
use crate::kind::{Kind, View};
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};

pub(super) fn kinds() -> [Kind; 2] {
    let listed = |name, list: &'static str| {
        Column::new(name, move |object| {
            format::or(format::join(object.texts(list), ","), format::NONE)
        })
    };
    let view =
        View { group: "", version: "v1", plural: "nodes", to_stored: |_| {}, from_stored: peer };
    let peer = Kind::row(API_VERSION, "NodePeer", "nodepeers")
        .cluster_scoped()
        .view_of(view)
        .with_verbs(&["get", "list", "watch"])
        .with_columns([listed("Addresses", "/addresses"), listed("Pod-Ranges", "/podCIDRs")]);
    let pool = Kind::row(API_VERSION, "AddressPool", "addresspools")
        .cluster_scoped()
        .with_columns([listed("Ranges", "/spec/cidrs"), Column::age()])
        .with_validation(|pool, _| {
            _ = pool.at("spec.cidrs").required().each_syntax(names::ip_range)
        });
    [peer, pool]
}

/// Built from nothing, so that a field which Node gains stays out.
fn peer(node: &mut Value) {
    let is_ip = |address: &&Value| matches!(address.text("/type"), "InternalIP" | "ExternalIP");
    let addresses = node.items("/status/addresses").iter().filter(is_ip);
    let addresses = Vec::from_iter(addresses.map(|address| address.text("/address")));
    let mut peer = json!({
        "apiVersion": API_VERSION,
        "kind": "NodePeer",
        "metadata": {"name": node.name(), "resourceVersion": node.resource_version()},
    });
    peer.set("/addresses", Some(addresses).filter(|addresses| !addresses.is_empty()));
    peer.set("/podCIDRs", node.at("/spec/podCIDRs").clone());
    *node = peer;
}
