//! Watches a running container until it ends.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionbio, ioctl_fionread, retry_on_intr};
use rustix::process::{
    Pid, PidfdFlags, WaitId, WaitIdOptions, WaitOptions, pidfd_open, waitid, waitpid,
};
use rustix::termios::isatty;

use super::attach::Gallery;
use super::exec::Entrance;
use crate::host::child::exit_code;
use crate::host::control::{Order, Orders};
use crate::host::layout::container_file::EXIT;
use crate::host::record;
use crate::logs::{Stream, Writer};
use crate::{Exit, ExitCause};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// More than the kernel keeps for a terminal, which cannot be asked how much that is.
const TERMINAL_BYTES: u64 = 128 << 10;

pub(super) struct Supervisor {
    pub(super) folder: PathBuf,
    /// The container's first process, which is the shim's child.
    pub(super) pid: Pid,
    pub(super) orders: Orders,
    /// By [`Stream`]; `None` once the container has closed it.
    pub(super) outputs: [Option<PipeReader>; 2],
    pub(super) log: Writer,
    pub(super) entrance: Entrance,
    pub(super) gallery: Gallery,
    /// A pidfd for each child that minds a further command.
    pub(super) minders: Vec<OwnedFd>,
}

impl Supervisor {
    pub(super) fn run(mut self) -> io::Result<()> {
        let code = self.watch()?;
        let finished_at = Timestamp::now();
        let out_of_memory = code != 0 && self.entrance.cgroup.saw_oom_kill();
        let cause = if out_of_memory { ExitCause::OutOfMemory } else { ExitCause::Ended };
        // Without a PID namespace its children live on. If this fails, the engine tries again.
        let _ = self.entrance.cgroup.remove();
        self.gallery.make_room();
        STREAMS.into_iter().for_each(|stream| self.drain(stream));
        record::write(&self.folder.join(EXIT), &Exit { code, cause, finished_at })
    }

    /// Copies output, obeys orders, admits further commands and viewers, and returns the exit code.
    fn watch(&mut self) -> io::Result<i32> {
        let process = pidfd_open(self.pid, PidfdFlags::empty())?;
        self.outputs.iter().flatten().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        loop {
            let own = [process.as_fd(), self.orders.0.as_fd(), self.entrance.listener.as_fd()];
            let wanted = STREAMS.into_iter().filter(|stream| self.gallery.keeps_up(*stream));
            let outputs = wanted.filter_map(|stream| self.outputs[stream as usize].as_ref());
            let mut events: Vec<_> = (own.into_iter())
                .chain(outputs.map(AsFd::as_fd))
                .chain(self.minders.iter().map(AsFd::as_fd))
                .map(|each| PollFd::from_borrowed_fd(each, PollFlags::IN))
                .chain(self.gallery.events())
                .collect();
            retry_on_intr(|| poll(&mut events, None))?;
            if let Some((_, status)) = waitpid(Some(self.pid), WaitOptions::NOHANG)? {
                return Ok(exit_code(status));
            }
            while let Some(order) = self.orders.take() {
                let stop_signal = self.entrance.plan.process.stop_signal;
                self.signal(if order == Order::Stop { stop_signal } else { libc::SIGKILL });
            }
            self.minders.retain(is_running);
            let minder = self.entrance.admit(&process);
            self.minders.extend(minder.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()));
            self.gallery.attend();
            for stream in STREAMS {
                if self.gallery.keeps_up(stream) {
                    self.copy(stream);
                }
            }
        }
    }

    /// Moves one read's worth to the log and the viewers, and returns its size.
    fn copy(&mut self, stream: Stream) -> usize {
        let mut buffer = [0; 32 << 10];
        let output = &mut self.outputs[stream as usize];
        match output.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(0)) => *output = None,
            Some(Ok(count)) => {
                self.log.write(stream, &buffer[..count]);
                self.gallery.show(stream, &buffer[..count]);
                return count;
            }
            Some(Err(error)) if error.raw_os_error() == Some(libc::EIO) => *output = None,
            Some(Err(_)) | None => {}
        }
        0
    }

    /// Takes what the pipe holds now, and no more: a writer may have been passed to another pod.
    fn drain(&mut self, stream: Stream) {
        let pipe = self.outputs[stream as usize].as_ref();
        let held = |pipe| if isatty(pipe) { Ok(TERMINAL_BYTES) } else { ioctl_fionread(pipe) };
        let mut left = pipe.and_then(|pipe| held(pipe).ok()).unwrap_or(0);
        while left > 0 {
            match self.copy(stream) {
                0 => break,
                count => left = left.saturating_sub(count as u64),
            }
        }
        self.log.finish(stream);
    }

    #[allow(unsafe_code)]
    fn signal(&self, signal: libc::c_int) {
        // SAFETY: no memory is involved, and the id is the child's until it is waited for.
        unsafe { libc::kill(self.pid.as_raw_pid(), signal) };
    }
}

/// Reaps a child that has ended.
fn is_running(child: &OwnedFd) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    matches!(waitid(WaitId::PidFd(child.as_fd()), options), Ok(None))
}
