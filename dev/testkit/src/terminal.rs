//! A program on a pseudo-terminal, as a person would run it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::wait;

/// Dropping it kills the program.
pub struct Terminal {
    control: File,
    child: Child,
    screen: Vec<u8>,
}

impl Terminal {
    /// Starts `command` on a terminal of this size.
    pub fn spawn(mut command: Command, rows: u16, columns: u16) -> Self {
        let (control, theirs) = open().expect("a pseudo-terminal");
        set_size(&control, rows, columns);
        let copy = || theirs.try_clone().expect("a spare descriptor");
        let child = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn();
        Self { control, child: child.expect("the program starts"), screen: Vec::new() }
    }

    /// Presses keys.
    pub fn type_in(&mut self, keys: &str) {
        self.control.write_all(keys.as_bytes()).expect("the terminal takes input");
    }

    /// Changes the window, and tells the program.
    pub fn resize(&mut self, rows: u16, columns: u16) {
        set_size(&self.control, rows, columns);
        kill_process(Pid::from_child(&self.child), Signal::WINCH).expect("it is our child");
    }

    /// Waits until `text` has been shown.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait::until(&format!("the terminal to show {text:?}"), || self.screen().contains(text));
    }

    /// Waits for the program's end, and gives its exit status.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let status = wait::until_some("the program to end", || {
            self.screen();
            self.child.try_wait().expect("it is our child")
        });
        status.code()
    }

    fn screen(&mut self) -> String {
        // This ends in an error once there is no more for now.
        let _ = self.control.read_to_end(&mut self.screen);
        String::from_utf8_lossy(&self.screen).into_owned()
    }
}

impl Drop for Terminal {
    #[allow(clippy::print_stderr)]
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("the terminal showed:\n{}", self.screen());
        }
    }
}

#[allow(unsafe_code)]
fn open() -> io::Result<(File, OwnedFd)> {
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let control = File::options().read(true).write(true).custom_flags(flags).open("/dev/ptmx")?;
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: both calls take an open descriptor, and the second returns a new one.
    unsafe {
        libc::unlockpt(control.as_raw_fd());
        match libc::ioctl(control.as_raw_fd(), libc::TIOCGPTPEER, flags) {
            -1 => Err(io::Error::last_os_error()),
            theirs => Ok((control, OwnedFd::from_raw_fd(theirs))),
        }
    }
}

fn set_size(terminal: &File, rows: u16, columns: u16) {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(terminal, size).expect("it is a terminal");
}
