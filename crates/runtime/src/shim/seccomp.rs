//! System call filters. Libcontainer ignores those in a runtime spec, so the shim installs its own.

mod default;
mod profile;
mod program;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, c_long, c_ulong, sock_filter, sock_fprog};
use rustix::thread::{CapabilitySet, capabilities};

use crate::host::checked;
use crate::{Error, Result, Seccomp, Security};
use program::{Action, Condition, Relation, Rule, compile};

const PROFILE_LIMIT: u64 = 4 << 20;
/// Marks the shim's own `capset`, in an argument that the kernel does not read. It need not be a
/// secret: that call gives a process nothing that it was not permitted before.
const OWN_CALL: u64 = u64::from_be_bytes(*b"bulkhead");
/// The layout of `capset`'s arguments that has 64 capabilities.
const CAPABILITY_VERSION: u32 = 0x2008_0522;

#[derive(Clone)]
pub(super) struct Filter {
    program: Vec<sock_filter>,
    flags: c_ulong,
}

/// The filter that a container with these capabilities asks for, if any.
pub(super) fn filter(security: &Security, capabilities: CapabilitySet) -> Result<Option<Filter>> {
    let filter = match &security.seccomp {
        _ if security.privileged => return Ok(None),
        Seccomp::Unconfined => return Ok(None),
        Seccomp::RuntimeDefault => {
            Filter::for_command(default::rules(capabilities), SECCOMP_RET_ALLOW)
        }
        Seccomp::Localhost(path) => load(path, |text| profile::read(text, capabilities)),
    };
    filter.map(Some).map_err(Error::InvalidSpec)
}

/// Refuses a profile of which another engine would quietly ignore a part.
pub(crate) fn require_portable(path: &Path) -> Result<()> {
    load(path, profile::check_portable).map_err(Error::InvalidSpec)
}

fn load<T>(path: &Path, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
    let loaded = text(path).map_err(|error| error.to_string()).and_then(|text| read(&text));
    loaded.map_err(|reason| format!("the seccomp profile {path:?} cannot be used: {reason}"))
}

fn text(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    io::read_to_string(File::open(path)?.take(PROFILE_LIMIT))
}

impl Filter {
    /// Kills a process that makes any other call.
    pub(super) fn only(calls: &[c_long]) -> Result<Self, String> {
        let allow = |&call| Rule { call, conditions: Vec::new(), action: SECCOMP_RET_ALLOW };
        Self::of(&calls.iter().map(allow).collect::<Vec<_>>(), SECCOMP_RET_KILL_PROCESS)
    }

    /// Whatever the rules say, it lets [`Self::install_and_keep`] finish.
    fn for_command(mut rules: Vec<Rule>, otherwise: Action) -> Result<Self, String> {
        let mark = Condition { argument: 2, mask: !0, relation: Relation::Equal, value: OWN_CALL };
        let conditions = vec![mark];
        rules.insert(0, Rule { call: libc::SYS_capset, conditions, action: SECCOMP_RET_ALLOW });
        Self::of(&rules, otherwise)
    }

    fn of(rules: &[Rule], otherwise: Action) -> Result<Self, String> {
        Ok(Self { program: compile(rules, otherwise)?, flags: 0 })
    }

    /// Needs `no_new_privs`, or else `CAP_SYS_ADMIN`, which leaves setuid programs working.
    #[allow(unsafe_code)]
    pub(super) fn install(&self) -> io::Result<()> {
        let (len, filter) = (self.program.len() as u16, self.program.as_ptr().cast_mut());
        let (mode, program) = (libc::SECCOMP_SET_MODE_FILTER, sock_fprog { len, filter });
        // SAFETY: the kernel only reads the instructions, which outlive the call.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, self.flags, &raw const program) })
    }

    /// Installs it, and gives up every capability but `kept`.
    ///
    /// A command's path is looked up with the capabilities of the moment. With `CAP_SYS_ADMIN` it
    /// could lead through `/proc/self/map_files` to the node's own libraries.
    #[allow(unsafe_code)]
    pub(super) fn install_and_keep(&self, kept: CapabilitySet) -> io::Result<()> {
        let kept = (capabilities(None)?.permitted & kept).bits();
        // Effective, permitted and inheritable, for the low half and then the high.
        let sets = [kept as u32, (kept >> 32) as u32].map(|half| [half, half, 0]);
        let mut header = [CAPABILITY_VERSION, 0];
        self.install()?;
        // SAFETY: both arrays have the kernel's layout, and outlive the call.
        checked(unsafe {
            libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets, OWN_CALL)
        })
    }
}
