//! Cgroups that pass for the machine's, so that a path such as `/kubepods` stays inside the test's.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::mount::mount_bind;
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::wait;

const MOUNT: &str = "/sys/fs/cgroup";
/// Holds the processes, which version 2 does not allow in a cgroup that has children.
const LEAF: &str = "engine";

/// A new cgroup in each hierarchy, mounted over that hierarchy for the calling thread.
pub(super) struct Cgroups {
    name: OsString,
    /// Held open, since the mounts hide them.
    parents: Vec<File>,
}

impl Cgroups {
    pub(super) fn create(name: &OsStr) -> Self {
        let make = |(mount, parent): (PathBuf, PathBuf)| -> io::Result<File> {
            let (root, opened) = (parent.join(name), File::open(&parent)?);
            make_child(&parent, &root)?;
            make_child(&root, &root.join(LEAF))?;
            mount_bind(root, mount)?;
            Ok(opened)
        };
        let parents = hierarchies().into_iter().map(make).collect::<io::Result<_>>();
        Self { name: name.to_owned(), parents: parents.expect("root may make cgroups") }
    }

    /// Has the command run in them, and take them for the root.
    #[allow(unsafe_code)]
    pub(super) fn confine(&self, command: &mut Command) {
        let [roots, leaves] = ["", LEAF].map(|child| {
            let open = |root: PathBuf| File::create(root.join(child).join("cgroup.procs")).ok();
            Vec::from_iter(self.roots().filter_map(open))
        });
        let enter = move || {
            // Version 2 refuses once containerd has children there, and `nsenter` does not need it.
            roots.iter().for_each(|mut members| drop(members.write_all(b"0")));
            // SAFETY: the table of file descriptors is not unshared.
            unsafe { unshare_unsafe(UnshareFlags::NEWCGROUP) }?;
            leaves.iter().try_for_each(|mut members| members.write_all(b"0"))
        };
        // SAFETY: `enter` only makes system calls.
        unsafe { command.pre_exec(enter) };
    }

    /// Waits for their processes to end.
    pub(super) fn remove(&self) {
        for root in self.roots() {
            wait::at_most(wait::PATIENCE / 4, || remove_tree(&root).ok());
        }
    }

    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let folder = |parent: &File| PathBuf::from(format!("/proc/self/fd/{}", parent.as_raw_fd()));
        self.parents.iter().map(move |parent| folder(parent).join(&self.name))
    }
}

/// Each mount, and where a new cgroup goes: under our own in version 1, so that our limits hold.
fn hierarchies() -> Vec<(PathBuf, PathBuf)> {
    if Path::new(MOUNT).join("cgroup.controllers").exists() {
        return vec![(MOUNT.into(), MOUNT.into())];
    }
    let memberships = fs::read_to_string("/proc/thread-self/cgroup").unwrap_or_default();
    let hierarchy = |membership: &str| {
        let (controllers, own) = membership.split_once(':')?.1.split_once(":/")?;
        let name = if controllers.is_empty() { "unified" } else { controllers };
        let mount = Path::new(MOUNT).join(name.trim_start_matches("name="));
        // In a container the mount may already be our own cgroup.
        let parent = Some(mount.join(own)).filter(|own| own.is_dir()).unwrap_or(mount.clone());
        mount.is_dir().then_some((mount, parent))
    };
    memberships.lines().filter_map(hierarchy).collect()
}

fn make_child(parent: &Path, child: &Path) -> io::Result<()> {
    fs::create_dir(child)?;
    // In version 1 it takes no process until it has processors.
    for name in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|name| child.join(name).exists())
    {
        fs::write(child.join(name), fs::read(parent.join(name)).unwrap_or_default())?;
    }
    Ok(())
}

fn remove_tree(folder: &Path) -> io::Result<()> {
    let children = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    children.filter(|child| child.is_dir()).try_for_each(|child| remove_tree(&child))?;
    fs::remove_dir(folder)
}
