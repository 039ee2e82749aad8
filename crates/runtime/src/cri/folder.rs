//! What the agent keeps for itself when another engine runs its containers.
//!
//! ```text
//! cri/socket.json   the engine that may have sandboxes of this folder
//! cri/guarded/      for each repository that a login was used on, the images that needed none
//! cri/pulled/       a file for each image that this agent fetched; its time is the last use
//! ```

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::host::layout::Layout;
use crate::host::{if_present, record};
use crate::images::Digest;
use crate::{Error, Result, Step};

const NAME: &str = "cri";
const SOCKET: &str = "socket.json";

#[derive(Clone)]
pub(super) struct Folder {
    path: PathBuf,
    socket: PathBuf,
    owner: String,
}

/// Refuses a data folder whose pods may still run under CRI, since each would then run twice.
pub(crate) fn check_unused(parent: &Path) -> Result<()> {
    check_socket(parent, None)
}

/// The socket of the engine that may have sandboxes of this data folder.
pub(crate) fn socket_in_use(parent: &Path) -> Result<Option<PathBuf>> {
    record::read(&parent.join(NAME).join(SOCKET)).step("read which runtime has the pods")
}

fn check_socket(parent: &Path, own: Option<&Path>) -> Result<()> {
    let (note, used) = (parent.join(NAME).join(SOCKET), socket_in_use(parent)?);
    let Some(other) = used.filter(|used| Some(&**used) != own) else { return Ok(()) };
    Err(Error::Unavailable(format!(
        "this node's pods may still run under another runtime: start it with --cri-endpoint {}, \
         and stop it with Ctrl-C before you change that; if that runtime is gone, delete {}",
        other.display(),
        note.display()
    )))
}

impl Folder {
    pub(super) fn open(parent: &Path, socket: &Path) -> Result<Self> {
        check_socket(parent, Some(socket))?;
        if Layout::has_sandboxes(parent) {
            return Err(Error::Unavailable(
                "this node's pods may still run under the built-in runtime: start it without \
                 --cri-endpoint, and stop it with Ctrl-C before you change that"
                    .to_owned(),
            ));
        }
        let make = || -> io::Result<Self> {
            DirBuilder::new().recursive(true).mode(0o700).create(parent.join(NAME))?;
            let path = parent.join(NAME).canonicalize()?;
            // By its path, so that a node whose folder was wiped still clears its old pods away.
            let name = Digest::of(path.as_os_str().as_encoded_bytes());
            let owner = format!("bulkhead-{}", &name.hex()[..16]);
            let folder = Self { path, socket: socket.to_owned(), owner };
            [folder.guarded(), folder.pulled()].iter().try_for_each(fs::create_dir_all)?;
            Ok(folder)
        };
        make().step(format!("prepare the folder {}", parent.display()))
    }

    /// Marks this folder's sandboxes and containers, and names their cgroup.
    pub(super) fn owner(&self) -> &str {
        &self.owner
    }

    pub(super) fn guarded(&self) -> PathBuf {
        self.path.join("guarded")
    }

    pub(super) fn pulled(&self) -> PathBuf {
        self.path.join("pulled")
    }

    /// Comes before each sandbox.
    pub(super) fn note_use(&self) -> io::Result<()> {
        let note = self.path.join(SOCKET);
        if note.exists() { Ok(()) } else { record::write(&note, &self.socket) }
    }

    /// Comes after the last sandbox.
    pub(super) fn release(&self) -> io::Result<()> {
        if_present(fs::remove_file(self.path.join(SOCKET))).map(drop)
    }
}
