//! Refuses specs that cannot be honoured, before anything is made. No message repeats a value that
//! may be secret.

use std::path::{Component, Path};

use crate::host::sysctls;
use crate::{ContainerSpec, Error, Mount, Resources, Result, SandboxSpec};

pub(crate) fn sandbox(spec: &SandboxSpec) -> Result<()> {
    let fits = spec.hostname.len() <= 64 && !spec.hostname.contains(char::is_control);
    require(fits, || {
        format!("the hostname {:?} must be at most 64 printable bytes", spec.hostname)
    })?;
    let shares_with_host = spec.host_network || spec.host_pid || spec.host_ipc;
    require(!(spec.own_users && shares_with_host), || {
        "a pod with its own users cannot use the host's network, processes or IPC".to_owned()
    })?;
    require(!(spec.share_processes && spec.host_pid), || {
        "a pod cannot both have its own process namespace and use the host's".to_owned()
    })?;
    for (name, _) in &spec.sysctls {
        require(sysctls::is_confined(name, spec), || {
            format!("the sysctl {name:?} would reach beyond the pod: remove it")
        })?;
    }
    resources(spec.resources)
}

pub(crate) fn container(spec: &ContainerSpec) -> Result<()> {
    let has_nul = spec.command.iter().chain(&spec.args).any(|word| word.contains('\0'));
    require(!has_nul, || "the command or an argument holds a NUL byte".to_owned())?;
    for variable in &spec.env {
        let name = &variable.name;
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        require(is_name, || format!("{name:?} cannot name an environment variable"))?;
        let is_text = !variable.value.contains('\0');
        require(is_text, || format!("the value of {name:?} holds a NUL byte: mount it as a file"))?;
    }
    spec.mounts.iter().try_for_each(mount)?;
    resources(spec.resources)?;
    let log = &spec.log;
    let can_log = log.path.is_absolute() && log.max_bytes > 0 && log.max_files > 0;
    require(can_log, || format!("the log {:?} needs an absolute path and some room", log.path))
}

fn resources(limits: Resources) -> Result<()> {
    let limits = [limits.memory_limit_bytes, limits.cpu_limit_millis, limits.pids_limit];
    let in_range = limits.iter().flatten().all(|limit| (1..=i64::MAX as u64).contains(limit));
    require(in_range, || "a limit must be above zero and below 2^63".to_owned())
}

fn mount(Mount { source, destination, .. }: &Mount) -> Result<()> {
    let exists = source.is_absolute() && source.exists();
    require(exists, || format!("cannot mount {source:?}: the node has no such path"))?;
    let climbs = destination.components().any(|part| part == Component::ParentDir);
    let fits = !climbs && destination.file_name().is_some();
    let is_kernel = Path::new("/").join(destination).starts_with("/proc");
    require(fits && !is_kernel, || format!("cannot mount at {destination:?}: choose another path"))
}

pub(crate) fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidSpec(problem())) }
}
