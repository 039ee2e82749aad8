//! The containers' logs, laid out as log shippers expect them.
//!
//! ```text
//! pods/NAMESPACE_POD_UID/CONTAINER/RUN.log
//! containers/POD_NAMESPACE_CONTAINER-ID.log   a link to that
//! ```
//!
//! Other nodes on the machine may share the folder, so only a pod's own entries are ever touched.
//! A copy of a data folder has the same pods, so a pod's folder is marked by the last to run it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use objects::names;
use runtime::{ContainerId, remove_tree};
use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};

use crate::Error;
use crate::folder::{absent_is_fine, child, entries, try_all};
use crate::pod::Pod;

const LONGEST_FILE_NAME: usize = 255;
/// An extended attribute, which log shippers do not see.
const MARK: &str = "trusted.bulkhead.node";

/// The folder that holds `pods` and `containers`.
#[derive(Clone, Debug)]
pub struct Logs {
    pods: PathBuf,
    links: PathBuf,
}

impl Logs {
    /// Makes the folders if need be.
    pub fn open(root: &Path) -> Result<Self, Error> {
        let make = |name| {
            let folder = root.join(name);
            let made = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
            made.map_err(|cause| Error::Logs { path: folder, cause })
        };
        Ok(Self { pods: make("pods")?, links: make("containers")? })
    }

    /// As [`open`](Self::open), but makes nothing.
    pub(crate) fn find(root: &Path) -> Option<Self> {
        let pods = root.join("pods").canonicalize().ok()?;
        Some(Self { pods, links: root.join("containers") })
    }

    /// Where all the logs of a container are.
    pub fn folder(&self, pod: &Pod, container: &str) -> io::Result<PathBuf> {
        child(&self.of_pod(pod)?, container)
    }

    pub(crate) fn of_pod(&self, pod: &Pod) -> io::Result<PathBuf> {
        let name = file_name(&format!("{}_", pod.namespace()), pod, &format!("_{}", pod.uid()))?;
        Ok(self.pods.join(name))
    }

    pub(crate) fn file(&self, pod: &Pod, container: &str, attempt: u32) -> io::Result<PathBuf> {
        Ok(self.folder(pod, container)?.join(format!("{attempt}.log")))
    }

    /// Links to the log of a run.
    pub fn link(
        &self,
        pod: &Pod,
        container: &str,
        attempt: u32,
        id: &ContainerId,
    ) -> io::Result<()> {
        let log = self.file(pod, container, attempt)?;
        // Shippers pass over a name whose id is not 64 digits long.
        let rest = format!("_{}_{container}-{:0<64}.log", pod.namespace(), id.0);
        let link = self.links.join(file_name("", pod, &rest)?);
        absent_is_fine(fs::remove_file(&link))?;
        symlink(log, link)
    }

    /// Removes the log of one run, with its link.
    pub(crate) fn remove_file(&self, log: &Path) -> io::Result<()> {
        self.unlink(log).and(runtime::logs::remove(log))
    }

    /// Removes all that a pod has logged.
    pub fn remove(&self, uid: &str) -> io::Result<()> {
        let folders = self.folders_of(uid)?;
        try_all(folders.iter().map(|folder| self.unlink(folder).and(remove_tree(folder))))
    }

    /// Marks a pod's logs as one data folder's, where the file system can.
    pub(crate) fn claim(&self, uid: &str, mark: &str) {
        for folder in self.folders_of(uid).unwrap_or_default() {
            let _ = lsetxattr(folder, MARK, mark.as_bytes(), XattrFlags::empty());
        }
    }

    /// Whether a pod's logs have been [claimed](Self::claim) with another mark.
    pub(crate) fn is_anothers(&self, uid: &str, mark: &str) -> bool {
        self.folders_of(uid).unwrap_or_default().iter().any(|folder| {
            let mut found = [0; 64];
            lgetxattr(folder, MARK, &mut found).is_ok_and(|end| found[..end] != *mark.as_bytes())
        })
    }

    fn folders_of(&self, uid: &str) -> io::Result<Vec<PathBuf>> {
        let ending = format!("_{uid}");
        let mut folders = entries(&self.pods)?;
        folders.retain(|folder| folder.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()));
        Ok(folders)
    }

    fn unlink(&self, within: &Path) -> io::Result<()> {
        let mut links = entries(&self.links)?;
        links.retain(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(within)));
        try_all(links.iter().map(|link| absent_is_fine(fs::remove_file(link))))
    }
}

/// The pod's name between two texts, cut short if the whole would be too long.
fn file_name(before: &str, pod: &Pod, after: &str) -> io::Result<String> {
    let name = pod.name();
    let checked = names::dns_subdomain(name).and(names::dns_label(pod.namespace()));
    if checked.is_err() || after.contains('/') {
        return Err(io::Error::other(format!("the pod {name:?} cannot name a log")));
    }
    let room = LONGEST_FILE_NAME.saturating_sub(before.len() + after.len());
    Ok(format!("{before}{}{after}", name[..name.len().min(room)].trim_end_matches(['-', '.'])))
}
