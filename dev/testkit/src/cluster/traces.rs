//! What a cluster has put on the machine: processes, mounts, links and cgroups.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::process::Pid;

/// The live processes that were given exactly this argument.
pub fn processes_with_argument(argument: &OsStr) -> Vec<Pid> {
    let matching = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let arguments = fs::read(entry.path().join("cmdline")).ok()?;
        arguments.split(|byte| *byte == 0).any(|each| each == argument.as_bytes()).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(matching).collect()
}

/// The mount points in a folder, as the calling thread sees them, in the order they were mounted.
pub fn mounts_under(folder: &Path) -> Vec<PathBuf> {
    let points = mounts().into_iter().map(|(point, _)| point);
    points.filter(|point| point.starts_with(folder)).collect()
}

/// The names of the links in the calling thread's network.
pub fn links() -> Vec<String> {
    let table = fs::read_to_string("/proc/thread-self/net/dev").unwrap_or_default();
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned())).collect()
}

/// The folders of the cgroups that hold `pid` but not this process, with those of their parents.
pub fn cgroups_of(pid: Pid) -> Vec<PathBuf> {
    let ours = cgroup_folders("self");
    let theirs = cgroup_folders(&pid.as_raw_nonzero().to_string());
    let folders = theirs.iter().flat_map(|folder| folder.ancestors());
    let apart = folders.filter(|folder| !ours.iter().any(|own| own.starts_with(folder)));
    apart.map(Path::to_owned).collect()
}

/// Tries each of the process's cgroup paths under each hierarchy, and keeps those that list it.
fn cgroup_folders(process: &str) -> Vec<PathBuf> {
    let pid = if process == "self" { &std::process::id().to_string() } else { process };
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default();
    let paths = || memberships.lines().filter_map(|line| line.split_once(":/")).map(|pair| pair.1);
    let hierarchies = mounts().into_iter().filter(|(_, kind)| kind.starts_with("cgroup"));
    let lists_it = |folder: &PathBuf| {
        let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        members.lines().any(|member| member == pid)
    };
    hierarchies.filter_map(|(root, _)| paths().map(|path| root.join(path)).find(lists_it)).collect()
}

/// Each mount point, with its type of file system.
fn mounts() -> Vec<(PathBuf, String)> {
    let table = fs::read_to_string("/proc/thread-self/mounts").unwrap_or_default();
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " ").into(), fields.next()?.to_owned()))
    };
    table.lines().filter_map(mount).collect()
}
