//! The mounts of a runtime spec.

use std::path::Path;

use serde_json::{Value, json};

use super::Request;
use super::devices::Witness;
use super::selinux::FileLabel;
use crate::host::cgroup::{self, Cgroup};
use crate::host::layout::sandbox_file::SHARED_MEMORY;

/// Each comes after the one that it sits in.
pub(super) fn describe(
    request: &Request,
    witness: &Witness,
    label: Option<&FileLabel>,
) -> Vec<Value> {
    let privileged = request.spec.security.privileged;
    let kernel_access = if privileged { "rw" } else { "ro" };
    let shared_memory = match request.sandbox.host_ipc {
        true => "/dev/shm".into(),
        false => request.sandbox_folder.join(SHARED_MEMORY),
    };
    let mut terminals =
        fresh("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5");
    if let Some(options) = terminals["options"].as_array_mut() {
        options.extend(label.map(|label| label.option().into()));
    }
    let mut mounts = vec![
        fresh("proc", "/proc", "nosuid,nodev,noexec"),
        terminals,
        fresh("mqueue", "/dev/mqueue", "nosuid,nodev,noexec"),
        bind(&shared_memory, Path::new("/dev/shm"), "rbind,nosuid,nodev"),
        fresh("sysfs", "/sys", &format!("nosuid,nodev,noexec,{kernel_access}")),
    ];
    mounts.extend(own_cgroups(&request.cgroup, kernel_access));

    let mut volumes: Vec<_> = (request.spec.mounts.iter())
        .map(|volume| (Path::new("/").join(&volume.destination), volume))
        .collect();
    volumes.sort_by_key(|(destination, _)| destination.components().count());
    mounts.extend(volumes.iter().map(|(destination, volume)| {
        let access = if volume.read_only { ",ro,rro" } else { "" };
        bind(&volume.source, destination, &format!("rbind{access}"))
    }));
    mounts.push(bind(&witness.source, &witness.destination(), "bind"));
    mounts
}

/// Libcontainer's own `cgroup` mount is always writable in version 1, which would let a container
/// lift its limits.
fn own_cgroups(cgroup: &Cgroup, access: &str) -> Vec<Value> {
    let options = format!("bind,nosuid,nodev,noexec,{access}");
    let mut mounts = Vec::new();
    if !cgroup.is_unified() {
        mounts.push(fresh("tmpfs", cgroup::MOUNT, "nosuid,nodev,noexec,mode=755,size=64k"));
    }
    for hierarchy in &cgroup.hierarchies {
        // On the shim's stage, the base is what the mount point shows.
        let source = hierarchy.mount.join(&cgroup.path);
        let by_controller =
            hierarchy.controllers.iter().map(|name| Path::new(cgroup::MOUNT).join(name));
        mounts.push(bind(&source, &hierarchy.mount, &options));
        let aliases = by_controller.filter(|alias| *alias != hierarchy.mount);
        mounts.extend(aliases.map(|alias| bind(&source, &alias, &options)));
    }
    mounts
}

fn fresh(kind: &str, destination: &str, options: &str) -> Value {
    entry(kind, Path::new(kind), Path::new(destination), options)
}

fn bind(source: &Path, destination: &Path, options: &str) -> Value {
    entry("bind", source, destination, options)
}

fn entry(kind: &str, source: &Path, destination: &Path, options: &str) -> Value {
    let options: Vec<_> = options.split(',').collect();
    json!({"type": kind, "source": source, "destination": destination, "options": options})
}
