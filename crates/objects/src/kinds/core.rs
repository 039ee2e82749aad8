//! The kinds of the core group that stand on their own.

mod config_map;
mod limit_range;
mod namespace;
mod node;
mod quota;
mod secret;
mod service_account;

pub(super) use node::{TAINT_EFFECTS, taints};

use crate::kind::Kind;

pub(super) fn kinds() -> Vec<Kind> {
    vec![
        config_map::kind(),
        limit_range::kind(),
        namespace::kind(),
        quota::kind(),
        node::kind(),
        secret::kind(),
        service_account::kind(),
    ]
}
