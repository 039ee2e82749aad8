//! Who is neither root, nor the caller, nor the user who made the caller root through sudo.

use rustix::process::{getegid, geteuid};

pub(crate) fn is_user(uid: u32) -> bool {
    ![0, geteuid().as_raw()].contains(&uid) && before_sudo("SUDO_UID") != Some(uid)
}

/// Whether a group is the primary one of none of those.
pub(crate) fn is_group(gid: u32) -> bool {
    ![0, getegid().as_raw()].contains(&gid) && before_sudo("SUDO_GID") != Some(gid)
}

fn before_sudo(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok().filter(|_| geteuid().is_root())
}
