//! When a certificate counts.

use jiff::Timestamp;

/// The first and the last moment of any certificate: a client's, a server's or a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    /// Some minutes before it was issued.
    pub not_before: Timestamp,
    /// When it expires.
    pub not_after: Timestamp,
}

impl Validity {
    /// That of the first certificate in `pem`. Nothing is verified.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let block = pem::parse(pem).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
        let dates = certificate.validity();
        // X.509 reaches a day further into the year 9999 than a timestamp does.
        let [not_before, not_after] = [dates.not_before, dates.not_after]
            .map(|date| Timestamp::from_second(date.timestamp()).unwrap_or(Timestamp::MAX));
        Some(Self { not_before, not_after })
    }
}
