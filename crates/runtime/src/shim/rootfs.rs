//! The mounts that a container is built from. They exist only in a namespace of the shim's own, so
//! no crash can leave one on the host.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};

use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_change, mount_move,
};
use rustix::process::chdir;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::Request;
use super::selinux::FileLabel;
use crate::host::ids::IdRange;
use crate::host::layout::container_file::UPPER;
use crate::host::layout::sandbox_file::{self, USER};
use crate::host::mount::Detached;

/// A folder that every user can reach, and whose contents nothing on the stage needs.
const IN_THE_OPEN: &str = "/dev/pts";

pub(super) struct Stage {
    host_namespace: File,
    bundle: PathBuf,
}

impl Stage {
    /// Changes the paths in `request` where the stage has things in other places than the host.
    #[allow(unsafe_code)]
    pub(super) fn enter(request: &mut Request, label: Option<&FileLabel>) -> io::Result<Self> {
        let host_namespace = File::open("/proc/self/ns/mnt")?;
        // SAFETY: the table of file descriptors is not among what is unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let mut stage = Self { host_namespace, bundle: request.folder.join("bundle") };
        fs::create_dir(&stage.bundle)?;
        mount("bundle", &stage.bundle, "tmpfs", MountFlags::NODEV, c"mode=711")?;
        let users =
            request.ids.map(|_| File::open(request.sandbox_folder.join(USER))).transpose()?;
        stage.stack(request, users.as_ref(), label)?;
        if let Some(users) = &users {
            stage.open_up(request, users)?;
        }
        // Libcontainer takes one path for all hierarchies, while our base differs among them.
        for hierarchy in &request.cgroup.hierarchies {
            if hierarchy.base != hierarchy.mount {
                mount_bind(&hierarchy.base, &hierarchy.mount)?;
            }
        }
        Ok(stage)
    }

    /// A folder in memory, for the runtime spec and libcontainer's state.
    pub(super) fn bundle(&self) -> &Path {
        &self.bundle
    }

    /// The image's layers under a writable one.
    pub(super) fn root(&self) -> PathBuf {
        self.bundle.join("root")
    }

    /// Goes back to the host's mounts, so as not to keep other pods' volumes alive.
    pub(super) fn leave(self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.host_namespace.as_fd(), Some(LinkNameSpaceType::Mount))?)
    }

    /// Folders are named by short links, because mount options hold only a page and give commas
    /// and colons a meaning.
    fn stack(
        &self,
        request: &Request,
        users: Option<&File>,
        label: Option<&FileLabel>,
    ) -> io::Result<()> {
        chdir(&self.bundle)?;
        for name in [UPPER, "work", "empty"] {
            fs::create_dir(request.folder.join(name))?;
            symlink(request.folder.join(name), name)?;
        }
        let owner = Some(IdRange::on_node(request.ids, 0));
        chown(UPPER, owner, owner)?;
        let mut lower = String::new();
        for (index, layer) in request.layers.iter().enumerate() {
            match users {
                Some(users) => {
                    with_owners_of(users, layer, 0)?.attach(index.to_string().as_ref())?
                }
                None => symlink(layer, index.to_string())?,
            }
            lower += &format!("{index}:");
        }
        let lower = lower.strip_suffix(':').unwrap_or("empty");
        // A writable layer is never used after a reboot, so syncing it would buy nothing.
        let mut options =
            format!("lowerdir={lower},upperdir={UPPER},workdir=work,index=off,volatile");
        options += &FileLabel::suffix(label);
        fs::create_dir("root")?;
        mount("overlay", "root", "overlay", MountFlags::NODEV, CString::new(options)?.as_c_str())?;
        Ok(chdir("/")?)
    }

    /// Libcontainer sets a container up as the root of the pod's own users, who cannot enter the
    /// data folder. So all that it needs is gathered in the bundle, and that is moved out.
    fn open_up(&mut self, request: &mut Request, users: &File) -> io::Result<()> {
        let open = Path::new(IN_THE_OPEN);
        for (index, volume) in request.spec.mounts.iter_mut().enumerate() {
            // Flags that are set out here are locked for the pod, whatever its capabilities.
            let flags = if volume.read_only { libc::MOUNT_ATTR_RDONLY } else { 0 };
            let name = format!("volume-{index}");
            with_owners_of(users, &volume.source, flags)?.attach(&self.bundle.join(&name))?;
            volume.source = open.join(name);
        }
        for name in sandbox_file::ALL {
            let path = request.sandbox_folder.join(name);
            if path.exists() {
                Detached::copy_of(&path)?.attach(&self.bundle.join(name))?;
            }
        }
        mount_move(&self.bundle, open)?;
        (self.bundle, request.sandbox_folder) = (open.to_owned(), open.to_owned());
        Ok(())
    }
}

/// A view of `source` in which each file belongs to the pod's user of the same number.
fn with_owners_of(users: &File, source: &Path, flags: u64) -> io::Result<Detached> {
    let view = Detached::copy_of(source)?;
    view.change(flags, 0, Some(users)).map_err(|error| {
        io::Error::other(format!(
            "{source:?} cannot be shown to a pod with its own users ({error}): that takes Linux \
             6.4 or newer, and a file system with id-mapped mounts"
        ))
    })?;
    Ok(view)
}
