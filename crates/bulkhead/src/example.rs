//! The example: its objects, and its pod's program, which shows where its Secret is kept.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rustix::fs::{StatVfsMountFlags, statfs, statvfs};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal;

/// What `up --example` applies. It is in the binary, which may be all that someone has.
pub(crate) const MANIFESTS: &[u8] = include_bytes!("../../../examples/own-secret.yaml");

const TMPFS_MAGIC: u32 = 0x0102_1994;
const RAMFS_MAGIC: u32 = 0x8584_58f6;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file in a Secret's volume
    secret: PathBuf,
}

pub(crate) fn run(Arguments { secret }: &Arguments) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        // A container's first process gets no signal that it does not handle.
        let mut terminate = signal(SignalKind::terminate())?;
        let found = describe(secret);
        terminal::say(found.map_err(|error| anyhow!("cannot read {}: {error}", secret.display()))?);
        terminate.recv().await;
        terminal::say("Stopping.");
        Ok(())
    })
}

fn describe(secret: &Path) -> Result<String> {
    let length = fs::read(secret)?.len();
    let is_read_only = statvfs(secret)?.f_flag.contains(StatVfsMountFlags::RDONLY);
    let access = if is_read_only { "read-only" } else { "writable" };
    let file_system = match statfs(secret)?.f_type as u32 {
        TMPFS_MAGIC => "tmpfs".to_owned(),
        RAMFS_MAGIC => "ramfs".to_owned(),
        other => format!("file system of type {other:#x}"),
    };
    let path = secret.display();
    Ok(format!("I have my Secret: {length} bytes in {path}, on a {access} {file_system}."))
}
