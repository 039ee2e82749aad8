//! The standard streams of a container's own command.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;

use super::attach::Gallery;
use crate::Console;
use crate::host::handover;

/// The shim's ends.
pub(super) enum Stdio {
    Pipes {
        input: Option<OwnedFd>,
        outputs: [PipeReader; 2],
    },
    /// A terminal must come from the container's own `/dev/pts`, so it arrives on this socket.
    Terminal(UnixStream),
}

impl Stdio {
    /// Also gives the three that the container starts with, and where it is to send its terminal.
    pub(super) fn new(
        console: Console,
        owner: u32,
    ) -> io::Result<(Self, [OwnedFd; 3], Option<UnixStream>)> {
        let nothing = || File::open("/dev/null").map(OwnedFd::from);
        if console.terminal {
            let (ours, courier) = UnixStream::pair()?;
            return Ok((Self::Terminal(ours), [nothing()?, nothing()?, nothing()?], Some(courier)));
        }
        // Programs reopen these as /dev/stdout and the like.
        let pipe = || io::pipe().and_then(|ends| fchown(&ends.0, Some(owner), None).map(|()| ends));
        let (their_input, input) = match console.stdin {
            true => pipe().map(|(theirs, ours)| (theirs.into(), Some(ours.into())))?,
            false => (nothing()?, None),
        };
        let (output, errors) = (pipe()?, pipe()?);
        let theirs = [their_input, output.1.into(), errors.1.into()];
        Ok((Self::Pipes { input, outputs: [output.0, errors.0] }, theirs, None))
    }

    /// Once the command runs, gives its input to the gallery and returns its outputs.
    pub(super) fn share_with(self, gallery: &mut Gallery) -> io::Result<[Option<PipeReader>; 2]> {
        match self {
            Self::Pipes { input, outputs } => {
                gallery.input = input;
                Ok(outputs.map(Some))
            }
            Self::Terminal(socket) => {
                let ends = <[OwnedFd; 2]>::try_from(handover::receive(socket)?.1);
                let [control, theirs] = ends.map_err(|_| io::Error::other("an end is missing"))?;
                // A terminal that nobody has open cannot be waited on, yet may be opened again.
                std::mem::forget(theirs);
                gallery.input = Some(control.try_clone()?);
                Ok([Some(control.into()), None])
            }
        }
    }
}
