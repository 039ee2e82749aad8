//! Why a server gave no certificate, and whether waiting can help.

use std::error::Error;
use std::io;

use http::StatusCode;
use jiff::Timestamp;
use rustls::{AlertDescription, CertificateError};

use crate::api::Answer;

/// Each reads as the rest of a sentence about the server.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("cannot be reached ({0}); check that it runs, and listens on this address")]
    Unreachable(String),
    #[error("is not ready ({0})")]
    Unwell(String),
    #[error(
        "has a certificate that is {state} by this machine's clock, which says {now:.0}; set the clock"
    )]
    Clock { state: &'static str, now: Timestamp },
    #[error(
        "is not this node's cluster: its certificate is from another authority; check --server"
    )]
    Stranger,
    #[error(
        "has no certificate for that name; use another of its names, or start it with `bulkhead up --tls-san NAME`"
    )]
    Misnamed,
    #[error("does not speak TLS; check the port in --server")]
    NotTls,
    #[error("refused: {0}")]
    Refused(String),
}

const REMEDY: &str = "get a new token with `bulkhead invite`";

impl Failure {
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Unwell(_) | Self::Clock { .. })
    }

    pub(super) fn of_answer(answer: &Answer) -> Self {
        match answer.status {
            StatusCode::UNAUTHORIZED => Self::Refused(format!("{answer}; {REMEDY}")),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Self::Unwell(answer.to_string())
            }
            _ => Self::Refused(answer.to_string()),
        }
    }

    pub(super) fn of_connection(error: &anyhow::Error) -> Self {
        use CertificateError as Fault;
        let clock = |state| Self::Clock { state, now: Timestamp::now() };
        match error.chain().find_map(tls_error) {
            Some(rustls::Error::InvalidCertificate(fault)) => match fault {
                Fault::NotValidYet | Fault::NotValidYetContext { .. } => clock("not valid yet"),
                Fault::Expired | Fault::ExpiredContext { .. } => clock("expired"),
                Fault::NotValidForName | Fault::NotValidForNameContext { .. } => Self::Misnamed,
                _ => Self::Stranger,
            },
            Some(rustls::Error::InvalidMessage(_)) => Self::NotTls,
            Some(rustls::Error::AlertReceived(AlertDescription::CertificateExpired)) => {
                Self::Refused(format!(
                    "the node's certificate has expired; revoke the node, and {REMEDY}"
                ))
            }
            _ => Self::Unreachable(error.root_cause().to_string()),
        }
    }
}

/// An I/O error does not count what it wraps among its sources.
fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => tls_error(wrapper.get_ref()?),
        None => error.downcast_ref(),
    }
}
