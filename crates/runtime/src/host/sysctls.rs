//! The kernel settings that belong to a sandbox's namespaces.

use std::io;
use std::path::Path;

use rustix::thread::{Uid, set_thread_res_uid};

use crate::SandboxSpec;
use crate::host::ids::IdRange;
use crate::host::set;

const PING_GROUPS: &str = "net/ipv4/ping_group_range";
/// Pinging and low ports need no capability in a network that is the pod's own.
const NETWORK_DEFAULTS: [(&str, &str); 2] =
    [(PING_GROUPS, "0 2147483647"), ("net/ipv4/ip_unprivileged_port_start", "0")];
const OF_IPC: [&str; 4] = ["kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"];

/// Whether setting `name` would change nothing outside this sandbox.
pub(crate) fn is_confined(name: &str, spec: &SandboxSpec) -> bool {
    let path = path(name);
    let is_plain = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    let of_ipc = OF_IPC.iter().any(|start| path.starts_with(start));
    is_plain && ((of_ipc && !spec.host_ipc) || (path.starts_with("net/") && !spec.host_network))
}

/// Of those that name one setting, the last counts.
pub(crate) fn with_defaults(spec: &SandboxSpec) -> impl Iterator<Item = (&str, &str)> {
    let defaults = NETWORK_DEFAULTS.into_iter().filter(|_| !spec.host_network);
    defaults.chain(spec.sysctls.iter().map(|(name, value)| (&**name, &**value)))
}

/// The calling thread is in the sandbox's namespaces, and must end afterwards.
pub(super) fn apply(spec: &SandboxSpec, ids: Option<IdRange>) -> io::Result<()> {
    for (name, value) in with_defaults(spec) {
        write(&path(name), value, ids).map_err(|error| {
            io::Error::other(format!("the sysctl {name:?} cannot be {value:?}: {error}"))
        })?;
    }
    Ok(())
}

fn write(path: &str, value: &str, ids: Option<IdRange>) -> io::Result<()> {
    let on_node =
        |word: &str| word.parse().map_or(word.into(), |id| IdRange::on_node(ids, id).to_string());
    let value = match path {
        PING_GROUPS => value.split_whitespace().map(on_node).collect::<Vec<String>>().join(" "),
        _ => value.to_owned(),
    };
    let attempt = || set(Path::new("/proc/sys").join(path), format!("{value}\n"));
    match attempt() {
        // Newer kernels give the settings of an IPC namespace to the root of its user namespace.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && ids.is_some() => {
            set_thread_res_uid(None, Uid::from_raw(IdRange::on_node(ids, 0)), None)?;
            let outcome = attempt();
            set_thread_res_uid(None, Uid::ROOT, None)?;
            outcome
        }
        outcome => outcome,
    }
}

/// Parts are divided by dots or by slashes, whichever comes first; the other stands for a dot.
pub(crate) fn path(name: &str) -> String {
    if name.chars().find(|letter| matches!(letter, '.' | '/')) == Some('/') {
        return name.to_owned();
    }
    name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}
