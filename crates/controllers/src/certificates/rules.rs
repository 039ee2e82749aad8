//! What each signer name will sign.

use std::time::Duration;

use objects::meta::Meta;
use serde_json::Value;

use super::user::{LONGEST_USER_LIFETIME, USER_SIGNER, check_user};
use super::{Applicant, Purpose, Terms};

pub(super) const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
pub(super) const NODE_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub(super) const NODE_SERVING: &str = "kubernetes.io/kubelet-serving";

const NODES: &str = "system:nodes";
const NODE_PREFIX: &str = "system:node:";
const SIGNATURE: &str = "digital signature";
const ENCIPHERMENT: &str = "key encipherment";
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// The terms on which a request with this `spec` is signed, or why it is not.
pub(super) fn terms(spec: &Value, who: &Applicant) -> Result<Terms, String> {
    let signer = spec.text("/signerName");
    let (purpose, usage) = match signer {
        NODE_SERVING => (Purpose::Server, "server auth"),
        _ => (Purpose::Client, "client auth"),
    };
    let asks_for = |usage| spec.texts("/usages").any(|own| own == usage);
    let is_allowed = |own: &&str| [usage, SIGNATURE, ENCIPHERMENT].contains(own);
    let is_node = who.groups == [NODES]
        && who.name.strip_prefix(NODE_PREFIX).is_some_and(|node| !node.is_empty());

    let fault = match (signer, spec.texts("/usages").find(|own| !is_allowed(own))) {
        (_, Some(other)) => format!("does not allow the usage {other:?}"),
        _ if !asks_for(usage) => format!("needs the usage {usage:?}"),
        (NODE_CLIENT | NODE_SERVING, _) if !asks_for(SIGNATURE) => {
            format!("needs the usage {SIGNATURE:?}")
        }
        (NODE_CLIENT | NODE_SERVING, _) if !is_node => {
            format!("needs the subject O={NODES}, CN={NODE_PREFIX}NAME")
        }
        (NODE_CLIENT | USER_SIGNER, _) if who.has_hosts || who.has_other_names => {
            "allows no alternative names".to_owned()
        }
        (NODE_SERVING, _) if !who.has_hosts || who.has_other_names => {
            "needs DNS names or IP addresses, and allows no other alternative names".to_owned()
        }
        _ => {
            let longest = match signer {
                USER_SIGNER => {
                    check_user(&who.name, &who.groups).map(|()| LONGEST_USER_LIFETIME)?
                }
                _ => LONGEST,
            };
            let asked = spec["expirationSeconds"].as_u64().map(Duration::from_secs);
            let lifetime = asked.map_or(longest, |asked| asked.min(longest));
            return Ok(Terms { purpose, enciphers_keys: asks_for(ENCIPHERMENT), lifetime });
        }
    };
    Err(format!("{signer} {fault}"))
}

/// If a node asks for a certificate for the identity that it has: the subresource of requests that
/// it must be allowed to create, to get it without an administrator.
pub(super) fn renewal(spec: &Value, who: &Applicant) -> Option<&'static str> {
    let is_own = spec["username"] == *who.name && spec.texts("/groups").any(|it| it == NODES);
    match spec.text("/signerName") {
        NODE_CLIENT if is_own => Some("selfnodeclient"),
        NODE_SERVING if is_own => Some("selfnodeserver"),
        _ => None,
    }
}
