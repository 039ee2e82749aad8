//! The kernel's version, and the rights that an agent would have.

use std::env;
use std::path::PathBuf;

use runtime::OLDEST_KERNEL;

use super::verdict::{Check, Verdict};

const VERSION: Check = Check("kernel");
const RIGHTS: Check = Check("rights");

enum Rights {
    Root,
    /// Root, without what this names.
    Confined(String),
    User {
        has_sudo: bool,
    },
}

pub(super) fn check_version() -> Verdict {
    judge_version(runtime::kernel_version())
}

fn judge_version(version: (u32, u32)) -> Verdict {
    let [own, oldest] = [version, OLDEST_KERNEL].map(|(major, minor)| format!("{major}.{minor}"));
    if version < OLDEST_KERNEL {
        let remedy = format!("upgrade to {oldest} or newer, or use containerd with --cri-endpoint");
        return VERSION.fault(format!("Linux {own} is too old for the built-in runtime"), remedy);
    }
    VERSION.ok(format!("Linux {own}"))
}

pub(super) fn check_rights() -> Verdict {
    judge_rights(&match runtime::check_rights() {
        Ok(()) => Rights::Root,
        Err(lack) if is_root() => Rights::Confined(lack.to_string()),
        Err(_) => Rights::User { has_sudo: on_path("sudo").is_some() },
    })
}

fn judge_rights(rights: &Rights) -> Verdict {
    match rights {
        Rights::Root => RIGHTS.ok("root, with the capabilities that containers need"),
        Rights::Confined(lack) => RIGHTS.fault("root lacks capabilities here", lack),
        Rights::User { has_sudo: true } => RIGHTS.unchecked(
            "the node's agent needs root, and `up` will ask sudo for it",
            "run this through sudo",
        ),
        Rights::User { has_sudo: false } => RIGHTS.warning(
            "the node's agent needs root, and there is no sudo on the PATH",
            "run `up` or `join` as root, install sudo, or give --no-node",
        ),
    }
}

pub(super) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(super) fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Fault, Ok, Unchecked, Warning};
    use super::*;

    #[test]
    fn a_kernel_is_compared_by_number() {
        for (version, status) in [((4, 19), Fault), ((5, 4), Fault), ((5, 12), Ok), ((6, 1), Ok)] {
            judge_version(version).assert_is(status, &format!("Linux {}.{}", version.0, version.1));
        }
    }

    #[test]
    fn an_agent_needs_a_way_to_full_root() {
        for (rights, status, saying) in [
            (Rights::Root, Ok, "root"),
            (Rights::Confined("CAP_MKNOD".into()), Fault, "CAP_MKNOD"),
            (Rights::User { has_sudo: true }, Unchecked, "through sudo"),
            (Rights::User { has_sudo: false }, Warning, "install sudo"),
        ] {
            judge_rights(&rights).assert_is(status, saying);
        }
    }
}
