//! The certificate controller's only way to the authority.

use std::sync::Arc;

use authority::certificate::{Request, Side};
use authority::{Authority, Subject};
use controllers::{Applicant, Purpose, Signer, Terms};
use policy::Identity;

/// Signs for anyone but those whom [`is_reserved`] names, whatever a controller has approved.
#[derive(Debug)]
pub(super) struct Notary(pub(super) Arc<Authority>);

impl Signer for Notary {
    fn read(&self, request: &[u8]) -> Result<Applicant, String> {
        let request = Request::from_pem(request).map_err(|error| error.to_string())?;
        let Subject { name, groups } = request.subject().clone();
        let (has_hosts, has_other_names) = (request.has_hosts(), request.has_other_names());
        Ok(Applicant { name, groups, has_hosts, has_other_names })
    }

    fn sign(&self, request: &[u8], terms: Terms, enrolment: &str) -> Result<String, String> {
        let request = Request::from_pem(request).map_err(|error| error.to_string())?;
        let Subject { name, groups } = request.subject();
        if let Some(reserved) = groups.iter().chain([name]).find(|name| is_reserved(name)) {
            return Err(format!(
                "no certificate is issued for {reserved:?}; choose another subject, and bind a role to it"
            ));
        }
        let side = match terms.purpose {
            Purpose::Client => Side::Client,
            Purpose::Server => Side::Server,
        };
        let is_node = Identity::new(name, groups).as_node().is_some();
        let subject = request.subject().clone();
        let request = match side {
            _ if !is_node => request,
            Side::Client => request.enrolled(subject, enrolment),
            Side::Server => request.within(enrolment),
        };
        let issued = self.0.sign(&request, side, terms.enciphers_keys, terms.lifetime);
        issued.map_err(|error| error.to_string())
    }
}

/// Those whom no binding limits, and service accounts, controllers' among them, with their groups.
/// A certificate would outlive the account.
fn is_reserved(name: &str) -> bool {
    name == "system:masters"
        || name.starts_with("system:apiserver")
        || name.starts_with("system:serviceaccount")
}
