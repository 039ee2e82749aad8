//! The service `bulkhead.v1.Gate`: what an administrator needs beyond etcd's `Auth`.

use bytes::Bytes;
use store::etcd::proto::{Call, Permission, PermissionType, prefix_end};

use crate::call::{self, Rule};

/// What a role holds, or is to gain or lose.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Role {
    /// Ranges of keys, as in etcd.
    #[prost(message, repeated, tag = 1)]
    pub permissions: Vec<Permission>,
    /// Such as `KV/Compact`.
    #[prost(string, repeated, tag = 2)]
    pub calls: Vec<String>,
}

impl Role {
    /// All that kube-apiserver needs when its `--etcd-prefix` is `prefix`.
    pub fn kube_apiserver(prefix: &str) -> Self {
        // It puts one slash on either side, so `/registry` never reaches `/registry2`.
        let segments = prefix.split('/').filter(|segment| !segment.is_empty());
        let prefix = segments.fold("/".to_owned(), |path, segment| path + segment + "/");
        let perm_type = PermissionType::ReadWrite.into();
        let objects =
            Permission { perm_type, range_end: prefix_end(prefix.as_bytes()), key: prefix.into() };
        // Servers take turns to compact by a transaction on this key, whatever their prefix.
        let turn = Permission { perm_type, key: "compact_rev_key".into(), range_end: Bytes::new() };
        Self { permissions: vec![objects, turn], calls: vec![call::Call::Compact.to_string()] }
    }
}

/// Whether every user may make this call without a grant.
pub fn is_open(call: &str) -> bool {
    call::Call::named(call).is_some_and(|call| call.rule() == Rule::Users)
}

/// Adds to a role.
#[derive(Clone, PartialEq, prost::Message)]
pub struct GrantRequest {
    /// It must exist.
    #[prost(string, tag = 1)]
    pub role: String,
    /// What it gains.
    #[prost(message, required, tag = 2)]
    pub rights: Role,
}

/// Takes from a role, which must hold some of what is taken.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RevokeRequest {
    /// It must exist.
    #[prost(string, tag = 1)]
    pub role: String,
    /// What it loses.
    #[prost(message, required, tag = 2)]
    pub rights: Role,
}

/// Asks for every role.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RolesRequest {}

/// Every role.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RolesResponse {
    /// By name.
    #[prost(btree_map = "string, message", tag = 1)]
    pub roles: std::collections::BTreeMap<String, Role>,
}

/// Asks one gate what turning authentication on would break.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ForecastRequest {}

/// What it would break.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ForecastResponse {
    /// One for each client.
    #[prost(string, repeated, tag = 1)]
    pub warnings: Vec<String>,
}

macro_rules! service {
    ($($name:literal: $request:ty => $response:ty, repeatable $repeatable:literal;)*) => {$(
        impl Call for $request {
            type Response = $response;
            const PATH: &'static str = concat!("/bulkhead.v1.Gate/", $name);
            const REPEATABLE: bool = $repeatable;
        }
    )*};
}

service! {
    "Grant": GrantRequest => (), repeatable false;
    "Revoke": RevokeRequest => (), repeatable false;
    "Roles": RolesRequest => RolesResponse, repeatable true;
    "Forecast": ForecastRequest => ForecastResponse, repeatable true;
}
