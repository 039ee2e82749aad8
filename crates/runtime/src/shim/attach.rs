//! Shares a container's streams with those who attach.
//!
//! Each viewer gets pipes of its own, to which the shim copies what it logs. Input does not pass
//! through the shim: a viewer is handed the container's own. A viewer that falls behind holds the
//! container's output up, and loses none.

use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;

use rustix::event::{PollFd, PollFlags};
use rustix::io::ioctl_fionbio;
use rustix::pipe::fcntl_setpipe_size;

use crate::Console;
use crate::host::handover::{self, Caller, TAKES_INPUT};
use crate::host::layout::container_file::ATTACH;
use crate::logs::Stream;

const MOST_VIEWERS: usize = 32;

/// The largest pipe that needs no capability.
const LARGEST_PIPE: usize = 1 << 20;

pub(super) struct Gallery {
    listener: UnixListener,
    console: Console,
    /// The writing end of the container's input, or its terminal. Holding it keeps that open.
    pub(super) input: Option<OwnedFd>,
    viewers: Vec<Viewer>,
}

struct Viewer {
    caller: Caller,
    /// By [`Stream`].
    feeds: [Feed; 2],
}

struct Feed {
    pipe: PipeWriter,
    /// What did not fit in the pipe.
    backlog: Vec<u8>,
}

impl Gallery {
    pub(super) fn open(container: &Path, mut console: Console) -> io::Result<Self> {
        console.stdin_once &= !console.terminal;
        let listener = handover::listen(container, ATTACH)?;
        Ok(Self { listener, console, input: None, viewers: Vec::new() })
    }

    /// What calls for [`attend`](Self::attend).
    pub(super) fn events(&self) -> impl Iterator<Item = PollFd<'_>> {
        let callers = self.viewers.iter().map(|it| PollFd::new(&it.caller.0, PollFlags::IN));
        let behind = self.viewers.iter().flat_map(|it| &it.feeds).filter(|it| it.is_behind());
        (callers.chain(behind.map(|feed| PollFd::new(&feed.pipe, PollFlags::OUT))))
            .chain([PollFd::new(&self.listener, PollFlags::IN)])
    }

    /// Hears the viewers, lets them catch up, and admits one that is waiting.
    pub(super) fn attend(&mut self) {
        self.viewers.retain(|viewer| match handover::receive(&viewer.caller.0) {
            Ok((word, _)) => {
                self.input.take_if(|_| word == TAKES_INPUT && self.console.stdin_once);
                true
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        });
        self.feeds().for_each(Feed::catch_up);
        if let Ok((connection, _)) = self.listener.accept() {
            let _ = self.admit(Caller(connection));
        }
    }

    pub(super) fn keeps_up(&self, stream: Stream) -> bool {
        !self.viewers.iter().any(|viewer| viewer.feeds[stream as usize].is_behind())
    }

    pub(super) fn show(&mut self, stream: Stream, output: &[u8]) {
        for feed in self.viewers.iter_mut().map(|viewer| &mut viewer.feeds[stream as usize]) {
            feed.backlog.extend_from_slice(output);
            feed.catch_up();
        }
    }

    /// Lets the pipes take a container's last output, since its end must wait for no viewer.
    pub(super) fn make_room(&mut self) {
        for feed in self.feeds() {
            let _ = fcntl_setpipe_size(&feed.pipe, LARGEST_PIPE);
            feed.catch_up();
        }
    }

    fn feeds(&mut self) -> impl Iterator<Item = &mut Feed> {
        self.viewers.iter_mut().flat_map(|viewer| &mut viewer.feeds)
    }

    fn admit(&mut self, caller: Caller) -> io::Result<()> {
        if self.viewers.len() == MOST_VIEWERS {
            return caller.failed(&format!("{MOST_VIEWERS} others are attached to the container"));
        }
        let (output, errors) = (Feed::new()?, Feed::new()?);
        let mut streams = vec![output.1, errors.1];
        streams.extend(self.input.as_ref().map(OwnedFd::try_clone).transpose()?);
        caller.attached(self.console, streams)?;
        self.viewers.push(Viewer { caller, feeds: [output.0, errors.0] });
        Ok(())
    }
}

impl Feed {
    /// With the viewer's end.
    fn new() -> io::Result<(Self, OwnedFd)> {
        let (theirs, pipe) = io::pipe()?;
        ioctl_fionbio(&pipe, true)?;
        Ok((Self { pipe, backlog: Vec::new() }, theirs.into()))
    }

    fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn catch_up(&mut self) {
        while self.is_behind() {
            match self.pipe.write(&self.backlog) {
                Ok(count) => drop(self.backlog.drain(..count)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // The viewer does not want this stream.
                Err(_) => self.backlog.clear(),
            }
        }
    }
}
