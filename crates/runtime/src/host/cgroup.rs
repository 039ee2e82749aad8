//! The cgroups of pods and containers: where they are, how they begin and how they end.
//!
//! A data folder has one, with one for each sandbox in it, and in those one for each container.

mod devices;
pub(crate) mod limits;
mod usage;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Access, access, statfs};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use super::layout::children;
use super::{if_present, set};

pub(crate) const MOUNT: &str = "/sys/fs/cgroup";
/// The version 1 controllers that libcontainer puts a container in.
const CONTROLLERS: &str =
    "blkio cpu cpuacct cpuset devices freezer hugetlb memory net_cls net_prio perf_event pids";
/// The version 2 controllers that pods get, where the kernel has them.
const DELEGATED: [&str; 5] = ["cpu", "cpuset", "io", "memory", "pids"];
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);

/// One cgroup, in every hierarchy of the machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    pub(crate) hierarchies: Vec<Hierarchy>,
    /// From each hierarchy's base.
    pub(crate) path: PathBuf,
}

/// A mounted tree of cgroups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hierarchy {
    pub(crate) mount: PathBuf,
    /// The folder that containers are kept under.
    pub(crate) base: PathBuf,
    /// Empty in version 2.
    pub(crate) controllers: Vec<String>,
}

/// Lets a process of one thread into a cgroup.
pub(crate) struct Door(Vec<File>);

impl Door {
    /// Allocates nothing.
    pub(crate) fn enter(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|mut file| file.write_all(b"0"))
    }
}

impl Hierarchy {
    fn has(&self, controller: &str) -> bool {
        self.controllers.is_empty() || self.controllers.iter().any(|name| name == controller)
    }

    fn make_child(&self, parent: &Path, child: &Path) -> io::Result<()> {
        match fs::create_dir(child) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            // A pod with its own users must get through, whatever the agent's umask.
            made => {
                made.and_then(|()| fs::set_permissions(child, Permissions::from_mode(0o755)))?
            }
        }
        if self.controllers.is_empty() {
            // A controller that is missing shows when one of its limits is set.
            for name in DELEGATED {
                let _ = set(parent.join("cgroup.subtree_control"), format!("+{name}"));
            }
        } else if self.has("cpuset") {
            // It starts with no processor, and takes no process until it has some.
            for name in ["cpuset.cpus", "cpuset.mems"] {
                if fs::read_to_string(child.join(name))?.trim().is_empty() {
                    set(child.join(name), fs::read_to_string(parent.join(name))?)?;
                }
            }
        }
        Ok(())
    }
}

impl Cgroup {
    /// In version 1, the caller's own cgroup, so that its limits hold for containers too. Version 2
    /// allows no limits below a cgroup that has processes, so there it is the root.
    pub(crate) fn base() -> io::Result<Self> {
        let hierarchies = if statfs(MOUNT)?.f_type == libc::CGROUP2_SUPER_MAGIC {
            vec![Hierarchy { mount: MOUNT.into(), base: MOUNT.into(), controllers: Vec::new() }]
        } else {
            let memberships = fs::read_to_string("/proc/thread-self/cgroup")?;
            let mounts = fs::read("/proc/thread-self/mountinfo")?;
            own_hierarchies(&memberships, &String::from_utf8_lossy(&mounts))
        };
        Ok(Self { hierarchies, path: PathBuf::new() })
    }

    /// The root of every hierarchy, from which other engines count their paths.
    pub(crate) fn root() -> io::Result<Self> {
        if statfs(MOUNT)?.f_type == libc::CGROUP2_SUPER_MAGIC {
            return Self::base();
        }
        // Each is named for its controllers, and the links repeat some.
        let hierarchy = |mount: PathBuf| {
            let controllers = mount.file_name()?.to_str()?.split(',').map(str::to_owned).collect();
            (!mount.is_symlink()).then(|| Hierarchy { base: mount.clone(), mount, controllers })
        };
        let hierarchies = children(Path::new(MOUNT))?.into_iter().filter_map(hierarchy).collect();
        Ok(Self { hierarchies, path: PathBuf::new() })
    }

    /// The names of its children. It has none if it does not exist.
    pub(crate) fn child_names(&self) -> Vec<String> {
        let entries = self.folder_of("pids").and_then(|folder| children(&folder).ok());
        let folders = entries.into_iter().flatten().filter(|entry| entry.is_dir());
        folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
    }

    /// A pidfd for the first of its processes.
    pub(crate) fn first_process(&self) -> Option<OwnedFd> {
        open_members(&self.folder_of("pids")?, 1).ok()?.pop()
    }

    /// How many of its processes were started from outside it.
    pub(crate) fn entrants(&self) -> io::Result<usize> {
        let members = members(&self.folder_of("pids").ok_or(io::ErrorKind::Unsupported)?)?;
        let parent = |pid: &Pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            Pid::from_raw(parent.trim().parse().ok()?)
        };
        Ok(members.iter().filter(|pid| parent(pid).is_none_or(|it| !members.contains(&it))).count())
    }

    pub(crate) fn check_writable(&self) -> io::Result<()> {
        if !self.is_unified() && self.folder_of("devices").is_none() {
            return Err(io::Error::other("the devices controller is not mounted"));
        }
        self.folders().try_for_each(|folder| Ok(access(folder, Access::WRITE_OK)?))
    }

    pub(crate) fn is_unified(&self) -> bool {
        self.hierarchies.iter().any(|hierarchy| hierarchy.controllers.is_empty())
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self { hierarchies: self.hierarchies.clone(), path: self.path.join(name) }
    }

    /// Where a container's shim lives in version 2: out of the agent's service, and of the pod.
    pub(crate) fn of_shim(&self) -> Self {
        let name = self.path.file_name().unwrap_or_default();
        let path = self.path.parent().unwrap_or(&self.path).with_file_name(name);
        Self { hierarchies: self.hierarchies.clone(), path: path.with_extension("shim") }
    }

    /// Where the memory of a sandbox's volumes is charged.
    pub(crate) fn of_volumes(&self) -> Self {
        let mut volumes = self.child("volumes");
        volumes.hierarchies.retain(|hierarchy| hierarchy.has("memory"));
        volumes
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.hierarchies.iter().map(|hierarchy| hierarchy.base.join(&self.path))
    }

    fn folder_of(&self, controller: &str) -> Option<PathBuf> {
        let hierarchy = self.hierarchies.iter().find(|hierarchy| hierarchy.has(controller))?;
        Some(hierarchy.base.join(&self.path))
    }

    fn file(&self, name: &str) -> io::Result<PathBuf> {
        let controller = name.split('.').next().unwrap_or_default();
        let missing = || io::Error::other(format!("the {controller} controller is not mounted"));
        Ok(self.folder_of(controller).ok_or_else(missing)?.join(name))
    }

    /// Makes it, with whatever is missing above it.
    pub(crate) fn create(&self) -> io::Result<()> {
        for hierarchy in &self.hierarchies {
            let mut parent = hierarchy.base.clone();
            for name in &self.path {
                hierarchy.make_child(&parent, &parent.join(name))?;
                parent.push(name);
            }
        }
        Ok(())
    }

    /// Opens the way in, which stays open whatever namespaces the caller enters next.
    pub(crate) fn door(&self) -> io::Result<Door> {
        // Moving one thread spares the kernel a wait for every processor.
        let name = if self.is_unified() { "cgroup.procs" } else { "tasks" };
        let files =
            self.folders().map(|folder| File::options().write(true).open(folder.join(name)));
        files.collect::<io::Result<_>>().map(Door)
    }

    /// Kills its processes, waits for their end, and removes it.
    #[expect(clippy::disallowed_methods, reason = "version 1 has no event for an emptied cgroup")]
    pub(crate) fn remove(&self) -> io::Result<()> {
        let deadline = Instant::now() + REMOVAL_TIMEOUT;
        loop {
            let outcomes: Vec<_> =
                self.folders().map(|folder| if_present(clear(&folder))).collect();
            match outcomes.into_iter().find_map(Result::err) {
                None => return Ok(()),
                Some(error) if Instant::now() > deadline => return Err(error),
                Some(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    /// Removes the parent, wherever nothing else is left in it.
    pub(crate) fn prune_parent(&self) {
        for folder in self.folders() {
            // The kernel refuses while it has children.
            let _ = folder.parent().map(fs::remove_dir);
        }
    }
}

fn clear(folder: &Path) -> io::Result<()> {
    if fs::remove_dir(folder).is_ok() {
        return Ok(());
    }
    for process in open_members(folder, 256)? {
        let _ = pidfd_send_signal(process, Signal::KILL);
    }
    // A privileged container may have made cgroups of its own.
    children(folder)?.iter().filter(|child| child.is_dir()).try_for_each(|child| clear(child))?;
    fs::remove_dir(folder)
}

fn members(folder: &Path) -> io::Result<Vec<Pid>> {
    let list = fs::read_to_string(folder.join("cgroup.procs"))?;
    Ok(list.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect())
}

fn open_members(folder: &Path, most: usize) -> io::Result<Vec<OwnedFd>> {
    // A process that is still listed after it was opened is not a stranger with a reused id.
    let open = |pid| Some((pid, pidfd_open(pid, PidfdFlags::empty()).ok()?));
    let opened: Vec<_> = members(folder)?.into_iter().filter_map(open).take(most).collect();
    let listed = members(folder)?;
    Ok(opened
        .into_iter()
        .filter_map(|(pid, process)| listed.contains(&pid).then_some(process))
        .collect())
}

fn own_hierarchies(memberships: &str, mounts: &str) -> Vec<Hierarchy> {
    let hierarchy = |membership: &str| {
        let (controllers, own) = membership.split_once(':')?.1.split_once(':')?;
        let controllers: Vec<_> = controllers.split(',').map(str::to_owned).collect();
        let known = controllers.iter().find(|name| CONTROLLERS.split(' ').any(|c| c == *name))?;
        let (root, mount) = mounts.lines().find_map(|line| {
            let (place, options) = line.split_once(" - cgroup ")?;
            let mut fields = place.split(' ').skip(3);
            let fits = options.split([' ', ',']).any(|option| option == known);
            fields.next().zip(fields.next()).filter(|_| fits)
        })?;
        let base = Path::new(mount).join(Path::new(own).strip_prefix(root).ok()?);
        Some(Hierarchy { mount: mount.into(), base, controllers })
    };
    memberships.lines().filter_map(hierarchy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_cgroups_are_found_through_shared_and_partial_mounts() {
        let memberships = "3:cpu,cpuacct:/box/a\n2:memory:/box/b\n1:name=systemd:/\n0::/\n";
        let mounts = "1 0 0:1 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 /box /sys/fs/cgroup/memory rw shared:4 - cgroup cgroup rw,memory\n\
                      3 0 0:3 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd\n";
        let bases: Vec<_> =
            own_hierarchies(memberships, mounts).into_iter().map(|h| h.base).collect();
        assert_eq!(
            bases,
            ["/sys/fs/cgroup/cpu,cpuacct/box/a", "/sys/fs/cgroup/memory/b"].map(Path::new)
        );
    }
}
