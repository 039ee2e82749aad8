//! Which capabilities a container gets.

use rustix::thread::{CapabilitySet as Set, capabilities, capability_is_in_bounding_set};

use crate::{Error, Result, Security, Step};

/// What images expect, less `MKNOD` and `NET_RAW`, which make devices and forge packets.
const DEFAULT: Set = Set::AUDIT_WRITE
    .union(Set::CHOWN)
    .union(Set::DAC_OVERRIDE)
    .union(Set::FOWNER)
    .union(Set::FSETID)
    .union(Set::KILL)
    .union(Set::NET_BIND_SERVICE)
    .union(Set::SETFCAP)
    .union(Set::SETGID)
    .union(Set::SETPCAP)
    .union(Set::SETUID)
    .union(Set::SYS_CHROOT);

/// `ALL` applies before single names, and of those a drop wins.
pub(crate) fn resolve(security: &Security) -> Result<Set> {
    let (add_all, added) = parse(&security.add_capabilities)?;
    let (drop_all, dropped) = parse(&security.drop_capabilities)?;
    let held = held().step("read the agent's capabilities")?;
    if security.privileged {
        return Ok(held);
    }
    let base = match (drop_all, add_all) {
        (true, _) => Set::empty(),
        (false, true) => held,
        (false, false) => DEFAULT & held,
    };
    let granted = (base | added) - dropped;
    if !held.contains(granted) {
        let missing = names(granted - held).join(", ");
        return Err(Error::InvalidSpec(format!("the node itself lacks {missing}")));
    }
    Ok(granted)
}

/// As a runtime spec spells them.
pub(crate) fn names(set: Set) -> Vec<String> {
    set.iter_names().map(|(name, _)| format!("CAP_{name}")).collect()
}

/// Whether the list says `ALL`, and what else it names.
fn parse(list: &[String]) -> Result<(bool, Set)> {
    list.iter().try_fold((false, Set::empty()), |(all, set), name| {
        match name.to_ascii_uppercase().trim_start_matches("CAP_") {
            "ALL" => Ok((true, set)),
            plain => Set::from_name(plain)
                .map(|capability| (all, set | capability))
                .ok_or_else(|| Error::InvalidSpec(format!("{name:?} is not a capability"))),
        }
    })
}

fn held() -> rustix::io::Result<Set> {
    let permitted = capabilities(None)?.permitted.iter_names().map(|(_, capability)| capability);
    Ok(permitted.filter(|one| capability_is_in_bounding_set(*one) == Ok(true)).collect())
}
