//! A data folder, seen from outside: whose it is, and whether that is running.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::{major, minor};

use crate::kubeconfig::Kubeconfig;
use crate::usual_folders;

/// It need not exist.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Whether it is for `join`, and not for `up`.
    pub(super) is_joined: bool,
}

/// The process that has locked a folder.
#[derive(Clone, Default)]
pub(super) struct Holder {
    /// The inodes of its sockets. It lets only root see them.
    pub(super) sockets: Option<BTreeSet<u64>>,
    /// Where its kubeconfig says that it listens, if the caller may read that.
    pub(super) address: Option<SocketAddr>,
}

impl Folder {
    /// The one that is given, else those of the usual ones that exist, else the one `up` would make.
    pub(super) fn chosen(given: Option<&Path>) -> Result<Vec<Self>> {
        if let Some(given) = given {
            let is_file = given.metadata().is_ok_and(|found| !found.is_dir());
            ensure!(!is_file, "{} is not a folder; give another --data-dir", given.display());
            return Ok(vec![Self::at(path::absolute(given)?)]);
        }
        let own = usual_folders::own()?;
        let mut usual = vec![own.clone(), usual_folders::SERVER.into(), usual_folders::NODE.into()];
        usual.dedup();
        usual.retain(|path| path.is_dir());
        Ok(if usual.is_empty() { vec![own] } else { usual }.into_iter().map(Self::at).collect())
    }

    fn at(path: PathBuf) -> Self {
        let has = |name| path.join(name).exists();
        let is_joined =
            !has("keys") && (has("node.kubeconfig") || path == Path::new(usual_folders::NODE));
        Self { path, is_joined }
    }

    /// Where its server listened at the last start.
    pub(super) fn address(&self) -> Option<SocketAddr> {
        let kubeconfig = Kubeconfig::read(&self.path.join("admin.kubeconfig")).ok()??;
        kubeconfig.servers.first()?.strip_prefix("https://")?.parse().ok()
    }

    /// Trying the lock could turn away a server that is starting, so this asks the kernel's list.
    pub(super) fn holder(&self) -> Option<Holder> {
        let (about, locks) = (self.path.metadata().ok()?, fs::read_to_string("/proc/locks").ok()?);
        let process = locker(&locks, (major(about.dev()), minor(about.dev())), about.ino())?;
        Some(Holder { sockets: sockets_of(process), address: self.address() })
    }
}

fn locker(locks: &str, (major, minor): (u32, u32), inode: u64) -> Option<u32> {
    // On btrfs and overlayfs, a file and its lock show different devices, both with no hardware.
    let device = if major == 0 { "00:".to_owned() } else { format!("{major:02x}:{minor:02x}:") };
    let inode = format!(":{inode}");
    locks.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "FLOCK", _, "WRITE", process, file, ..] => {
            process.parse().ok().filter(|_| file.starts_with(&device) && file.ends_with(&inode))
        }
        _ => None,
    })
}

fn sockets_of(process: u32) -> Option<BTreeSet<u64>> {
    let open = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
    let targets = Vec::from_iter(open.filter_map(|entry| fs::read_link(entry.path()).ok()));
    let inode = |target: &PathBuf| {
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    // Root without CAP_SYS_PTRACE may list the links, but not read them.
    (!targets.is_empty()).then(|| targets.iter().filter_map(inode).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exclusive_lock_on_that_very_folder_counts() {
        let locks = "1: FLOCK  ADVISORY  WRITE 71 fe:01:105 0 EOF\n\
                     1: -> FLOCK  ADVISORY  WRITE 72 fe:01:105 0 EOF\n\
                     2: FLOCK  ADVISORY  READ 73 fe:01:6 0 EOF\n\
                     3: POSIX  ADVISORY  WRITE 74 fe:01:7 0 EOF\n\
                     4: FLOCK  ADVISORY  WRITE 75 00:1f:8 0 EOF\n";
        for (device, inode, expected) in [
            ((254, 1), 105, Some(71)),
            ((254, 2), 105, None),
            ((254, 1), 5, None),
            ((254, 1), 6, None),
            ((254, 1), 7, None),
            ((0, 40), 8, Some(75)),
        ] {
            assert_eq!(locker(locks, device, inode), expected, "{device:?} {inode}");
        }
    }
}
