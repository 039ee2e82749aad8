//! A key that its holder makes, and that never leaves their machine.

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};

use super::{Credential, IssueError, Subject};
use crate::Secret;
use crate::folder::to_pem;

/// A private key that has no certificate yet.
pub struct OwnKey(KeyPair);

impl OwnKey {
    /// A new P-256 key.
    pub fn generate() -> Result<Self, IssueError> {
        Ok(Self(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?))
    }

    /// Reads back what [`to_pem`](Self::to_pem) gave.
    pub fn from_pem(pem: &str) -> Option<Self> {
        KeyPair::from_pem(pem).ok().map(Self)
    }

    /// The key, in PKCS #8.
    pub fn to_pem(&self) -> Secret<String> {
        self.0.serialize_pem().into()
    }

    /// A request, in PEM, that proves possession of the key and leaves the subject to the signer.
    pub fn request(&self) -> Result<String, IssueError> {
        Ok(CertificateParams::default().serialize_request(&self.0)?.pem()?)
    }

    /// A request, in PEM, for a certificate that names `subject`.
    pub fn request_for(&self, subject: &Subject) -> Result<String, IssueError> {
        let draft = CertificateParams::default().serialize_request(&self.0)?;
        Ok(to_pem("CERTIFICATE REQUEST", &subject.replace_in_request(draft.der(), &self.0)?))
    }

    /// The key, with the certificate that was issued for it.
    pub fn certified_by(&self, certificate_pem: String) -> Credential {
        Credential { certificate_pem, key_pem: self.to_pem() }
    }
}
