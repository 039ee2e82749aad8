//! Passwords and tokens.
//!
//! A password is stretched with bcrypt into a signing key, of which only the public half is stored.
//! A login signs its token with that key. So every gate can check every token, a new password ends
//! the old one's tokens, and whoever holds a snapshot still cannot make one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

use crate::random;

const TOKEN_VERSION: u8 = 1;

/// What is stored of a password.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Verifier {
    #[prost(uint32, tag = 1)]
    cost: u32,
    #[prost(bytes = "bytes", tag = 2)]
    salt: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    public_key: Bytes,
}

impl Verifier {
    /// Slow, on purpose.
    pub(crate) fn new(password: &str, cost: u32) -> Self {
        let decoy = Self::decoy(cost);
        let public_key = Bytes::copy_from_slice(decoy.stretch(password).public_key().as_ref());
        Self { public_key, ..decoy }
    }

    /// Matches no password, but takes as long to say so, which hides whether a user exists.
    pub(crate) fn decoy(cost: u32) -> Self {
        Self { cost, salt: Bytes::copy_from_slice(&random::<[u8; 16]>()), public_key: Bytes::new() }
    }

    /// A token that lasts until `expires`, if the password is right. Slow, on purpose.
    pub(crate) fn log_in(&self, user: &str, password: &str, expires: u64) -> Option<String> {
        let key = self.stretch(password);
        (self.public_key == key.public_key().as_ref()).then(|| {
            let claim = claim(user, expires);
            BASE64_URL_SAFE_NO_PAD.encode([&claim, key.sign(&claim).as_ref()].concat())
        })
    }

    pub(crate) fn signed(&self, token: &Token) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, &self.public_key);
        key.verify(&claim(&token.user, token.expires), &token.signature).is_ok()
    }

    fn stretch(&self, password: &str) -> Ed25519KeyPair {
        // bcrypt would read only the first 72 bytes of the password itself.
        let password = digest(&SHA256, password.as_bytes());
        let salt = self.salt[..].try_into().unwrap_or_default();
        let hash = bcrypt::bcrypt(self.cost.min(31), salt, password.as_ref());
        Ed25519KeyPair::from_seed_unchecked(digest(&SHA256, &hash).as_ref())
            .expect("any 32 bytes are a seed")
    }
}

/// What a token says, which is not yet to be believed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) user: String,
    /// In seconds since 1970.
    pub(crate) expires: u64,
    signature: [u8; 64],
}

impl Token {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        // etcd takes this prefix from 3.7 on.
        let text = text.strip_prefix(b"Bearer ").unwrap_or(text);
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (claim, signature) = bytes.split_last_chunk()?;
        let (expires, user) = claim.strip_prefix(&[TOKEN_VERSION])?.split_first_chunk()?;
        let user = String::from_utf8(user.into()).ok()?;
        Some(Self { user, expires: u64::from_be_bytes(*expires), signature: *signature })
    }
}

fn claim(user: &str, expires: u64) -> Vec<u8> {
    [&[TOKEN_VERSION], &expires.to_be_bytes()[..], user.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_only_as_issued_and_only_for_that_password() {
        let long = "x".repeat(100);
        let verifier = Verifier::new(&long, 4);
        assert_eq!(verifier.log_in("ann", &long[1..], 7), None);
        let token = Token::parse(verifier.log_in("ann", &long, 7).unwrap().as_bytes()).unwrap();
        assert!(verifier.signed(&token));
        assert!(!verifier.signed(&Token { user: "root".into(), ..token.clone() }));
        assert!(!verifier.signed(&Token { expires: 8, ..token.clone() }));
        assert!(!Verifier::new(&long, 4).signed(&token));
        assert!(!Verifier::decoy(4).signed(&token));
    }
}
