//! ServiceCIDR and IPAddress: the ranges that Services' addresses come from, and those in use.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::kind::{Kind, Subresource};
use crate::kinds::addresses;
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::table::{Column, format};
use crate::validation::Field;

pub(super) fn service_cidr() -> Kind {
    Kind::row("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs")
        .cluster_scoped()
        .with_columns([
            Column::new("CIDRs", |ranges| format::join(ranges.texts("/spec/cidrs"), ",")),
            Column::age(),
        ])
        .with_validation(validate_ranges)
        .with_subresource(Subresource::status_alone())
}

pub(super) fn ip_address() -> Kind {
    Kind::row("networking.k8s.io/v1", "IPAddress", "ipaddresses")
        .cluster_scoped()
        .short_name("ip")
        .named_by(canonical_address)
        .with_columns([Column::new("ParentRef", parent)])
        .with_validation(validate_address)
}

fn canonical_address(text: &str) -> Verdict {
    let is_canonical =
        text.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().to_string() == text);
    is_canonical.then_some(()).ok_or("must be an IP address in its shortest form")
}

fn validate_ranges(object: Field, old: Option<&Value>) {
    let ranges = object.at("spec.cidrs").required();
    addresses::one_of_each_family(ranges);
    for range in ranges.items() {
        let is_canonical =
            range.text().parse::<IpNet>().is_ok_and(|net| net.trunc().to_string() == range.text());
        range.ensure(
            is_canonical,
            "must be an address range in its shortest form, such as 10.96.0.0/16",
        );
    }
    let before = old.map_or(&[][..], |old| old.items("/spec/cidrs"));
    if ranges.len() < before.len() {
        return ranges.invalid("field is immutable");
    }
    ranges.items().zip(before).for_each(|(range, before)| _ = range.unchanged(before));
}

fn validate_address(address: Field, old: Option<&Value>) {
    address.immutable(old, &["spec.parentRef"]);
    address.at("spec.parentRef").required().then(|parent| {
        parent.requires(&["resource", "name"]).at("group").syntax(names::dns_subdomain);
        ["resource", "namespace", "name"]
            .iter()
            .for_each(|name| _ = parent.at(name).syntax(names::path_segment));
    });
}

fn parent(address: &Value) -> String {
    let parent = address.at("/spec/parentRef");
    let given =
        |names: [&'static str; 2]| names.into_iter().filter_map(|name| parent[name].as_str());
    let resource = format::join(given(["resource", "group"]), ".").to_lowercase();
    format!("{resource}/{}", format::join(given(["namespace", "name"]), "/"))
}
