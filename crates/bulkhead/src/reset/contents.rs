//! Which of a data folder's entries Bulkhead made. It goes by their names, and follows no link.

use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    File,
    Link,
    /// A folder that goes with all that is in it.
    Tree,
    /// A folder in which others may have put things. It goes once it is empty.
    Folder,
}

/// In the order of their removal. Those by which a folder is recognised come last, so that a reset
/// that is cut short can be run again. `0` stands for any number, and a final `*` for any rest.
const MADE: &[(&str, Shape)] = &[
    ("node/runtime", Shape::Tree),
    ("node/network", Shape::Tree),
    ("node/pods", Shape::Tree),
    ("node/volumes", Shape::Tree),
    ("node/places.json", Shape::File),
    ("node/places.json.new", Shape::File),
    ("node/format", Shape::File),
    ("node/format.new", Shape::File),
    ("node/lock", Shape::File),
    ("node", Shape::Folder),
    ("pki/kubelet-client-current.pem", Shape::Link),
    ("pki/kubelet-server-current.pem", Shape::Link),
    ("pki/kubelet-client-0-0-0-0-0-0.pem", Shape::File),
    ("pki/kubelet-server-0-0-0-0-0-0.pem", Shape::File),
    ("pki/enrolment", Shape::File),
    ("pki", Shape::Folder),
    ("kubelet-ca.crt", Shape::File),
    ("kubelet.yaml", Shape::File),
    ("audit/audit.log", Shape::File),
    ("audit/audit.log.0", Shape::File),
    ("audit/overflow.log", Shape::File),
    ("audit/overflow.log.0", Shape::File),
    ("audit", Shape::Folder),
    ("replaced-0T0.0Z", Shape::Tree),
    ("store/store.db", Shape::File),
    ("store/store.db-wal", Shape::File),
    ("store/format-0.db", Shape::File),
    ("store/draft.db", Shape::File),
    ("store/draft.db-wal", Shape::File),
    ("store/acknowledged", Shape::File),
    ("store", Shape::Folder),
    ("restoring", Shape::File),
    (".keys-draft*", Shape::Tree),
    ("admin.kubeconfig", Shape::File),
    ("join.key", Shape::File),
    ("node.kubeconfig", Shape::File),
    ("keys/sealing.keys", Shape::File),
    ("keys/ca.key", Shape::File),
    ("keys/ca.crt", Shape::File),
    ("keys/token.keys", Shape::File),
    ("keys", Shape::Folder),
];

/// Every path is from the data folder.
#[derive(Default)]
pub(super) struct Contents {
    /// In the order of their removal.
    pub(super) own: Vec<(PathBuf, Shape)>,
    pub(super) others: Vec<PathBuf>,
}

impl Contents {
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        contents.add(root, Path::new(""))?;
        contents.own.sort_by_key(|(path, _)| made(path).map(|(place, _)| place));
        contents.others.sort();
        Ok(contents)
    }

    fn add(&mut self, root: &Path, folder: &Path) -> io::Result<()> {
        // Without its lock, no agent has been there.
        let is_strange = folder == "node" && !node::remains::Remains::are_in(&root.join(folder));
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            let shape = made(&path).map(|(_, shape)| shape).filter(|shape| match shape {
                _ if is_strange => false,
                Shape::File => kind.is_file(),
                Shape::Link => kind.is_symlink(),
                Shape::Tree | Shape::Folder => kind.is_dir(),
            });
            if shape == Some(Shape::Folder) {
                self.add(root, &path)?;
            }
            match shape {
                Some(shape) => self.own.push((path, shape)),
                None => self.others.push(path),
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.own.iter().any(|(own, _)| own == path)
    }

    /// Whether removing them would reach whatever is mounted at `point`.
    pub(super) fn reaches(&self, point: &Path) -> bool {
        self.own
            .iter()
            .any(|(own, shape)| own == point || *shape == Shape::Tree && point.starts_with(own))
    }
}

/// Where in [`MADE`] a path is.
fn made(path: &Path) -> Option<(usize, Shape)> {
    let mut name = Vec::from_iter(
        path.to_str()?.bytes().map(|it| if it.is_ascii_digit() { b'0' } else { it }),
    );
    name.dedup_by(|next, last| (*next, *last) == (b'0', b'0'));
    let place = MADE.iter().position(|(pattern, _)| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    })?;
    Some((place, MADE[place].1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_bulkheads_only_in_its_exact_form() {
        for (path, shape) in [
            ("audit/audit.log.12", Some(Shape::File)),
            ("audit/audit.log.1.gz", None),
            ("audit.log", None),
            ("replaced-20300101T120000.123Z", Some(Shape::Tree)),
            ("replaced-by-hand", None),
            (".keys-draftA1b2C3", Some(Shape::Tree)),
            ("pki/kubelet-client-2030-01-01-12-00-00.pem", Some(Shape::File)),
            ("keys/ca.key.old", None),
            ("store2", None),
            ("admin.kubeconfig", Some(Shape::File)),
            ("ann.kubeconfig", None),
        ] {
            assert_eq!(made(Path::new(path)).map(|(_, shape)| shape), shape, "{path}");
        }
    }
}
