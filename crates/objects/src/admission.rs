//! The protections that a namespace puts on what is made in it, as pure functions.
//!
//! The server looks up the Namespace, its LimitRanges and its ResourceQuotas, and calls, in order:
//! [`limit_range::apply_defaults`] before a new pod is prepared; then, on the valid object,
//! [`limit_range::check_pod`] or [`limit_range::check_claim`], [`pod_security::admit`], and last
//! [`quota::charge`].

pub mod limit_range;
pub mod pod_security;
pub mod quota;

/// Why a write is forbidden. The text follows `pods "web" is forbidden: ` in a 403.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);
