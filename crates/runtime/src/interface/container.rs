use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ImageId, Labels, SandboxId, Security};

/// Names a container, which is one run of a command. Chosen by the engine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContainerId(pub String);

impl fmt::Display for ContainerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// What to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContainerSpec {
    /// The container's name within its pod.
    pub name: String,
    /// How many runs of this name came before.
    pub attempt: u32,
    pub labels: Labels,
    pub image: ImageId,
    /// Unless empty, replaces the image's entrypoint and drops the image's arguments.
    pub command: Vec<String>,
    /// Unless empty, replaces the image's arguments. Like `command`, never written to disk.
    pub args: Vec<String>,
    /// What errors call the first word of `command`, or else of `args`. The word itself may have
    /// been expanded from a Secret.
    pub first_word_as_written: Option<String>,
    /// Added to the image's; the last of a name wins. Never written to disk.
    pub env: Vec<Variable>,
    pub working_dir: Option<PathBuf>,
    pub mounts: Vec<Mount>,
    pub security: Security,
    pub resources: Resources,
    pub log: LogFile,
    pub console: Console,
}

impl ContainerSpec {
    /// Runs the image's own command with every default.
    pub fn new(name: impl Into<String>, image: ImageId, log_path: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            attempt: 0,
            labels: Labels::new(),
            image,
            command: Vec::new(),
            args: Vec::new(),
            first_word_as_written: None,
            env: Vec::new(),
            working_dir: None,
            mounts: Vec::new(),
            security: Security::default(),
            resources: Resources::default(),
            log: LogFile { path: log_path.into(), max_bytes: 10 << 20, max_files: 5 },
            console: Console::default(),
        }
    }
}

/// What a container's command offers to those who attach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Console {
    /// Its input stays open. Otherwise that is empty.
    pub stdin: bool,
    /// Its input ends with that of the first to take it, unless it is a terminal.
    pub stdin_once: bool,
    /// It runs on a terminal, whose output all counts as standard output.
    pub terminal: bool,
}

/// An environment variable. Its value may be secret, so `Debug` leaves it out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl fmt::Debug for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Variable").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A file or folder of the host, shown inside the container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub destination: PathBuf,
    pub read_only: bool,
    /// It belongs to the pod alone, so its files may be given the container's SELinux label.
    pub relabel: bool,
}

/// What a container, or a pod as a whole, may consume. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub memory_limit_bytes: Option<u64>,
    pub cpu_limit_millis: Option<u64>,
    /// Its share of the processors when they are contended.
    pub cpu_request_millis: Option<u64>,
    pub pids_limit: Option<u64>,
}

/// Where a container's output goes, in the CRI log format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFile {
    /// Absolute. Its folder is made if need be, and is the caller's to remove.
    pub path: PathBuf,
    /// The size at which the file is set aside as `path.1`, then `path.2`, and so on.
    pub max_bytes: u64,
    /// How many files are kept, the current one included.
    pub max_files: u32,
}

/// A container as it is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    pub id: ContainerId,
    pub sandbox: SandboxId,
    pub name: String,
    pub attempt: u32,
    pub labels: Labels,
    pub image: ImageId,
    pub log_path: PathBuf,
    pub started_at: Timestamp,
    /// `None` while it runs.
    pub exit: Option<Exit>,
}

/// How a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// The command's exit status, or 128 plus the signal that ended it.
    pub code: i32,
    pub cause: ExitCause,
    pub finished_at: Timestamp,
}

/// Why a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitCause {
    /// It exited, or a signal ended it.
    Ended,
    /// The kernel killed it at its memory limit.
    OutOfMemory,
    /// Nobody saw it end, as when the machine restarted. The code is 255.
    Lost,
}
