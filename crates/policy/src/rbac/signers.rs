//! Approving or signing a certificate request takes a right on its signer.

use objects::meta::Meta;
use serde_json::Value;

use crate::decision::judge;
use crate::{Condition, Identity, Request, Resource, State};

const GROUP: &str = "certificates.k8s.io";

/// The condition on a request that approves or signs.
pub(crate) fn signer_condition(request: &Request) -> Option<Condition> {
    let target = request.resource().filter(|target| target.group == GROUP && !request.is_read())?;
    match target.subresource.as_str() {
        "approval" => Some(Condition::RightOnSigner("approve")),
        "status" => Some(Condition::RightOnSigner("sign")),
        _ => None,
    }
}

pub(crate) fn check_signer(
    state: &State,
    identity: &Identity,
    verb: &str,
    old: Option<&Value>,
    new: &Value,
) -> Result<(), String> {
    let signer = new.text("/spec/signerName");
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let may = |name: &str| {
        judge(state, identity, &Request::new(verb, Resource::new(GROUP, "signers").named(name)))
            .is_ok()
    };
    if verb == "sign" && old.is_some_and(|old| old["status"] == new["status"])
        || may(signer)
        || may(&whole_domain)
    {
        Ok(())
    } else {
        Err(format!("no role grants that on signers.{GROUP} {signer:?}"))
    }
}
