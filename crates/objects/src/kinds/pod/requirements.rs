//! The rules for requests and limits, of containers and of whole pods.

use std::collections::BTreeSet;

use crate::kinds::resources::{self, is_huge_pages};
use crate::names::{self, Syntax};
use crate::pod;
use crate::quantity::Quantity;
use crate::validation::{Field, Seen};

pub(super) fn of_container(container: Field, spec: Field, pod_claims: &Seen) {
    requirements(container.at("resources"), resources::container_name);
    claims(container.at("resources.claims"), pod_claims);

    let policies = container.at("resizePolicy");
    let mut seen = Seen::new();
    for policy in policies.items() {
        policy.holding(policy.at("resourceName").value()).unique(&mut seen);
        let at_list = |name| policies.holding(policy.at(name).value()).required();
        at_list("resourceName").one_of(&["cpu", "memory"]);
        let restart = at_list("restartPolicy").one_of(&["NotRequired", "RestartContainer"]);
        if spec.at("restartPolicy").text() == "Never" {
            restart.or_empty().among(&["NotRequired"]);
        }
    }
}

/// What a runtime adds to a pod's needs. The API checks it as if it were a container's limits.
pub(in crate::kinds) fn overhead(amounts: Field) {
    if amounts.is_set() {
        let as_limits = serde_json::json!({"limits": amounts.value()});
        requirements(amounts.holding(&as_limits), resources::container_name);
    }
}

pub(super) fn of_pod(spec: Field) {
    overhead(spec.at("overhead"));
    let Some(own) = spec.at("resources").present() else { return };
    if spec.at("os.name").text() == "windows" {
        return own.forbidden("a Windows pod cannot have resources of its own");
    }
    own.at("claims").absent("only containers can use claims");
    requirements(own, resources::any_name);
    for side in ["requests", "limits"] {
        let (list, together) = (own.at(side), pod::peak(spec.value(), side));
        for (name, amount) in list.entries() {
            let is_shared = matches!(name, "cpu" | "memory") || is_huge_pages(name);
            if !is_shared && resources::any_name(name).is_ok() {
                amount.unsupported(&["cpu", "memory", "hugepages-SIZE"]);
            }
            if let Some(together) =
                together.get(name).filter(|_| side == "requests" || is_huge_pages(name))
            {
                let covers = amount.quantity() >= Some(*together);
                amount.ensure(covers, format_args!("must cover the containers' {together}"));
            }
        }
    }
    // The API reports these below the pod's own resources.
    let containers = own.at("containers").holding(spec.at("containers").value());
    for container in containers.items() {
        for (name, limit) in container.at("resources.limits").entries() {
            if own
                .at("limits")
                .key(name)
                .quantity()
                .is_some_and(|most| limit.quantity() > Some(most))
            {
                container
                    .key(name)
                    .at("limits")
                    .holding(limit.value())
                    .invalid("exceeds the pod's limit");
            }
        }
    }
}

fn requirements(requirements: Field, name_syntax: Syntax) {
    let (limits, requests) = (requirements.at("limits"), requirements.at("requests"));
    let (mut has_huge_pages, mut has_cpu_or_memory) = (false, false);
    for (name, amount) in limits.entries().chain(requests.entries()) {
        amount.syntax_of(name, name_syntax);
        resources::amount(name, amount);
        has_cpu_or_memory |= matches!(name, "cpu" | "memory");
        if let Some(size) = name.strip_prefix("hugepages-") {
            has_huge_pages = true;
            let size =
                size.parse::<Quantity>().ok().filter(|size| size.is_whole() && size.ceil() > 0);
            let whole = size
                .zip(amount.quantity())
                .is_some_and(|(size, all)| all.ceil() % size.ceil() == 0);
            amount.ensure(whole, "must be a whole number of pages");
        }
    }
    for (name, request) in requests.entries() {
        let may_overcommit = resources::may_overcommit(name);
        match (request.quantity(), limits.key(name).quantity()) {
            (_, None) if !may_overcommit => limits.missing(format_args!("{name} needs a limit")),
            (request, Some(limit)) if !may_overcommit && request != Some(limit) => {
                requests.invalid(format_args!(
                    "the request for {name} must equal its limit of {limit}"
                ));
            }
            (request, Some(limit)) if request > Some(limit) => {
                requests
                    .invalid(format_args!("the request for {name} exceeds its limit of {limit}"));
            }
            _ => {}
        }
    }
    if has_huge_pages && !has_cpu_or_memory {
        requirements.forbidden("huge pages need cpu or memory beside them");
    }
}

fn claims(claims: Field, of_pod: &Seen) {
    let (mut used, mut used_whole) = (BTreeSet::new(), Seen::new());
    let mut used_at_all = Seen::new();
    for claim in claims.items() {
        let named = claim.holding(claim.at("name").value()).required();
        let Some(name) = named.present().map(|name| name.text()) else { continue };
        let request = claim.at("request").syntax(names::dns_label).text();
        let is_new = match request {
            "" => used_whole.insert(name) && !used_at_all.contains(name),
            _ => used.insert((name, request)) && !used_whole.contains(name),
        };
        used_at_all.insert(name);
        if !is_new {
            named.duplicate();
        }
        if !of_pod.contains(name) {
            named.not_found("entry in the pod's resourceClaims");
        }
    }
}
