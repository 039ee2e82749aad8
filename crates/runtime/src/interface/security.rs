use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Who a container runs as and what it may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Security {
    /// Replaces the image's user.
    pub user: Option<u32>,
    /// Replaces the user's primary group.
    pub group: Option<u32>,
    /// Added to the groups that the image's `/etc/group` gives the user.
    pub supplemental_groups: Vec<u32>,
    /// Leave out the groups that the image's `/etc/group` gives the user.
    pub ignore_image_groups: bool,
    /// Names as in a pod (`NET_ADMIN`, `ALL`), with or without `CAP_`.
    pub add_capabilities: Vec<String>,
    pub drop_capabilities: Vec<String>,
    /// Every capability and device, and nothing masked or filtered.
    pub privileged: bool,
    pub read_only_root: bool,
    pub no_new_privileges: bool,
    /// Leave all of `/proc` and `/sys` in view, and `/proc` writable.
    pub unmasked_proc: bool,
    pub seccomp: Seccomp,
    pub apparmor: AppArmor,
    pub selinux: Option<SeLinux>,
    /// From -1000 to 1000: how readily the kernel kills it when memory runs out. A host may not
    /// allow a score below the agent's own, which then stays.
    pub oom_score_adj: i32,
}

/// Which system calls a container may make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seccomp {
    #[default]
    Unconfined,
    RuntimeDefault,
    /// A profile in a file on the node.
    Localhost(PathBuf),
}

/// Which AppArmor profile confines a container. One that cannot be had stops it from starting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppArmor {
    /// The engine's own profile on a host that can load it, and otherwise none.
    #[default]
    WhereAvailable,
    Unconfined,
    RuntimeDefault,
    /// A profile that is loaded on the node, by name.
    Localhost(String),
}

/// The parts of a container's SELinux label. The engine fills in those that are missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeLinux {
    pub user: Option<String>,
    pub role: Option<String>,
    pub kind: Option<String>,
    pub level: Option<String>,
}
