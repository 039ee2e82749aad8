//! The process that stands between the agent and one container, and outlives the agent.
//!
//! It reads a request on standard input, starts the container, answers on standard output, and
//! then only copies output to the log, passes signals on, runs further commands (`exec`), shares the
//! container's streams (`attach`), and records the end. It is a process of its own because
//! libcontainer forks, which is safe only with a single thread.
//!
//! The same program starts the `reaper` of a pod whose containers share their processes.

pub(crate) mod apparmor;
mod attach;
pub(crate) mod capabilities;
mod devices;
mod exec;
mod executor;
mod launcher;
mod mounts;
mod process;
mod reaper;
mod rootfs;
pub(crate) mod seccomp;
pub(crate) mod selinux;
pub(crate) mod spec;
mod start;
mod stdio;
mod supervisor;
pub(crate) mod terminal;
mod user;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::host::cgroup::Cgroup;
use crate::host::ids::IdRange;
use crate::host::{child, set};
use crate::images::Defaults;
use crate::{Container, ContainerSpec, Error, Result, SandboxSpec, Step};
pub use launcher::Command;
pub(crate) use launcher::Launcher;

/// When memory runs out, the kernel is to kill any container before a shim.
const SHIM_OOM_SCORE_ADJ: i32 = -999;

/// What a shim is started for. It may hold secrets, so it travels by pipe.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Container(Box<Request>),
    Reaper { folder: PathBuf, cgroup: Cgroup },
}

/// The container to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) container: Container,
    pub(crate) folder: PathBuf,
    pub(crate) cgroup: Cgroup,
    pub(crate) spec: ContainerSpec,
    pub(crate) sandbox: SandboxSpec,
    pub(crate) sandbox_folder: PathBuf,
    pub(crate) ids: Option<IdRange>,
    /// Topmost first.
    pub(crate) layers: Vec<PathBuf>,
    pub(crate) defaults: Defaults,
}

impl Request {
    /// A pod with its own users could not open them, so it is not shown them either.
    fn has_all_devices(&self) -> bool {
        self.spec.security.privileged && self.ids.is_none()
    }
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Started { pid: i32 },
    InvalidSpec(String),
    Failed(String),
}

/// Runs the shim. Call it before the process has started any thread or opened any file.
///
/// `shrink` is called when starting is over, to hand the allocator's free memory back: a node has
/// a shim for each container, and they idle from then on.
pub fn main(shrink: impl FnOnce()) -> ExitCode {
    let started = receive().and_then(|job| match job {
        Job::Container(request) => start::start(*request).map(|own| (own.pid, Some(own))),
        Job::Reaper { folder, cgroup } => {
            Ok((reaper::start(&folder, &cgroup).step("start the pod's first process")?, None))
        }
    });
    let reply = match &started {
        Ok((pid, _)) => Reply::Started { pid: pid.as_raw_pid() },
        Err(Error::InvalidSpec(reason)) => Reply::InvalidSpec(reason.clone()),
        Err(Error::Start(reason)) => Reply::Failed(reason.clone()),
        Err(error) => Reply::Failed(error.to_string()),
    };
    // If the agent has died meanwhile, its successor will find the container.
    let _ = answer(&reply);
    let _ = let_go_of_the_agent();
    shrink();
    match started.map(|(_, container)| container.map_or(Ok(()), supervisor::Supervisor::run)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn receive() -> Result<Job> {
    detach().step("detach the shim")?;
    serde_json::from_reader(io::stdin().lock())
        .map_err(|_| Error::Start("the shim takes its request from the agent alone".to_owned()))
}

/// Sheds what was inherited from the agent and its terminal.
#[allow(unsafe_code)]
fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::chdir("/")?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    rustix::thread::set_name(c"bulkhead-shim")?;
    // SAFETY: nothing in this process owns a descriptor yet, no handler is installed, and the only
    // pointer is a null name.
    unsafe {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // This fails only where there are no keyrings to inherit, or no room for one more.
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, std::ptr::null::<u8>());
        child::close_from(3)
    }
}

/// Lowering a score takes a capability that some hosts withhold. There it stays as it is.
fn adjust_oom_score(process: impl Display, score: i32) {
    let _ = set(format!("/proc/{process}/oom_score_adj"), score.clamp(-1000, 1000));
}

fn answer(reply: &Reply) -> io::Result<()> {
    let mut output = io::stdout().lock();
    serde_json::to_writer(&mut output, reply)?;
    output.flush()
}

fn let_go_of_the_agent() -> io::Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    Ok(rustix::stdio::dup2_stdout(&nothing)?)
}
