//! Termination messages: what a container says about its own end.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{Container, VolumeMount};
use runtime::logs::Options;

use crate::agent::Agent;
use crate::folder::{PodFolder, replace_file};
use crate::pod::Pod;

// Stock's limits, which keep a status small.
const CONTAINER_BYTES: usize = 4096;
const POD_BYTES: usize = 12 << 10;
const LOG_BYTES: usize = 2048;
const LOG_LINES: u64 = 80;

/// Where the container finds the file. It gets none where that would take a mount point on the
/// host, or in a volume that is read-only.
pub(super) fn destination(pod: &Pod, container: &Container) -> Option<PathBuf> {
    let path = container.termination_message_path.as_ref().filter(|path| !path.is_empty())?;
    let path = Path::new("/").join(path);
    let is_in_the_way = |mount: &VolumeMount| {
        let mut volumes = pod.spec.volumes.iter().flatten();
        let is_scratch = volumes.any(|each| each.name == mount.name && each.empty_dir.is_some());
        let around = Path::new("/").join(&mount.mount_path);
        path.starts_with(&around)
            && (path == around || !is_scratch || mount.read_only == Some(true))
    };
    (!container.volume_mounts.iter().flatten().any(is_in_the_way)).then_some(path)
}

/// Makes an empty file that any user of the container can write.
pub(super) fn reset(file: &Path) -> io::Result<()> {
    replace_file(file, b"")?;
    fs::set_permissions(file, Permissions::from_mode(0o666))
}

/// The message of a run that has ended with `code`.
pub(crate) async fn read(
    agent: &Agent,
    folder: &PodFolder,
    pod: &Pod,
    name: &str,
    attempt: u32,
    code: i32,
) -> Option<String> {
    let room = CONTAINER_BYTES.min(POD_BYTES / pod.containers().count().max(1));
    let file = folder.termination_message(name).ok()?;
    let mut message = folder.work(move |_| end_of_file(&file, room)).await.unwrap_or_default();
    let policy = pod.container(name)?.termination_message_policy.as_deref();
    if message.is_empty() && code != 0 && policy == Some("FallbackToLogsOnError") {
        let log = agent.logs.file(pod, name, attempt).ok()?;
        message = end_of_log(log, room.min(LOG_BYTES)).await.ok()?;
    }
    // Bytes that are not text grow as they are replaced.
    let text = String::from_utf8_lossy(&message);
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(room))..];
    (!text.is_empty()).then(|| text.to_owned())
}

fn end_of_file(path: &Path, bytes: usize) -> io::Result<Vec<u8>> {
    let (mut file, mut end) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes as u64)))?;
    file.take(bytes as u64).read_to_end(&mut end)?;
    Ok(end)
}

async fn end_of_log(path: PathBuf, bytes: usize) -> io::Result<Vec<u8>> {
    let options = Options { tail_lines: Some(LOG_LINES), ..Options::default() };
    let mut chunks = runtime::logs::read(path, options, async {}).await?;
    let mut end = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        end.extend_from_slice(&chunk);
        end.drain(..end.len().saturating_sub(bytes));
    }
    Ok(end)
}
