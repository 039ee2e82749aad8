//! Runs further commands in a container.
//!
//! For each, the shim forks a minder. That enters the container's namespaces, forks the command,
//! and stays to report its end or to kill it. The minder is in neither the container's cgroups nor
//! its process namespace, so the container cannot see it or starve it.

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, PidfdFlags, Signal, fchdir, ioctl_tiocsctty, kill_process, kill_process_group, pidfd_open,
    setsid,
};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stdin, stdout};
use rustix::thread::{
    ThreadNameSpaceType as Kind, UnshareFlags, move_into_thread_name_spaces, set_no_new_privs,
    unshare_unsafe,
};

use super::executor::{Plan, failure};
use super::{adjust_oom_score, terminal, user};
use crate::host::cgroup::{Cgroup, Door};
use crate::host::child;
use crate::host::handover::{Caller, Streams};
use crate::{Error, ExecSpec, Result, Step};

/// The way into a running container.
pub(super) struct Entrance {
    pub(super) listener: UnixListener,
    /// That of the container's own command.
    pub(super) plan: Plan,
    pub(super) cgroup: Cgroup,
    pub(super) has_own_users: bool,
    pub(super) oom_score_adj: i32,
}

impl Entrance {
    /// Starts a minder for a caller that is waiting, if there is one. `container` is a pidfd.
    #[allow(unsafe_code)]
    pub(super) fn admit(&self, container: &OwnedFd) -> Option<Pid> {
        let (connection, _) = self.listener.accept().ok()?;
        let minder = || -> io::Result<()> {
            dup2_stdin(&connection)?;
            dup2_stdout(container)?;
            // A folder of the host's that stayed open would be a way out of the container.
            // SAFETY: from here on the child uses only what it opens anew, and it never returns.
            unsafe { child::close_from(3) }?;
            self.mind(&Caller(UnixStream::from(stdin().try_clone_to_owned()?)), stdout())
        };
        // SAFETY: the shim has one thread.
        unsafe { child::fork(UnshareFlags::empty(), || minder().map_or(1, |()| 0)) }.ok()
    }

    fn mind(&self, caller: &Caller, container: BorrowedFd<'_>) -> io::Result<()> {
        let (command, streams) = match self.launch(caller.request()?, container, caller) {
            Ok(launched) => launched,
            Err(error) => return caller.failed(&error.to_string()),
        };
        let watched = caller.started(streams).and_then(|()| ends_while_awaited(command, caller));
        if !matches!(watched, Ok(true)) {
            let _ = kill_process_group(command, Signal::KILL);
        }
        caller.ended(child::wait(command)?)
    }

    #[allow(unsafe_code)]
    fn launch(
        &self,
        spec: ExecSpec,
        container: BorrowedFd<'_>,
        caller: &Caller,
    ) -> Result<(Pid, Streams)> {
        let process = self.plan.process.running(&spec)?;
        let plan = Plan { process, ..self.plan.clone() };
        let door = self.cgroup.door().step("join the container's cgroups")?;
        adjust_oom_score("self", self.oom_score_adj);
        self.enter(container).step("enter the container")?;

        let (theirs, ours) = streams(&spec).step("make the command's streams")?;
        // Programs reopen these as /dev/stdout and the like.
        let owner = Some(plan.process.user.uid);
        theirs.iter().try_for_each(|end| fchown(end, owner, None)).step("hand over the streams")?;
        let (reports, reports_end) = io::pipe().step("make a pipe")?;
        let body = move || {
            let Err(error) = become_command(&plan, door, &theirs, spec.terminal.is_some());
            plan.report(&error, &reports_end);
            127
        };
        // SAFETY: the minder has one thread.
        let command = unsafe { child::fork(UnshareFlags::empty(), body) }.step("fork")?;
        // The container can stop the child, and would otherwise gain a minder with each attempt.
        if !matches!(stirs_while_awaited(reports.as_fd(), caller), Ok(true)) {
            let _ = kill_process(command, Signal::KILL);
        }
        if let Some(reason) = failure(reports).step("learn whether the command runs")? {
            // The container cannot end while one of its processes is not waited for.
            let _ = child::wait(command);
            return Err(Error::Exec(reason));
        }
        Ok((command, ours))
    }

    /// The process namespace takes effect for children alone.
    fn enter(&self, container: BorrowedFd<'_>) -> io::Result<()> {
        let mut kinds = Kind::MOUNT | Kind::NETWORK | Kind::PROCESS_ID;
        kinds |= Kind::INTER_PROCESS_COMMUNICATION | Kind::HOST_NAME_AND_NIS_DOMAIN_NAME;
        kinds.set(Kind::USER, self.has_own_users);
        move_into_thread_name_spaces(container, kinds)?;
        user::switch_ids(0, 0)
    }
}

/// The command's three, and those that the caller gets.
fn streams(spec: &ExecSpec) -> io::Result<([OwnedFd; 3], Streams)> {
    if let Some(size) = spec.terminal {
        let (ours, theirs) = terminal::open(size)?;
        return Ok(([theirs.try_clone()?, theirs.try_clone()?, theirs], vec![ours]));
    }
    let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let theirs = [input.0.into(), output.1.into(), errors.1.into()];
    Ok((theirs, vec![input.1.into(), output.0.into(), errors.0.into()]))
}

#[allow(unsafe_code)]
fn become_command(
    plan: &Plan,
    door: Door,
    [input, output, errors]: &[OwnedFd; 3],
    has_terminal: bool,
) -> io::Result<Infallible> {
    dup2_stdin(input)?;
    dup2_stdout(output)?;
    dup2_stderr(errors)?;
    door.enter()?;
    drop(door);
    // SAFETY: the table of file descriptors is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWCGROUP) }?;
    setsid()?;
    if has_terminal {
        ioctl_tiocsctty(input)?;
    }
    // This is still the node's root, for whom a link in `/proc` leads to any process's files.
    let (flags, plain) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_MAGICLINKS);
    fchdir(openat2(CWD, &plan.process.working_dir, flags, Mode::empty(), plain)?)?;
    if plan.no_new_privileges {
        set_no_new_privs(true)?;
    }
    plan.process.user.assume(plan.capabilities, plan.held_capabilities())?;
    plan.execute()
}

/// Waits until the command ends, or else the caller hangs up.
fn ends_while_awaited(command: Pid, caller: &Caller) -> io::Result<bool> {
    stirs_while_awaited(pidfd_open(command, PidfdFlags::empty())?.as_fd(), caller)
}

/// Waits until `source` can be read, or else the caller hangs up.
fn stirs_while_awaited(source: BorrowedFd<'_>, caller: &Caller) -> io::Result<bool> {
    let watched = [source, caller.0.as_fd()];
    let mut events = watched.map(|each| PollFd::from_borrowed_fd(each, PollFlags::IN));
    retry_on_intr(|| poll(&mut events, None))?;
    Ok(!events[0].revents().is_empty())
}
