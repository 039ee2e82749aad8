//! The certificate authority, and the P-256 certificates that it issues.

mod kubelets;
mod own_key;
mod peer;
mod request;
mod subject;
mod validity;

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData,
};
use time::OffsetDateTime;

pub use self::own_key::OwnKey;
pub use self::peer::{Peer, PeerError};
pub use self::request::{MalformedRequest, Request, Side};
pub use self::subject::Subject;
pub use self::validity::Validity;
use crate::folder::to_pem;
use crate::secret::random;
use crate::{Authority, NoRandomness, Secret};

const YEAR: Duration = Duration::from_hours(365 * 24);
const CA_LIFETIME: Duration = YEAR.saturating_mul(10);
/// The longest that Apple's verifier, and so kubectl on a Mac, accepts from a private CA.
const SERVING_LIFETIME: Duration = Duration::from_hours(824 * 24);
/// Lets a machine whose clock is a little behind accept a new certificate.
const BACKDATING: Duration = Duration::from_mins(5);

/// A certificate with its private key.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The certificate alone: its issuer is the root.
    pub certificate_pem: String,
    /// The key, in PKCS #8.
    pub key_pem: Secret<String>,
}

/// Why no certificate was issued.
#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    /// A server's name is not one.
    #[error("cannot issue a certificate for {0:?}; give a DNS name in ASCII, or an IP address")]
    Host(String),
    /// The certificate would identify nobody.
    #[error("cannot issue a certificate with a missing or empty name")]
    Nameless,
    /// Nothing shows that a request's author holds its key.
    #[error(
        "the request's signature cannot be verified; sign it with its own key, which must be P-256, P-384, Ed25519, or RSA of 2048 to 8192 bits"
    )]
    Unproven,
    /// The certificate would never be valid.
    #[error("the cluster's CA has expired; check this machine's clock")]
    CaExpired,
    /// See [`NoRandomness`].
    #[error(transparent)]
    Random(#[from] NoRandomness),
    /// Making the key or the signature failed.
    #[error("cannot sign a certificate: {0}")]
    Signing(#[from] rcgen::Error),
}

impl Authority {
    /// The root certificate, which clients and servers trust.
    pub fn ca_pem(&self) -> &str {
        &self.ca.pem
    }

    /// When the root certificate expires, and with it all others.
    pub fn expiry(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(self.ca.not_after.unix_timestamp()).unwrap_or_default()
    }

    /// Issues a certificate for a server with these DNS names and IP addresses. It cannot
    /// authenticate a client.
    pub fn issue_serving(
        &self,
        hosts: impl IntoIterator<Item: ToString>,
    ) -> Result<Credential, IssueError> {
        let hosts: Vec<_> = hosts.into_iter().map(|host| host.to_string()).collect();
        if hosts.is_empty() {
            return Err(IssueError::Nameless);
        }
        if let Some(host) = hosts.iter().find(|host| !is_host(host)) {
            return Err(IssueError::Host(host.clone()));
        }
        let mut params = CertificateParams::new(hosts)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let subject = Subject { name: "bulkhead".into(), groups: Vec::new() };
        self.ca.issue(params, &subject, SERVING_LIFETIME)
    }

    /// Issues a certificate that authenticates a client, and cannot serve. It expires with the CA
    /// at the latest.
    pub fn issue_client(
        &self,
        subject: &Subject,
        lifetime: Duration,
    ) -> Result<Credential, IssueError> {
        self.ca.issue_client(subject, lifetime)
    }
}

pub(crate) struct Ca {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    not_after: OffsetDateTime,
}

impl Ca {
    pub(crate) fn new(der: &[u8], key: KeyPair) -> Result<Self, &'static str> {
        const INVALID: &str = "it is not a valid CA certificate";
        let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| INVALID)?;
        if !certificate.is_ca() || certificate.verify_signature(None).is_err() {
            return Err(INVALID);
        }
        if certificate.public_key().raw != key.subject_public_key_info() {
            return Err("it does not belong to the key in ca.key");
        }
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&der.into(), key).map_err(|_| INVALID)?,
            pem: to_pem("CERTIFICATE", der),
            not_after: certificate.validity().not_after.to_datetime(),
        })
    }

    fn issue_client(
        &self,
        subject: &Subject,
        lifetime: Duration,
    ) -> Result<Credential, IssueError> {
        let mut params = CertificateParams::default();
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params, subject, lifetime)
    }

    fn issue(
        &self,
        params: CertificateParams,
        subject: &Subject,
        lifetime: Duration,
    ) -> Result<Credential, IssueError> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate_pem = self.certify(params, subject, "", &key, lifetime)?;
        Ok(Credential { certificate_pem, key_pem: key.serialize_pem().into() })
    }

    fn certify(
        &self,
        mut params: CertificateParams,
        subject: &Subject,
        uid: &str,
        key: &impl PublicKeyData,
        lifetime: Duration,
    ) -> Result<String, IssueError> {
        if subject.name.is_empty() || subject.groups.iter().any(String::is_empty) {
            return Err(IssueError::Nameless);
        }
        let remaining = self.not_after - OffsetDateTime::now_utc();
        let remaining = Duration::try_from(remaining).map_err(|_| IssueError::CaExpired)?;
        stamp(&mut params, lifetime.min(remaining))?;
        params.not_after = params.not_after.min(self.not_after);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages.push(KeyUsagePurpose::DigitalSignature);
        params.use_authority_key_identifier_extension = true;
        let draft = params.signed_by(key, &self.issuer)?;
        Ok(to_pem("CERTIFICATE", &subject.replace_in(draft.der(), uid, self.issuer.key())?))
    }
}

/// A new root certificate, in DER.
pub(crate) fn self_signed_ca(key: &KeyPair) -> Result<Vec<u8>, IssueError> {
    // The suffix keeps two clusters' roots apart in one trust store.
    let name = format!("bulkhead-ca-{:08x}", u32::from_be_bytes(random()?));
    Ok(root(name)?.self_signed(key)?.der().to_vec())
}

fn root(name: String) -> Result<CertificateParams, NoRandomness> {
    let mut params = CertificateParams::default();
    stamp(&mut params, CA_LIFETIME)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

/// Gives a certificate its validity and a random serial number.
fn stamp(params: &mut CertificateParams, lifetime: Duration) -> Result<(), NoRandomness> {
    let now = OffsetDateTime::now_utc();
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    params.serial_number = Some(random::<16>()?.to_vec().into());
    Ok(())
}

fn is_host(host: &str) -> bool {
    !host.is_empty() && host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:*".contains(&b))
}
