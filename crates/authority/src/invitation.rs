//! Join tokens: `bh1.NODE.ENROLMENT.SECRET.CA.CHECK`.
//!
//! A token carries the cluster's root certificate, so a joining node verifies the server as any TLS
//! client does, before it shows the secret. The server stores only the secret's digest.

use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::folder::to_pem;
use crate::secret::random;
use crate::{NoRandomness, Secret, digest};

/// What every token of this version starts with.
pub const PREFIX: &str = "bh1.";
const CHECK_DIGITS: usize = 8;

/// The right to join one cluster as one node, once.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// The node's name.
    pub node: String,
    /// The uid of its Enrolment.
    pub enrolment: String,
    /// What only the invited know.
    pub secret: Secret<String>,
    /// The cluster's root certificate.
    pub ca_pem: String,
}

/// Why text is not a token. It never repeats the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It is something else.
    #[error(
        "this is not a join token, which starts with {PREFIX:?}; make one with `bulkhead invite`"
    )]
    Foreign,
    /// Its check digits do not fit.
    #[error("the join token is mistyped or cut short; copy all of it again")]
    Mistyped,
}

impl Invitation {
    /// The secret for a new invitation.
    pub fn new_secret() -> Result<Secret<String>, NoRandomness> {
        Ok(BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?).into())
    }

    /// The token, as one word that no shell changes.
    pub fn to_token(&self) -> Secret<String> {
        let Self { node, enrolment, secret, ca_pem } = self;
        let ca = pem::parse(ca_pem).map(pem::Pem::into_contents).unwrap_or_default();
        let ca = BASE64_URL_SAFE_NO_PAD.encode(ca);
        let body = format!("{PREFIX}{node}.{enrolment}.{}.{ca}", secret.expose());
        format!("{body}.{}", &digest(&body)[..CHECK_DIGITS]).into()
    }
}

impl FromStr for Invitation {
    type Err = TokenError;

    fn from_str(token: &str) -> Result<Self, TokenError> {
        let token = token.trim();
        let fields = token.strip_prefix(PREFIX).ok_or(TokenError::Foreign)?;
        // From the end, since a node's name may hold dots.
        let fields = Vec::from_iter(fields.rsplitn(5, '.'));
        let [check, ca, secret, enrolment, node] = fields[..] else {
            return Err(TokenError::Mistyped);
        };
        let body = &token[..token.len() - check.len() - 1];
        let ca = BASE64_URL_SAFE_NO_PAD.decode(ca).ok();
        let ca = ca.filter(|_| digest(body)[..CHECK_DIGITS] == *check);
        Ok(Self {
            node: node.to_owned(),
            enrolment: enrolment.to_owned(),
            secret: secret.to_owned().into(),
            ca_pem: to_pem("CERTIFICATE", &ca.ok_or(TokenError::Mistyped)?),
        })
    }
}
