//! What a certificate request may not ask for.

use std::net::Ipv4Addr;

use authority::certificate::Request;
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use objects::ranges;
use policy::{Identity, group};
use serde_json::Value;

use super::refuse;
use crate::call::Call;
use crate::error::Result;

/// The signer whose certificates this server accepts, whatever their subject.
const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

/// How the names start of the signers that use the cluster's CA.
const OWN_SIGNERS: &str = "kubernetes.io/";

/// Refuses what one careless approval would grant: the administrators' group, or to a node any name
/// or group but its own, or the server's place.
pub(super) fn check_subject(call: &Call, request: &Value) -> Result<()> {
    let (signer, asker) = (request.text("/spec/signerName"), &call.access.caller().identity);
    let node = asker.as_node().filter(|_| signer.starts_with(OWN_SIGNERS)).map(Identity::node);
    if signer != CLIENT_SIGNER && node.is_none() {
        return Ok(());
    }
    let why = match applicant(request) {
        None => "its subject cannot be read; make the request again",
        Some(applicant) if applicant.is_in(group::MASTERS) => {
            "this signer issues nothing to system:masters; bind a role to another group"
        }
        Some(applicant) if node.as_ref().is_some_and(|node| *node != applicant) => {
            "a node asks only for its own name and group; put just those in the subject"
        }
        Some(_) if node.is_some() && asks_for_servers_host(request) => {
            "a node would pass for the server or a Service; ask for its own names and addresses"
        }
        Some(_) => return Ok(()),
    };
    Err(refuse(call, request, why))
}

/// Whom the certificate that a request asks for would authenticate.
pub(crate) fn applicant(request: &Value) -> Option<Identity> {
    let request = read(request)?;
    Some(Identity::new(&request.subject().name, &request.subject().groups))
}

/// Whether a pod could take the certificate for the server's, and so hand its holder a token.
fn asks_for_servers_host(request: &Value) -> bool {
    let is_the_servers = |host: String| {
        let host = host.to_ascii_lowercase();
        let mut labels = host.trim_end_matches('.').split('.');
        matches!((labels.next(), labels.next()), (Some("kubernetes"), None | Some("default")))
            || host.contains('*')
            || host.parse::<Ipv4Addr>().is_ok_and(|address| ranges::SERVICES.contains(&address))
    };
    read(request).is_some_and(|request| request.hosts().any(is_the_servers))
}

fn read(request: &Value) -> Option<Request> {
    Request::from_pem(&BASE64_STANDARD.decode(request.text("/spec/request")).ok()?).ok()
}
