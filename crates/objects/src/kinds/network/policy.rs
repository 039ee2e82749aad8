//! NetworkPolicy.

use ipnet::IpNet;
use serde_json::Value;

use crate::edit::Edit;
use crate::kind::Kind;
use crate::kinds::PROTOCOLS;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::{Field, labels};

pub(super) fn kind() -> Kind {
    let selector =
        |policy: &Value| format::or(format::selector(policy.at("/spec/podSelector")), NONE);
    Kind::row("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
        .short_name("netpol")
        .counting_generations()
        .with_columns([Column::new("Pod-Selector", selector), Column::age()])
        .with_defaults(|policy| policy.each("/spec", defaults))
        .with_validation(validate)
}

fn defaults(spec: &mut Value) {
    let directions: &[&str] =
        if spec.has("/egress") { &["Ingress", "Egress"] } else { &["Ingress"] };
    spec.fill("/policyTypes", directions);
    spec.fill("/ingress/*/ports/*/protocol", "TCP");
    spec.fill("/egress/*/ports/*/protocol", "TCP");
}

fn validate(policy: Field, _: Option<&Value>) {
    let spec = policy.at("spec");
    labels::selector(spec.at("podSelector"));
    for (rules, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.at(rules).items() {
            rule.at("ports").items().for_each(port);
            rule.at(peers).items().for_each(peer);
        }
    }
    let directions = spec.at("policyTypes");
    directions.ensure(directions.len() <= 2, "must have at most two entries");
    directions.items().for_each(|direction| _ = direction.one_of(&["Ingress", "Egress"]));
}

fn port(port: Field) {
    port.at("protocol").one_of(PROTOCOLS);
    let first = port.at("port").port_or_name().value().as_i64();
    port.at("endPort").port().then(|last| {
        last.ensure(
            first.is_some_and(|first| first <= last.integer()),
            "needs a port number that is not above it",
        );
    });
}

fn peer(peer: Field) {
    let selectors = peer.chosen(&["podSelector", "namespaceSelector"]);
    let selectors = selectors.inspect(|name| labels::selector(peer.at(name))).count();
    let Some(block) = peer.at("ipBlock").present() else {
        if selectors == 0 {
            peer.missing("give a selector or an ipBlock");
        }
        return;
    };
    if selectors > 0 {
        peer.forbidden("an ipBlock cannot be given with selectors");
    }
    let Ok(range) = block.at("cidr").required().syntax(names::ip_range).text().parse::<IpNet>()
    else {
        return;
    };
    for exception in block.at("except").items() {
        let is_inside =
            |inner: IpNet| range.contains(&inner) && inner.prefix_len() > range.prefix_len();
        exception.ensure(
            exception.text().parse().is_ok_and(is_inside),
            "must be a smaller range inside cidr",
        );
    }
}
