//! The names by which a Secret asks for a service account's token.

/// Its `type`.
pub const TYPE: &str = "kubernetes.io/service-account-token";
/// The annotation that names the account.
pub const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// The annotation that holds the account's uid, once the Secret is filled.
pub const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
