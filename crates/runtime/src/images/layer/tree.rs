//! Writes archive entries into one folder and nowhere else.
//!
//! An entry's parent is opened through [`Root`], and its last component is never followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags, chmodat,
    chownat, fstat, futimens, lgetxattr, linkat, lsetxattr, mkdirat, mknodat, openat, symlinkat,
    utimensat,
};
use rustix::io::Errno;
use std::os::unix::fs::FileTypeExt;
use tar::{Entry, EntryType, Header};

use crate::host::root::{Root, path_of};
use crate::remove_tree;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..opq";
const OPAQUE_ATTRIBUTE: &str = "trusted.overlay.opaque";

/// Whether a folder hides what lower layers have in its place.
pub(crate) fn is_opaque(folder: &Path) -> bool {
    lgetxattr(folder, OPAQUE_ATTRIBUTE, &mut [0; 1]).is_ok()
}

pub(super) struct Tree {
    root: Root,
}

/// A name in a folder of the tree.
struct Place<'a> {
    parent: OwnedFd,
    name: &'a OsStr,
}

impl Tree {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { root: Root::open(folder)? })
    }

    pub(super) fn add(&self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let path = relative(&entry.path()?)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            // The root of a container is its own, whatever the layers say of theirs.
            return Ok(());
        };
        if entry.header().entry_type() == EntryType::XGlobalHeader {
            return Ok(());
        }
        // The tar reader would take the map of such a file for its contents.
        let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
        if records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")) {
            return Err(io::Error::other("it is a sparse file in PAX form: pack it in full"));
        }
        let parent = self.root.make_folder(parent)?;
        // Adding to a folder changes its time.
        let seconds = fstat(&parent)?.st_mtime;
        self.put(entry, parent.try_clone()?, name)?;
        Ok(futimens(parent, &times_at(seconds))?)
    }

    fn put(
        &self,
        entry: &mut Entry<'_, impl Read>,
        parent: OwnedFd,
        name: &OsStr,
    ) -> io::Result<()> {
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT) {
            return hide(parent, hidden);
        }
        let place = Place { parent, name };
        match entry.header().entry_type() {
            EntryType::Directory => place.make_folder()?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = openat(place.vacate()?, name, flags, Mode::empty())?;
                io::copy(entry, &mut File::from(file))?;
            }
            EntryType::Symlink => symlinkat(link_target(entry)?, place.vacate()?, name)?,
            EntryType::Fifo => mknodat(place.vacate()?, name, FileType::Fifo, Mode::empty(), 0)?,
            EntryType::Link => return self.link(&relative(&link_target(entry)?)?, &place),
            // A device node is a door to the host's hardware.
            EntryType::Char | EntryType::Block => return Ok(()),
            _ => return Err(io::Error::other("its type is not one that a layer may hold")),
        }
        place.set_attributes(entry)
    }

    fn link(&self, target: &Path, place: &Place<'_>) -> io::Result<()> {
        let outside = || io::Error::other("it is a hard link to a file that is not in its layer");
        let (folder, name) = target.parent().zip(target.file_name()).ok_or_else(outside)?;
        let folder = self.root.folder(folder).map_err(|_| outside())?;
        match linkat(folder, name, place.vacate()?, place.name, AtFlags::empty()) {
            Err(Errno::NOENT) => Err(outside()),
            result => Ok(result?),
        }
    }
}

impl Place<'_> {
    fn path(&self) -> PathBuf {
        path_of(&self.parent).join(self.name)
    }

    fn occupant(&self) -> Option<fs::FileType> {
        fs::symlink_metadata(self.path()).ok().map(|metadata| metadata.file_type())
    }

    /// Removes what an earlier entry put here, and returns the parent.
    fn vacate(&self) -> io::Result<&OwnedFd> {
        if self.occupant().is_some() {
            remove_tree(&self.path())?;
        }
        Ok(&self.parent)
    }

    fn make_folder(&self) -> io::Result<()> {
        let occupant = self.occupant();
        if !occupant.is_some_and(|occupant| occupant.is_dir()) {
            mkdirat(self.vacate()?, self.name, Mode::RWXU)?;
        }
        // The only devices here are whiteouts, and what one hid must stay hidden.
        if occupant.is_some_and(|occupant| occupant.is_char_device()) {
            make_opaque(&self.path())?;
        }
        Ok(())
    }

    /// The owner comes first, because changing it clears setuid bits and file capabilities.
    fn set_attributes(&self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let (parent, name, header) = (&self.parent, self.name, entry.header());
        let owner = Uid::from_raw(id(header.uid())?);
        let group = Gid::from_raw(id(header.gid())?);
        chownat(parent, name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
        utimensat(parent, name, &times(header), AtFlags::SYMLINK_NOFOLLOW)?;
        if header.entry_type() == EntryType::Symlink {
            return Ok(());
        }
        chmodat(CWD, self.path(), Mode::from_raw_mode(header.mode()? & 0o7777), AtFlags::empty())?;
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let attribute = record.key().ok().and_then(|key| key.strip_prefix("SCHILY.xattr."));
            let Some(attribute) = attribute.filter(|name| is_kept(name)) else { continue };
            match lsetxattr(self.path(), attribute, record.value_bytes(), XattrFlags::empty()) {
                Err(Errno::NOTSUP | Errno::PERM) if attribute.starts_with("user.") => {}
                result => result?,
            }
        }
        Ok(())
    }
}

/// Records, in the form that overlayfs reads, that lower layers' `name` is deleted.
fn hide(parent: OwnedFd, name: &[u8]) -> io::Result<()> {
    match name {
        OPAQUE_MARKER => make_opaque(&path_of(&parent).join(".")),
        b"" | b"." | b".." => Err(io::Error::other("it is a whiteout that names no file")),
        _ => {
            let place = Place { parent, name: OsStr::from_bytes(name) };
            // A whiteout never applies to its own layer.
            match place.occupant() {
                Some(occupant) if occupant.is_dir() => make_opaque(&place.path()),
                Some(_) => Ok(()),
                None => {
                    let kind = FileType::CharacterDevice;
                    Ok(mknodat(&place.parent, place.name, kind, Mode::empty(), 0)?)
                }
            }
        }
    }
}

fn make_opaque(folder: &Path) -> io::Result<()> {
    Ok(lsetxattr(folder, OPAQUE_ATTRIBUTE, b"y", XattrFlags::empty())?)
}

/// Other attributes would instruct overlayfs or the host's security modules.
fn is_kept(attribute: &str) -> bool {
    attribute == "security.capability"
        || (attribute.starts_with("user.") && !attribute.starts_with("user.overlay."))
}

/// An entry's path from the root of the layer.
fn relative(path: &Path) -> io::Result<PathBuf> {
    path.components()
        .filter_map(|component| match component {
            Component::Normal(name) => Some(Ok(name)),
            Component::ParentDir => Some(Err(io::Error::other("a path in a layer may not use .."))),
            _ => None,
        })
        .collect()
}

fn link_target(entry: &Entry<'_, impl Read>) -> io::Result<PathBuf> {
    Ok(entry.link_name()?.ok_or_else(|| io::Error::other("it is a link to nothing"))?.into_owned())
}

/// Some tools leave the field blank for root.
fn id(field: io::Result<u64>) -> io::Result<u32> {
    let id = u32::try_from(field.unwrap_or(0)).ok().filter(|id| *id != u32::MAX);
    id.ok_or_else(|| io::Error::other("its owner is out of range"))
}

fn times(header: &Header) -> Timestamps {
    let seconds = header.mtime().ok().and_then(|seconds| seconds.try_into().ok());
    times_at(seconds.unwrap_or(0))
}

fn times_at(seconds: i64) -> Timestamps {
    let time = Timespec { tv_sec: seconds, tv_nsec: 0 };
    Timestamps { last_access: time, last_modification: time }
}
