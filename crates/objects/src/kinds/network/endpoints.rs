//! Endpoints, and EndpointSlice that superseded it.

use serde_json::Value;

use super::{abridged, routable_address};
use crate::edit::Edit;
use crate::kind::{Kind, Write, next_generation};
use crate::kinds::PROTOCOLS;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::table::format::NONE;
use crate::validation::{Field, Seen};

pub(super) fn kind() -> Kind {
    let mut kind = Kind::row("v1", "Endpoints", "endpoints");
    kind.deprecation = Some("v1 Endpoints is deprecated; use EndpointSlice".to_owned());
    kind.short_name("ep")
        .created_by_update()
        .with_columns([Column::new("Endpoints", sockets), Column::age()])
        .with_defaults(|endpoints| endpoints.fill("/subsets/*/ports/*/protocol", "TCP"))
        .with_validation(|endpoints, _| endpoints.at("subsets").items().for_each(validate_subset))
}

pub(super) fn slice() -> Kind {
    let ports = |slice: &Value| {
        let port = |port: &Value| {
            port.integer("/port").map_or_else(|| port.text("/name").to_owned(), |n| n.to_string())
        };
        abridged(slice.items("/ports").iter().map(port), "<unset>")
    };
    let addresses = |slice: &Value| {
        let addresses =
            slice.items("/endpoints").iter().flat_map(|endpoint| endpoint.texts("/addresses"));
        abridged(addresses.map(str::to_owned), "<unset>")
    };
    Kind::row("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
        .counting_generations()
        .with_columns([
            Column::text("AddressType", "/addressType"),
            Column::new("Ports", ports),
            Column::new("Endpoints", addresses),
            Column::age(),
        ])
        .with_defaults(|slice| {
            slice.fill("/ports/*/name", "");
            slice.fill("/ports/*/protocol", "TCP");
        })
        .with_preparation(prepare_slice)
        .with_validation(validate_slice)
}

fn validate_subset(subset: Field) {
    if !subset.has("addresses") && !subset.has("notReadyAddresses") {
        subset.missing("give addresses or notReadyAddresses");
    }
    for list in [subset.at("addresses"), subset.at("notReadyAddresses")] {
        for address in list.items() {
            address.at("ip").syntax(routable_address);
            address.at("hostname").syntax(names::dns_label);
            address.at("nodeName").syntax(names::dns_subdomain);
        }
    }
    let ports = subset.at("ports");
    for port in ports.items() {
        if ports.len() > 1 {
            port.at("name").required();
        }
        port.at("port").port();
        port_details(port);
    }
}

fn port_details(port: Field) {
    port.at("name").unless_empty().syntax(names::dns_label);
    port.at("protocol").one_of(PROTOCOLS);
    port.at("appProtocol").syntax(names::qualified_name);
}

fn prepare_slice(slice: &mut Value, write: Write) {
    slice.remove("/endpoints/*/deprecatedTopology");
    // A label says which Service the slice belongs to.
    if let Some(old) =
        write.old.filter(|old| old.at("/metadata/labels") != slice.at("/metadata/labels"))
    {
        next_generation(slice, old);
    }
}

fn validate_slice(slice: Field, old: Option<&Value>) {
    slice.immutable(old, &["addressType"]);
    let family = slice.at("addressType").required().one_of(&["IPv4", "IPv6", "FQDN"]).text();
    for endpoint in slice.at("endpoints").max_items(1000).items() {
        for address in endpoint.at("addresses").required().max_items(100).items() {
            if family == "FQDN" {
                address.required().syntax(names::fully_qualified_domain);
            } else if matches!(family, "IPv4" | "IPv6")
                && address.passes(|a| _ = a.syntax(routable_address))
            {
                let is_v6 = names::parse_ip(address.text()).is_some_and(|parsed| parsed.is_ipv6());
                endpoint.at("addresses").ensure(
                    is_v6 == (family == "IPv6"),
                    format_args!("must be {family} addresses"),
                );
            }
        }
        endpoint.at("hostname").syntax(names::dns_label);
        endpoint.at("nodeName").syntax(names::dns_subdomain);
        for (hints, syntax) in [
            ("hints.forZones", names::label_value as names::Syntax),
            ("hints.forNodes", names::dns_subdomain),
        ] {
            let mut seen = Seen::new();
            endpoint
                .at(hints)
                .max_items(8)
                .items()
                .for_each(|hint| _ = hint.at("name").unique(&mut seen).syntax(syntax));
        }
    }
    let mut names = Seen::new();
    for port in slice.at("ports").max_items(20_000).items() {
        port.at("name").unique(&mut names);
        port_details(port);
    }
}

fn sockets(endpoints: &Value) -> String {
    let subsets = endpoints.items("/subsets");
    let sockets = subsets.iter().flat_map(|subset| {
        let ports = Some(subset.items("/ports")).filter(|ports| !ports.is_empty());
        let ports = ports.unwrap_or(std::slice::from_ref(&Value::Null));
        ports
            .iter()
            .flat_map(|port| subset.items("/addresses").iter().map(move |address| (address, port)))
    });
    // Counting by multiplication keeps an object with thousands of each from costing millions.
    let count =
        subsets.iter().map(|s| s.items("/addresses").len() * s.items("/ports").len().max(1)).sum();
    let shown = sockets.map(|(address, port)| match (address.text("/ip"), port.integer("/port")) {
        (ip, None) => ip.to_owned(),
        (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{port}"),
        (ip, Some(port)) => format!("{ip}:{port}"),
    });
    super::first_of(shown, count, if subsets.is_empty() { NONE } else { "" })
}
