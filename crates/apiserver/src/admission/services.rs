//! Picks a Service's address and node ports. The write that stores it also claims them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use objects::edit::Edit;
use objects::field_error::{ErrorKind, FieldError};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Claim;

/// The low end of each range is picked last, which keeps it for Services that name their own.
const KEPT_ADDRESSES: i64 = 256;
const KEPT_PORTS: i64 = 86;

/// What Services are given out of.
#[derive(Clone, Debug)]
pub(crate) struct ServiceRanges {
    pub(crate) addresses: Ipv4Net,
    node_ports: RangeInclusive<i64>,
}

impl Default for ServiceRanges {
    fn default() -> Self {
        Self { addresses: objects::ranges::SERVICES, node_ports: 30_000..=32_767 }
    }
}

impl ServiceRanges {
    /// The address of the `kubernetes` Service.
    pub(crate) fn api_address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.addresses.network().to_bits() + 1)
    }

    /// The addresses that `service` may have. The first stays free while its Service is missing.
    fn hosts(&self, service: &Value) -> RangeInclusive<i64> {
        let is_api = (service.namespace(), service.name()) == ("default", "kubernetes");
        i64::from(self.api_address().to_bits()) + i64::from(!is_api)
            ..=i64::from(self.addresses.broadcast().to_bits()) - 1
    }
}

pub(crate) fn allocate(call: &Call, old: Option<&Value>, new: &mut Value) -> Result<()> {
    if !call.served().is("", "services") || new.text("/spec/type") == "ExternalName" {
        return Ok(());
    }
    let held = Claim::all_of(call.served(), old);
    let mut allocator = Allocator {
        call,
        ranges: &call.server.services,
        held,
        picked: Claim::all_of(call.served(), Some(new)),
    };
    let outcome = allocator.address(new).and_then(|()| allocator.node_ports(new));
    outcome.map_err(|fault| ApiError::invalid(call.served(), new.name(), &[fault]))
}

/// Validation is lenient about how an address is spelled, and lets a second one pass. Neither went
/// through [`allocate`], so it could be outside the range, or another Service's.
pub(super) fn check_addresses(call: &Call, service: &Value) -> Result<()> {
    let is_allocated = |address: &str| address == "None" || address.parse::<Ipv4Addr>().is_ok();
    if service.texts("/spec/clusterIPs").all(is_allocated) {
        return Ok(());
    }
    let problem = "must be one IPv4 address, without leading zeros";
    let fault = FieldError::new(ErrorKind::Invalid, "spec.clusterIPs", problem);
    Err(ApiError::invalid(call.served(), service.name(), &[fault]))
}

struct Allocator<'a> {
    call: &'a Call,
    ranges: &'a ServiceRanges,
    /// What the Service had before this write.
    held: BTreeSet<Claim>,
    /// What it names or has been given in this write.
    picked: BTreeSet<Claim>,
}

impl Allocator<'_> {
    fn address(&mut self, service: &mut Value) -> Result<(), FieldError> {
        const FIELD: &str = "spec.clusterIPs";
        let address =
            |bits: i64| Ipv4Addr::from_bits(bits.try_into().unwrap_or_default()).to_string();
        let claim = |bits| Claim::Address(address(bits));
        let hosts = self.ranges.hosts(service);
        match service.text("/spec/clusterIP") {
            "" => {
                let address = address(self.pick(FIELD, hosts, KEPT_ADDRESSES, claim)?);
                service.set("/spec/clusterIPs", json!([address]));
                service.set("/spec/clusterIP", address);
                Ok(())
            }
            // Validation deals with what is no address at all.
            named => named.parse().map_or(Ok(()), |named: Ipv4Addr| {
                let bits = named.to_bits().into();
                let range = format!("{}-{}", address(*hosts.start()), address(*hosts.end()));
                self.take(FIELD, &claim(bits), hosts.contains(&bits), &range)
            }),
        }
    }

    fn node_ports(&mut self, service: &mut Value) -> Result<(), FieldError> {
        let is_balanced = service.text("/spec/type") == "LoadBalancer";
        if !is_balanced && service.text("/spec/type") != "NodePort" {
            return Ok(());
        }
        let wants_ports =
            !is_balanced || service.at("/spec/allocateLoadBalancerNodePorts") != false;
        // One port number, served over several protocols, shares its node port.
        let numbers = |port: &Value| Some((port.integer("/port"), port.integer("/nodePort")?));
        let mut shared: BTreeMap<_, _> =
            service.items("/spec/ports").iter().filter_map(numbers).collect();
        for index in 0..service.items("/spec/ports").len() {
            let (pointer, port) = (
                format!("/spec/ports/{index}/nodePort"),
                service.integer(&format!("/spec/ports/{index}/port")),
            );
            let known =
                service.integer(&pointer).or(shared.get(&port).copied().filter(|_| wants_ports));
            if known.is_some() || wants_ports {
                let node_port = self.node_port(&format!("spec.ports[{index}].nodePort"), known)?;
                shared.insert(port, node_port);
                service["spec"]["ports"][index]["nodePort"] = node_port.into();
            }
        }
        if is_balanced && service.text("/spec/externalTrafficPolicy") == "Local" {
            let port = self.node_port(
                "spec.healthCheckNodePort",
                service.integer("/spec/healthCheckNodePort"),
            )?;
            service.set("/spec/healthCheckNodePort", port);
        }
        Ok(())
    }

    fn node_port(&mut self, field: &str, named: Option<i64>) -> Result<i64, FieldError> {
        let range = self.ranges.node_ports.clone();
        let Some(port) = named else { return self.pick(field, range, KEPT_PORTS, Claim::NodePort) };
        self.take(
            field,
            &Claim::NodePort(port),
            range.contains(&port),
            &format!("{}-{}", range.start(), range.end()),
        )?;
        Ok(port)
    }

    /// Checks what the Service names for itself.
    fn take(
        &self,
        field: &str,
        claim: &Claim,
        is_in_range: bool,
        range: &str,
    ) -> Result<(), FieldError> {
        let problem = match claim {
            _ if self.held.contains(claim) => return Ok(()),
            _ if !is_in_range => format!("must be within {range}"),
            _ if self.call.storage().is_claimed(claim) => {
                "already allocated to another Service".to_owned()
            }
            _ => return Ok(()),
        };
        Err(FieldError::new(ErrorKind::Invalid, field, problem))
    }

    /// Something free, from a random start so that concurrent writes rarely pick the same.
    fn pick(
        &mut self,
        field: &str,
        range: RangeInclusive<i64>,
        kept: i64,
        claim: impl Fn(i64) -> Claim,
    ) -> Result<i64, FieldError> {
        let (first, last) = range.into_inner();
        let start = fastrand::i64((first + kept).min(last)..=last);
        let is_free =
            |claim: &Claim| !self.picked.contains(claim) && !self.call.storage().is_claimed(claim);
        let free =
            (start..=last).chain((first..start).rev()).find(|&number| is_free(&claim(number)));
        let free = free.ok_or_else(|| {
            FieldError::new(ErrorKind::Invalid, field, "none is free; delete a Service")
        })?;
        self.picked.insert(claim(free));
        Ok(free)
    }
}
