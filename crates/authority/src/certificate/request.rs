//! Certificates for keys that others hold.

use std::net::IpAddr;
use std::time::Duration;

use rcgen::{
    CertificateParams, ExtendedKeyUsagePurpose, KeyUsagePurpose, SanType, SubjectPublicKeyInfo,
};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};
use x509_parser::public_key::PublicKey;

use super::peer::texts;
use super::{IssueError, Subject};
use crate::Authority;

const SMALLEST_RSA_KEY: usize = 2048;

/// What is taken from a PKCS #10 request: its key, its subject and its alternative names.
#[derive(Clone, Debug)]
pub struct Request {
    subject: Subject,
    /// The signer's word alone: a uid in the request is never read.
    uid: String,
    names: Vec<SanType>,
    /// `None` unless the key is one that TLS here accepts, and has signed the request.
    proven_key: Option<Vec<u8>>,
}

/// Why a request cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the certificate request is not well-formed PKCS #10 in PEM")]
pub struct MalformedRequest;

/// The side of a TLS connection that a certificate authenticates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The one that dials.
    Client,
    /// The one that listens. Only kubelets ask for this, and get it from their own root.
    Server,
}

impl Request {
    /// Reads a request, also one that [`Authority::sign`] would refuse.
    pub fn from_pem(pem: &[u8]) -> Result<Self, MalformedRequest> {
        let block = pem::parse(pem).map_err(|_| MalformedRequest)?;
        let (_, request) =
            X509CertificationRequest::from_der(block.contents()).map_err(|_| MalformedRequest)?;
        let info = &request.certification_request_info;
        let common_names = texts(info.subject.iter_common_name()).map_err(|_| MalformedRequest)?;
        let groups = texts(info.subject.iter_organization()).map_err(|_| MalformedRequest)?;
        let [name] = <[String; 1]>::try_from(common_names).unwrap_or_default();

        let mut names = Vec::new();
        for extension in request.requested_extensions().into_iter().flatten() {
            if let ParsedExtension::SubjectAlternativeName(asked) = extension {
                for name in &asked.general_names {
                    names.extend(alternative_name(name)?);
                }
            }
        }
        let key = &info.subject_pki;
        let is_weak =
            matches!(key.parsed(), Ok(PublicKey::RSA(rsa)) if rsa.key_size() < SMALLEST_RSA_KEY);
        let proven_key = (!is_weak && request.verify_signature().is_ok()).then(|| key.raw.to_vec());
        Ok(Self { subject: Subject { name, groups }, uid: String::new(), names, proven_key })
    }

    /// Its name is empty unless the request has exactly one common name.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// The request for the same key and a node's `subject`, within the Enrolment that has `uid`.
    #[must_use]
    pub fn enrolled(self, subject: Subject, uid: &str) -> Self {
        Self { subject, uid: uid.to_owned(), names: Vec::new(), ..self }
    }

    /// The same request, within the Enrolment that has `uid`.
    #[must_use]
    pub fn within(self, uid: &str) -> Self {
        Self { uid: uid.to_owned(), ..self }
    }

    /// Tells its key from all others, provided that its author holds the key.
    pub fn key_digest(&self) -> Result<String, IssueError> {
        self.proven_key.as_ref().map(crate::digest).ok_or(IssueError::Unproven)
    }

    /// The DNS names and IP addresses that it asks for.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.names.iter().filter_map(|name| match name {
            SanType::DnsName(name) => Some(name.as_str().to_owned()),
            SanType::IpAddress(address) => Some(address.to_canonical().to_string()),
            _ => None,
        })
    }

    /// Whether it asks for DNS names or IP addresses.
    pub fn has_hosts(&self) -> bool {
        self.names.iter().any(is_host)
    }

    /// Whether it asks for email addresses or URIs.
    pub fn has_other_names(&self) -> bool {
        !self.names.iter().all(is_host)
    }
}

impl Authority {
    /// Issues a certificate, in PEM, to whomever the request names: the caller decides who may have
    /// one. It is never a CA's, and expires with the CA at the latest.
    pub fn sign(
        &self,
        request: &Request,
        side: Side,
        enciphers_keys: bool,
        lifetime: Duration,
    ) -> Result<String, IssueError> {
        let key = request.proven_key.as_deref().map(SubjectPublicKeyInfo::from_der);
        let key = key.and_then(Result::ok).ok_or(IssueError::Unproven)?;
        let mut params = CertificateParams::default();
        params.subject_alt_names.clone_from(&request.names);
        params.key_usages.extend(enciphers_keys.then_some(KeyUsagePurpose::KeyEncipherment));
        params.extended_key_usages = vec![match side {
            Side::Client => ExtendedKeyUsagePurpose::ClientAuth,
            Side::Server => ExtendedKeyUsagePurpose::ServerAuth,
        }];
        let ca = match side {
            Side::Client => &self.ca,
            Side::Server => &self.ca.for_kubelets()?,
        };
        ca.certify(params, &request.subject, &request.uid, &key, lifetime)
    }
}

/// Kinds of name that Kubernetes does not know are left out.
fn alternative_name(name: &GeneralName<'_>) -> Result<Option<SanType>, MalformedRequest> {
    let ascii = |text: &str| text.try_into().map_err(|_| MalformedRequest);
    Ok(Some(match *name {
        GeneralName::DNSName(name) => SanType::DnsName(ascii(name)?),
        GeneralName::RFC822Name(address) => SanType::Rfc822Name(ascii(address)?),
        GeneralName::URI(uri) => SanType::URI(ascii(uri)?),
        GeneralName::IPAddress(octets) => {
            let v6 = || <[u8; 16]>::try_from(octets).map(IpAddr::from);
            let address = <[u8; 4]>::try_from(octets).map(IpAddr::from).or_else(|_| v6());
            SanType::IpAddress(address.map_err(|_| MalformedRequest)?)
        }
        _ => return Ok(None),
    }))
}

fn is_host(name: &SanType) -> bool {
    matches!(name, SanType::DnsName(_) | SanType::IpAddress(_))
}
