//! The engine's side of starting a shim.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::{Job, Reply};
use crate::host::blocking;
use crate::host::layout::Layout;
use crate::host::program::{Program, seal};
use crate::host::root::path_of;
use crate::{Error, Result, Step};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A program and arguments that lead to [`main`](super::main).
#[derive(Clone, Debug)]
pub struct Command {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Command {
    /// The running binary, with these arguments.
    pub fn own_binary(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(Program::RUNNING, arguments)
    }

    /// Another binary, which is copied before it is run.
    pub fn new(
        program: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self { program: program.into(), arguments: arguments.into_iter().map(Into::into).collect() }
    }
}

pub(crate) struct Launcher {
    command: Command,
    layout: Layout,
    sealed: OnceCell<File>,
}

impl Launcher {
    pub(crate) fn new(command: Command, layout: Layout) -> Self {
        Self { command, layout, sealed: OnceCell::new() }
    }

    /// Returns the id of the process that the job is about, once that is running.
    pub(crate) async fn launch(&self, job: &Job) -> Result<i32> {
        let request = serde_json::to_vec(job).step("describe the container")?;
        let mut shim = self.spawn().await.step("start the container's shim")?;
        let error = match timeout(START_TIMEOUT, exchange(&mut shim, &request)).await {
            Ok(Ok(Reply::Started { pid })) => {
                tokio::spawn(async move { shim.wait().await });
                return Ok(pid);
            }
            Ok(Ok(Reply::InvalidSpec(reason))) => Error::InvalidSpec(reason),
            Ok(Ok(Reply::Failed(reason))) => Error::Start(reason),
            Ok(Err(error)) => Error::Start(format!("its shim ended without an answer: {error}")),
            Err(_) => Error::Start("its shim did not answer within two minutes".to_owned()),
        };
        shim.kill().await.step("end the container's shim")?;
        Err(error)
    }

    async fn spawn(&self) -> io::Result<Child> {
        let (program, layout) = (self.command.program.clone(), self.layout.clone());
        let prepare = move || seal(&Program::open(&program)?.install(&layout)?);
        let sealed = self.sealed.get_or_try_init(|| blocking(prepare)).await?;
        let mut command = tokio::process::Command::new(path_of(sealed));
        command.arg0("bulkhead").args(&self.command.arguments).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        for _ in 0..100 {
            match command.spawn() {
                // A child forked while the copy was being written has it open until it executes.
                Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                    sleep(Duration::from_millis(10)).await;
                }
                spawned => return spawned,
            }
        }
        command.spawn()
    }
}

async fn exchange(shim: &mut Child, request: &[u8]) -> io::Result<Reply> {
    let (mut input, mut output) =
        shim.stdin.take().zip(shim.stdout.take()).expect("both were asked to be pipes");
    input.write_all(request).await?;
    drop(input);
    let mut reply = Vec::new();
    output.read_to_end(&mut reply).await?;
    Ok(serde_json::from_slice(&reply)?)
}
