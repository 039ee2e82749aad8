//! Volumes whose contents are not the agent's business: emptyDir and hostPath.

use std::fs::{self, DirBuilder, File, FileType, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Component, Path};

use k8s_openapi::api::core::v1::{EmptyDirVolumeSource, HostPathVolumeSource};

use super::mount;
use crate::container::resources;
use crate::pod::Pod;

/// The pod's emptyDirs that are not in memory, by name.
pub(crate) fn on_disk(pod: &Pod) -> impl Iterator<Item = (&str, &EmptyDirVolumeSource)> {
    let volumes = pod.spec.volumes.iter().flatten();
    let scratch =
        volumes.filter_map(|volume| Some((volume.name.as_str(), volume.empty_dir.as_ref()?)));
    scratch.filter(|(_, source)| !is_in_memory(source))
}

fn is_in_memory(source: &EmptyDirVolumeSource) -> bool {
    source.medium.as_deref() == Some("Memory")
}

/// Makes an emptyDir at `path`, keeping whatever an earlier run of the pod left there.
pub fn empty_dir(path: &Path, source: &EmptyDirVolumeSource, group: Option<u32>) -> io::Result<()> {
    if is_in_memory(source) {
        let limit = source.size_limit.as_ref().map(resources::whole).transpose();
        mount::scratch(path, limit.map_err(io::Error::other)?)?;
    } else {
        fs::create_dir_all(path)?;
    }
    chown(path, None, group)?;
    fs::set_permissions(path, Permissions::from_mode(group.map_or(0o777, |_| 0o2777)))
}

/// Checks that a hostPath is what its type says, making it first if the type asks for that.
pub fn host_path(source: &HostPathVolumeSource) -> io::Result<()> {
    let path = Path::new(&source.path);
    let failure = |problem: String| io::Error::other(format!("the host path {path:?} {problem}"));
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err(failure("must be absolute, without \"..\"".into()));
    }
    let kind = source.type_.as_deref().unwrap_or_default();
    let made = match kind {
        _ if path.exists() => Ok(()),
        "" | "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(path),
        "FileOrCreate" => {
            File::options().append(true).create(true).mode(0o644).open(path).map(drop)
        }
        _ => Ok(()),
    };
    made.map_err(|error| failure(format!("cannot be made: {error}")))?;
    let found = path.metadata().map_err(|error| failure(format!("cannot be read: {error}")))?;
    let is_right: fn(&FileType) -> bool = match kind {
        "" => |_| true,
        "Directory" | "DirectoryOrCreate" => FileType::is_dir,
        "File" | "FileOrCreate" => FileType::is_file,
        "Socket" => FileType::is_socket,
        "CharDevice" => FileType::is_char_device,
        "BlockDevice" => FileType::is_block_device,
        _ => |_| false,
    };
    if is_right(&found.file_type()) {
        Ok(())
    } else {
        Err(failure(format!("is not of type {kind}")))
    }
}
