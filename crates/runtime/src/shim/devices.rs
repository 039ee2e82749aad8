//! The container's `/dev`, which must stay the folder that the shim made.
//!
//! Libcontainer fills it by path while the host's files are still in view. A link in its place
//! would have it create and delete files on the host. Such a link can come from the image, or from
//! a volume whose mount path leads, through other links, to the container's root.
//!
//! Links in volumes can change at any moment, so no check beforehand would do. Instead `/dev` holds
//! a witness, a folder whose name the pod cannot know, and the last mount fails unless it is there.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::{MountFlags, mount};

use super::Request;
use super::selinux::FileLabel;
use crate::host::ids::IdRange;
use crate::host::if_present;

/// A folder that can be reached only for as long as nothing covers `/dev`.
pub(super) struct Witness {
    name: String,
    /// Where it is, seen from the stage.
    pub(super) source: PathBuf,
}

impl Witness {
    /// Mounts an empty `/dev` in `root`, whatever the image has there, and puts the witness in it.
    pub(super) fn in_new_dev(
        root: &Path,
        request: &Request,
        label: Option<&FileLabel>,
    ) -> io::Result<Self> {
        let dev = root.join("dev");
        if !dev.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            if_present(fs::remove_file(&dev))?;
            fs::create_dir(&dev)?;
        }
        let flags = MountFlags::NOSUID | MountFlags::STRICTATIME;
        let (owner, label) = (IdRange::on_node(request.ids, 0), FileLabel::suffix(label));
        let options = CString::new(format!("mode=755,size=64m,uid={owner},gid={owner}{label}"))?;
        mount("tmpfs", &dev, "tmpfs", flags, options.as_c_str())?;
        let name = format!(".witness-{}", request.container.id);
        let source = dev.join(&name);
        fs::create_dir(&source)?;
        Ok(Self { name, source })
    }

    /// Where it is, seen from the container.
    pub(super) fn destination(&self) -> PathBuf {
        Path::new("/dev").join(&self.name)
    }

    /// Whether an error of libcontainer's is about the witness.
    pub(super) fn is_named_in(&self, error: &str) -> bool {
        error.contains(&self.name)
    }

    /// Removing the folder also undoes the container's mount of it.
    pub(super) fn dismiss(&self) -> io::Result<()> {
        fs::remove_dir(&self.source)
    }
}
