//! Running part of a test in a process of its own, by executing the test binary again.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, thread};

const FOLDER: &str = "STORE_TEST_CHILD_FOLDER";
const REPORT: &str = "report: ";

/// In the child, the folder that the parent gave it.
pub(crate) fn folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

/// In the child, tells the parent a number.
pub(crate) fn report(number: u64) {
    println!("\n{REPORT}{number}");
}

/// The calling test, running again with [`folder`] set. It is killed when dropped.
pub(crate) struct Child(process::Child);

impl Child {
    pub(crate) fn start(folder: &Path) -> Self {
        // With the signal ignored, a write past the file size limit fails instead of killing.
        let child = Command::new("/bin/sh")
            .args(["-c", r#"trap "" XFSZ; exec "$0" "$@""#])
            .arg(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env(FOLDER, folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Self(child.unwrap())
    }

    pub(crate) fn reports(&mut self) -> impl Iterator<Item = u64> + use<> {
        let lines = BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.filter_map(|line| line.strip_prefix(REPORT)?.parse().ok())
    }

    /// The child's standard input, which is otherwise closed when the child ends.
    pub(crate) fn input(&mut self) -> process::ChildStdin {
        self.0.stdin.take().unwrap()
    }

    /// Sends SIGKILL, and waits for it to take effect.
    pub(crate) fn kill(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }

    /// Waits for the child to pass, and returns the last thing that it reported.
    pub(crate) fn finish(mut self) -> u64 {
        let last = self.reports().last();
        assert!(self.0.wait().unwrap().success(), "the child failed");
        last.expect("the child reported nothing")
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
