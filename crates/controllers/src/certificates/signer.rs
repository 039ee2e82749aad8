//! All that a controller can do with the cluster's certificate authority.

use std::fmt::Debug;
use std::time::Duration;

/// Reads and signs PKCS #10 requests in PEM. An error is a sentence for the request's author.
pub trait Signer: Debug + Send + Sync {
    /// Whom a request names.
    fn read(&self, request: &[u8]) -> Result<Applicant, String>;

    /// Returns a certificate in PEM. It refuses the identities that no request may have.
    ///
    /// A node's certificate counts only while the Enrolment with the uid `enrolment` stands.
    fn sign(&self, request: &[u8], terms: Terms, enrolment: &str) -> Result<String, String>;
}

/// Whom a certificate is asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applicant {
    /// The common name.
    pub name: String,
    /// The organizations.
    pub groups: Vec<String>,
    /// Whether it asks for DNS names or IP addresses.
    pub has_hosts: bool,
    /// Whether it asks for email addresses or URIs.
    pub has_other_names: bool,
}

/// What a certificate is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The side of a connection that it authenticates.
    pub purpose: Purpose,
    /// Whether its key may encipher keys, besides signing.
    pub enciphers_keys: bool,
    /// How long it lasts, unless the authority expires first.
    pub lifetime: Duration,
}

/// A side of a TLS connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The side that dials.
    Client,
    /// The side that listens.
    Server,
}
