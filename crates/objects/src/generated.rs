//! Secrets that ask, by annotation, for their values to be generated.
//!
//! Validation, the policy and the controller all read the request as one [`Recipe`]. What the
//! controller has done about it is the Secret's [`Status`].

mod rules;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::rules::{asks_for, validate};
use crate::edit::Edit;
use crate::meta::Meta;
use crate::validation;

/// The annotation that says what to generate. All the others have its prefix.
pub const GENERATE: &str = "secrets.bulkhead.dev/generate";
/// The annotation that holds the [`Status`].
pub const STATUS: &str = "secrets.bulkhead.dev/status";
/// The JSON pointer to that annotation.
pub const STATUS_POINTER: &str = "/metadata/annotations/secrets.bulkhead.dev~1status";
/// The selectable field that is `true` for a Secret with [`GENERATE`], and else `false`.
pub const FIELD: &str = "bulkhead.dev/generated";

/// What a Secret asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The kind of value.
    pub material: Material,
    /// The keys of `data` to fill. For a key pair: the private half's, then the public half's.
    pub keys: Vec<String>,
    /// How long a value is good for, unless that is for ever.
    pub lifetime: Option<SignedDuration>,
    /// Raising it asks for new values now.
    pub revision: u32,
}

/// A kind of value.
#[derive(Clone, Debug, PartialEq)]
pub enum Material {
    /// Another random value for each key.
    Random {
        /// In characters if it is alphanumeric, and else in bytes before encoding.
        length: usize,
        /// How it is written.
        encoding: Encoding,
    },
    /// An Ed25519 pair, in OpenSSH's formats.
    SshKey,
    /// A pair in PEM.
    SigningKey(Algorithm),
    /// A kubeconfig with a token that is bound to the Secret.
    Kubeconfig {
        /// A service account in the Secret's namespace.
        account: String,
        /// The API server's address.
        server: String,
    },
}

/// How a random value is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// Letters and digits.
    Alphanumeric,
    /// Lowercase hexadecimal.
    Hex,
    /// Standard base64, with padding.
    Base64,
    /// The bytes themselves.
    Raw,
}

/// What a signing key is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    /// ECDSA on the curve P-256.
    EcdsaP256,
    /// EdDSA on Curve25519.
    Ed25519,
}

/// The controller's record of the values that a Secret holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// When they were made, or first seen.
    pub generated_at: Timestamp,
    /// The [`Recipe::revision`] that they answer.
    pub revision: u32,
    /// For a kubeconfig, a digest of all that it depends on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub terms: String,
}

impl Recipe {
    /// Nothing if the Secret asks for nothing, or asks in a way that validation refuses.
    pub fn of(secret: &Value) -> Option<Self> {
        secret.annotation(GENERATE)?;
        let mut recipe = None;
        let faults = validation::check(secret, |secret| recipe = rules::read(secret));
        recipe.filter(|_| faults.is_empty())
    }

    /// The service account whose token it asks for.
    pub fn account(&self) -> Option<&str> {
        match &self.material {
            Material::Kubeconfig { account, .. } => Some(account),
            _ => None,
        }
    }

    /// Those of its keys that have a value in `secret`. An empty one is a placeholder.
    pub fn filled(&self, secret: &Value) -> BTreeSet<String> {
        self.keys.iter().filter(|key| !secret["data"][*key].text("").is_empty()).cloned().collect()
    }
}

impl Status {
    /// Nothing if the Secret has none that can be read.
    pub fn of(secret: &Value) -> Option<Self> {
        serde_json::from_str(secret.annotation(STATUS)?).ok()
    }
}

/// Gives an update the generated values and the status that it left out. A manifest holds neither,
/// and replacing a Secret with its manifest must not change a password.
pub(crate) fn keep_values(new: &mut Value, old: &Value) {
    let (Some(before), Some(after), Some(_)) = (Recipe::of(old), Recipe::of(new), Status::of(old))
    else {
        return;
    };
    for key in before.filled(old).difference(&after.filled(new)) {
        if after.keys.contains(key) {
            new.copy(&format!("/data/{key}"), old);
        }
    }
    if Status::of(new).is_none() {
        new.copy(STATUS_POINTER, old);
    }
}
