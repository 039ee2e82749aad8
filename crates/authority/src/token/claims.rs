//! What a service account token says, in the layout that stock Kubernetes uses.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::fmt::serde::timestamp::second::required as seconds;
use serde::{Deserialize, Serialize};

/// The issuer of every token.
pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// A token's payload. Times are kept to the second.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    /// The issuer: [`ISSUER`].
    pub iss: String,
    /// The user name: `system:serviceaccount:NAMESPACE:NAME`.
    pub sub: String,
    /// Whom the token is meant for.
    pub aud: Vec<String>,
    /// When it expires.
    #[serde(with = "seconds")]
    pub exp: Timestamp,
    /// When it was issued.
    #[serde(with = "seconds")]
    pub iat: Timestamp,
    /// When it becomes valid.
    #[serde(with = "seconds")]
    pub nbf: Timestamp,
    /// Tells this token from all others.
    pub jti: String,
    /// The objects that it stands and falls with.
    #[serde(rename = "kubernetes.io")]
    pub kubernetes: Bound,
    /// The nodes that may hold it, each with the uid of its Enrolment. It ends with any of them.
    #[serde(rename = "bulkhead.dev/enrolments")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub enrolments: BTreeMap<String, String>,
}

/// The `kubernetes.io` claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The namespace of the account, and of the pod or Secret.
    pub namespace: String,
    /// The account that the token stands for.
    pub serviceaccount: Reference,
    /// The pod that it was issued for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Reference>,
    /// That pod's node or, with no pod, the node that it was issued for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Reference>,
    /// The Secret that it was issued for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Reference>,
    /// The scope that holds it to its node for life.
    #[serde(rename = "bulkhead.dev/node-scope", skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
}

/// Whose NodeScope holds a token: its own account's, or that of the scoped caller who minted it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// The namespace of that account, which is then also that of the token's pod.
    pub namespace: String,
    /// That account.
    pub serviceaccount: Reference,
}

/// One object. The uid tells it from a later one of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// Its name.
    pub name: String,
    /// Its uid. Empty for a pod's node that was not registered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Claims {
    /// The claims of a token that is valid from `now` until `exp`.
    pub fn new(
        bound: Bound,
        aud: Vec<String>,
        jti: String,
        now: Timestamp,
        exp: Timestamp,
    ) -> Self {
        let sub =
            format!("system:serviceaccount:{}:{}", bound.namespace, bound.serviceaccount.name);
        Self {
            iss: ISSUER.into(),
            sub,
            aud,
            exp,
            iat: now,
            nbf: now,
            jti,
            kubernetes: bound,
            enrolments: BTreeMap::new(),
        }
    }
}
