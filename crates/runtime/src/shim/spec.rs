//! The OCI runtime spec that libcontainer is given.

use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{major, minor};
use serde_json::{Value, json};

use super::capabilities::names;
use super::devices::Witness;
use super::executor::Plan;
use super::selinux::FileLabel;
use super::{Request, mounts};
use crate::host::layout::{children, sandbox_file};

/// What would tell a container about the host's memory, keys and hardware.
pub(crate) const MASKED: &[&str] = &[
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
/// What would let root in a container configure the host.
pub(crate) const READ_ONLY: &[&str] =
    &["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

pub(super) fn describe(
    request: &Request,
    plan: &Plan,
    root: &Path,
    witness: &Witness,
    label: Option<&FileLabel>,
) -> io::Result<Value> {
    let (security, process) = (&request.spec.security, &plan.process);
    let (user, held) = (&process.user, plan.held_capabilities());
    let mut linux = json!({
        "namespaces": namespaces(request),
        "cgroupsPath": Path::new("/").join(&request.cgroup.path),
        "rootfsPropagation": "private",
    });
    if request.has_all_devices() {
        linux["devices"] = devices(Path::new("/dev"))?.into();
    }
    if !security.privileged && !security.unmasked_proc {
        linux["maskedPaths"] = MASKED.into();
        linux["readonlyPaths"] = READ_ONLY.into();
    }
    Ok(json!({
        "ociVersion": "1.2.0",
        "root": {"path": root, "readonly": security.read_only_root},
        "mounts": mounts::describe(request, witness, label),
        "linux": linux,
        "process": {
            "args": ["supplied by the executor"],
            // Without it, libcontainer would load the image's name service modules to find one.
            "env": ["HOME=/"],
            "cwd": process.working_dir,
            "user": {"uid": user.uid, "gid": user.gid, "additionalGids": user.groups},
            "noNewPrivileges": security.no_new_privileges,
            "capabilities": {
                "bounding": names(plan.capabilities),
                "effective": names(held),
                "permitted": names(held),
                "inheritable": [],
                "ambient": [],
            },
        },
    }))
}

fn namespaces(request: &Request) -> Vec<Value> {
    let sandbox = &request.sandbox;
    let own = |kind| json!({"type": kind});
    let shared = |kind, file| json!({"type": kind, "path": request.sandbox_folder.join(file)});
    let mut namespaces = vec![own("mount"), own("cgroup"), shared("uts", sandbox_file::UTS)];
    namespaces.extend(sandbox.own_users.then(|| shared("user", sandbox_file::USER)));
    namespaces.extend((!sandbox.host_pid).then(|| match sandbox.share_processes {
        true => shared("pid", sandbox_file::PID),
        false => own("pid"),
    }));
    namespaces.extend((!sandbox.host_ipc).then(|| shared("ipc", sandbox_file::IPC)));
    namespaces.extend((!sandbox.host_network).then(|| shared("network", sandbox_file::NETWORK)));
    namespaces
}

/// The host's device nodes, less the terminals, of which a container has its own.
fn devices(folder: &Path) -> io::Result<Vec<Value>> {
    let own = ["/dev/console", "/dev/mqueue", "/dev/ptmx", "/dev/pts", "/dev/shm"].map(Path::new);
    let mut found = Vec::new();
    for path in children(folder)?.iter().filter(|path| !own.contains(&path.as_path())) {
        let Ok(node) = path.symlink_metadata() else { continue };
        let kind = node.file_type();
        if kind.is_dir() {
            found.extend(devices(path)?);
        } else if kind.is_char_device() || kind.is_block_device() {
            found.push(json!({
                "path": path.to_string_lossy(),
                "type": if kind.is_char_device() { "c" } else { "b" },
                "major": major(node.rdev()),
                "minor": minor(node.rdev()),
                "fileMode": node.mode() & 0o777,
                "uid": node.uid(),
                "gid": node.gid(),
            }));
        }
    }
    Ok(found)
}
