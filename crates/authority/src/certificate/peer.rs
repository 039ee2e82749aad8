//! Reading the certificate of a client, or of a kubelet.

use jiff::Timestamp;
use x509_parser::x509::AttributeTypeAndValue;

use super::{Side, Subject, subject};

/// What a client's certificate says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Who it is.
    pub subject: Subject,
    /// The uid of a node's Enrolment. It is empty in anyone else's certificate.
    pub uid: String,
    /// The serial number, in lower-case hexadecimal.
    pub serial: String,
    /// When it expires, which a connection may outlast.
    pub not_after: Timestamp,
}

/// Why a certificate identifies no client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PeerError {
    /// It does not parse.
    #[error("the client certificate is malformed")]
    Malformed,
    /// It is a server's or a CA's.
    #[error("the certificate is not meant for client authentication")]
    NotForClients,
    /// It names nobody, or several.
    #[error("the client certificate must have exactly one common name")]
    Name,
}

impl Peer {
    /// Reads one's own certificate. Nothing is verified.
    pub fn from_pem(pem: &[u8]) -> Result<Self, PeerError> {
        Self::from_der(pem::parse(pem).map_err(|_| PeerError::Malformed)?.contents())
    }

    /// Reads a certificate whose chain and dates TLS has already verified. This does not.
    pub fn from_der(der: &[u8]) -> Result<Self, PeerError> {
        Self::read(der, Side::Client)
    }

    /// The same for the certificate that a kubelet serves with.
    pub fn of_server(der: &[u8]) -> Result<Self, PeerError> {
        Self::read(der, Side::Server)
    }

    fn read(der: &[u8], side: Side) -> Result<Self, PeerError> {
        let (_, certificate) =
            x509_parser::parse_x509_certificate(der).map_err(|_| PeerError::Malformed)?;
        let usage = certificate.extended_key_usage().map_err(|_| PeerError::Malformed)?;
        let is_for_clients = usage.is_none_or(|usage| usage.value.client_auth);
        if certificate.is_ca() || side == Side::Client && !is_for_clients {
            return Err(PeerError::NotForClients);
        }
        let name = match &texts(certificate.subject().iter_common_name())?[..] {
            [name] if !name.is_empty() => name.clone(),
            _ => return Err(PeerError::Name),
        };
        let groups = texts(certificate.subject().iter_organization())?;
        let is_uid = |attribute: &&AttributeTypeAndValue<'_>| {
            attribute.attr_type().iter().is_some_and(|arcs| arcs.eq(subject::UID.iter().copied()))
        };
        let uids = texts(certificate.subject().iter_attributes().filter(is_uid))?;
        let [uid] = <[String; 1]>::try_from(uids).unwrap_or_default();
        let not_after = Timestamp::from_second(certificate.validity().not_after.timestamp());
        Ok(Self {
            subject: Subject { name, groups },
            uid,
            serial: certificate.serial.to_str_radix(16),
            // X.509 reaches a day further into the year 9999 than a timestamp does.
            not_after: not_after.unwrap_or(Timestamp::MAX),
        })
    }
}

pub(super) fn texts<'a>(
    attributes: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>,
) -> Result<Vec<String>, PeerError> {
    attributes
        .map(|value| value.as_str().map(Into::into).map_err(|_| PeerError::Malformed))
        .collect()
}
