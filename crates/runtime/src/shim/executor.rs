//! The last step inside a container: becoming its command.
//!
//! The arguments and the environment come from here, in memory, and are in no runtime spec. Further
//! commands take the same step, so that none is less confined than the first.

use std::convert::Infallible;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::rc::Rc;

use libcontainer::oci_spec::runtime::Spec;
use libcontainer::workload::{self, ExecutorError, ExecutorValidationError};
use rustix::thread::CapabilitySet;

use super::process::{LAST_SIGNAL, Process};
use super::seccomp::Filter;
use super::terminal;

/// A command, and what it may do.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) process: Process,
    pub(super) filter: Option<Filter>,
    pub(super) capabilities: CapabilitySet,
    pub(super) no_new_privileges: bool,
}

impl Plan {
    /// What the process holds until it has its filter. Installing one takes either `no_new_privs`
    /// or one more capability.
    pub(super) fn held_capabilities(&self) -> CapabilitySet {
        match self.filter.is_some() && !self.no_new_privileges {
            true => self.capabilities | CapabilitySet::SYS_ADMIN,
            false => self.capabilities,
        }
    }

    /// The caller is the command's user, with [`Self::held_capabilities`].
    #[allow(unsafe_code)]
    pub(super) fn execute(&self) -> io::Result<Infallible> {
        // An ignored signal would stay ignored in the command.
        // The C library will not reset those that it reserves, so this asks the kernel.
        let (default, no_reply) = ([0_u64; 4], std::ptr::null::<u8>());
        for signal in 1..=LAST_SIGNAL {
            // SAFETY: zeros are the default action, in the 32 bytes that the kernel reads at most.
            unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default, no_reply, 8_usize) };
        }
        let Process { program, arguments, environment, .. } = &self.process;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(environment);
        if let Some(filter) = self.filter.clone() {
            // This comes last, so that a profile need allow nothing of ours but `execve`.
            let kept = self.capabilities;
            // SAFETY: `exec` does not fork, and installing a filter takes only system calls.
            unsafe { command.pre_exec(move || filter.install_and_keep(kept)) };
        }
        Err(command.exec())
    }

    /// Tells the process that waits in [`failure`] why the command does not run.
    pub(super) fn report(&self, error: &io::Error, mut to: &PipeWriter) -> String {
        let reason = format!("cannot run {}: {error}", self.process.program_label);
        let _ = to.write_all(reason.as_bytes());
        reason
    }
}

/// Waits until a command has taken over, which closes the pipe unwritten, or has failed to.
pub(super) fn failure(mut reports: PipeReader) -> io::Result<Option<String>> {
    let mut reason = String::new();
    reports.read_to_string(&mut reason)?;
    Ok((!reason.is_empty()).then_some(reason))
}

/// Carries out a plan for libcontainer.
#[derive(Clone)]
pub(super) struct Executor(Rc<(Plan, PipeWriter, Option<UnixStream>)>);

impl Executor {
    /// With a `courier`, the command gets a terminal, which is sent there.
    pub(super) fn new(plan: Plan, reports: PipeWriter, courier: Option<UnixStream>) -> Self {
        Self(Rc::new((plan, reports, courier)))
    }
}

impl workload::Executor for Executor {
    fn exec(&self, _: &Spec) -> Result<(), ExecutorError> {
        let (plan, reports, courier) = &*self.0;
        let on_terminal = courier.as_ref().map_or(Ok(()), terminal::move_onto_new);
        let Err(error) = on_terminal.and_then(|()| plan.execute());
        Err(ExecutorError::Other(plan.report(&error, reports)))
    }

    /// Only the attempt can tell whether the command will run.
    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        Ok(())
    }
}
