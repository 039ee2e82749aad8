//! Service account tokens: JSON Web Tokens, signed with ES256.

mod claims;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};
use rcgen::PublicKeyData;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::claims::{Bound, Claims, ISSUER, Reference, Scope};
use crate::{Authority, NoRandomness, SecretBytes};

/// How every token is signed.
pub const ALGORITHM: &str = "ES256";
/// How far ahead of ours the signer's clock may be. Expiry gets no such grace.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Why a token proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It does not parse.
    #[error("the token is not a service account token")]
    Malformed,
    /// Its header names another algorithm.
    #[error("the token is not signed with {ALGORITHM}")]
    Algorithm,
    /// Its key is not in the key folder.
    #[error("the token is signed by another cluster, or with a retired key; request a new one")]
    UnknownKey,
    /// It was altered.
    #[error("the token does not match its signature")]
    Signature,
    /// It names another issuer.
    #[error("the token was not issued by {ISSUER}")]
    Issuer,
    /// It is too early.
    #[error("the token is not valid until {0}; check the clocks")]
    NotYetValid(Timestamp),
    /// It is too late.
    #[error("the token expired at {0}; request a new one")]
    Expired(Timestamp),
}

#[derive(Serialize, Deserialize)]
struct Header {
    alg: String,
    #[serde(default)]
    kid: String,
}

impl Authority {
    /// Signs `claims` as they are.
    pub fn sign_token(&self, claims: &Claims) -> Result<String, NoRandomness> {
        let Key { id, pair } = &self.token_keys.0[0];
        let header = Header { alg: ALGORITHM.into(), kid: id.clone() };
        let signed = format!("{}.{}", encode(&header), encode(claims));
        let signature =
            pair.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| NoRandomness)?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }

    /// The keys that verify tokens, as JSON Web Keys.
    pub fn public_token_keys(&self) -> Vec<serde_json::Value> {
        let public = |Key { id, pair, .. }: &Key| {
            // One byte says that the point is not compressed, and its coordinates follow.
            let point = &pair.public_key().as_ref()[1..];
            let (x, y) = point.split_at(point.len() / 2);
            let (x, y) = (BASE64.encode(x), BASE64.encode(y));
            serde_json::json!({
                "use": "sig", "kty": "EC", "crv": "P-256", "alg": ALGORITHM, "kid": id, "x": x, "y": y,
            })
        };
        self.token_keys.0.iter().map(public).collect()
    }

    /// Checks the signature, the issuer and the times.
    ///
    /// The caller must still check the audience, and that the bound objects exist.
    pub fn verify_token(&self, token: &str, now: Timestamp) -> Result<Claims, TokenError> {
        let (signed, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
        let (header, payload) = signed.split_once('.').ok_or(TokenError::Malformed)?;
        let header: Header = decode(header)?;
        if header.alg != ALGORITHM {
            return Err(TokenError::Algorithm);
        }
        let key = self.token_keys.0.iter().find(|key| key.id == header.kid);
        let public_key = key.ok_or(TokenError::UnknownKey)?.pair.public_key();
        let signature = BASE64.decode(signature).map_err(|_| TokenError::Malformed)?;
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, public_key)
            .verify(signed.as_bytes(), &signature)
            .map_err(|_| TokenError::Signature)?;

        let claims: Claims = decode(payload)?;
        if claims.iss != ISSUER {
            Err(TokenError::Issuer)
        } else if claims.nbf.duration_since(now) > CLOCK_SKEW {
            Err(TokenError::NotYetValid(claims.nbf))
        } else if now >= claims.exp {
            Err(TokenError::Expired(claims.exp))
        } else {
            Ok(claims)
        }
    }
}

/// The first key signs; all of them verify.
pub(crate) struct Keys(Vec<Key>);

struct Key {
    id: String,
    pair: EcdsaKeyPair,
}

impl Keys {
    pub(crate) fn new(blocks: &[SecretBytes]) -> Result<Self, &'static str> {
        let keys = blocks.iter().map(SecretBytes::expose).map(|pkcs8| {
            let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
            let pair = EcdsaKeyPair::from_pkcs8(algorithm, pkcs8, &random).ok()?;
            // Stock derives its key ids the same way.
            let public = rcgen::KeyPair::try_from(&pkcs8[..]).ok()?.subject_public_key_info();
            Some(Key { id: BASE64.encode(digest(&SHA256, &public)), pair })
        });
        keys.collect::<Option<_>>().map(Self).ok_or("a key is not a valid P-256 private key")
    }
}

fn encode(part: &impl Serialize) -> String {
    BASE64.encode(serde_json::to_vec(part).expect("strings and numbers serialize"))
}

fn decode<T: DeserializeOwned>(part: &str) -> Result<T, TokenError> {
    let json = BASE64.decode(part).map_err(|_| TokenError::Malformed)?;
    serde_json::from_slice(&json).map_err(|_| TokenError::Malformed)
}
