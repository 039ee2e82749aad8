//! A program in the background, whose output a test can wait on.

use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::Duration;

pub use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use crate::wait;

/// How much of each output is shown when a test fails.
const LINES_SHOWN: usize = 80;

/// A child process. Dropping it kills it, and prints its output if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a program that has ended left behind.
#[derive(Clone, Debug)]
pub struct Finished {
    /// Its exit status, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Process {
    /// Starts `command`, keeping its standard output and standard error.
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let reopen = |file: &NamedTempFile| file.reopen().expect("the file was just made");
        let name = format!("{command:?}");
        let child = command.stdout(reopen(&stdout)).stderr(reopen(&stderr)).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, stdout, stderr }
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the process is our child")
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            rustix::process::kill_process(self.pid(), signal).expect("the process is our child");
        }
    }

    /// Waits for `probe` to have an answer. Fails the test at once if the process ends first.
    #[track_caller]
    pub fn wait_until<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        wait::until_some(what, || {
            let status = self.status();
            let answer = probe(self);
            if let (Some(status), None) = (status, &answer) {
                panic!("the process ended ({status}) while the test waited for {what}");
            }
            answer
        })
    }

    /// Waits for a whole line, of either output, that contains `text`.
    #[track_caller]
    pub fn wait_for_line(&mut self, text: &str) -> String {
        self.wait_until(&format!("a line with {text:?}"), |process| {
            let outputs = [process.stdout(), process.stderr()];
            let lines = outputs.iter().flat_map(|output| output.split_inclusive('\n'));
            let mut whole = lines.filter_map(|line| line.strip_suffix('\n'));
            whole.find(|line| line.contains(text)).map(str::to_owned)
        })
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        let status = wait::until_some(&format!("{} to end", self.name), || self.status());
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Its resident memory, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        let status = status.expect("the process is running");
        let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = field.and_then(|field| field.trim_end_matches("kB").trim().parse().ok());
        1024 * kibibytes.unwrap_or(0)
    }

    /// The processor time that it has used, in the kernel and outside.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()));
        let stat = stat.expect("the process is running");
        // The times are the 14th and 15th fields. The second, in brackets, may hold spaces.
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let ticks: u64 =
            fields.skip(11).take(2).filter_map(|field| field.parse::<u64>().ok()).sum();
        Duration::from_millis(1000 * ticks / rustix::param::clock_ticks_per_second())
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    #[expect(clippy::print_stderr, reason = "the test harness shows it with the failure")]
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let [stdout, stderr] = [self.stdout(), self.stderr()].map(|output| tail(&output));
            eprintln!("--- {}\n{stdout}\n--- its standard error\n{stderr}", self.name);
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned()
}

fn tail(output: &str) -> String {
    let lines: Vec<_> = output.lines().collect();
    lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
}
